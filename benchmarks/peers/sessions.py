"""Raw 1080p frames to and from the disk: a session, an MCAP file, and plain reads and writes.

Writing ends with fsync, and reading begins with the file out of the page cache.
"""

import os
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import product

import numpy as np
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from tables import advantage, spread, table

from dermaflow.protocols import Frame, Origin
from dermaflow.protocols.disk import read_ahead
from dermaflow.protocols.session import Session, SessionWriter
from dermaflow.protocols.session.layout import Manifest

FRAMES, SEEKS, STEP_NS = 200, 20, 10**9 // 30
PICTURE = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)


class Ours:
    @staticmethod
    def record(path, frames):
        manifest = Manifest(id="bench", streams={"camera.frames": "Frame"}, graph={})
        with SessionWriter(path, manifest) as writer:
            for seq in range(frames):
                origin = Origin(source="camera", seq=seq, time_ns=seq * STEP_NS)
                writer.write("camera.frames", Frame(origin=origin, pixels=PICTURE))

    @staticmethod
    @contextmanager
    def open(path):
        with Session(path) as session:
            yield lambda seq: (f.pixels for _, f in session.messages(from_s=seq * STEP_NS / 1e9))


class Mcap:
    """Uncompressed, which is its fastest. Like ours, it checks each frame against a checksum."""

    @staticmethod
    def record(path, frames):
        with path.open("xb") as file:
            writer = Writer(file, compression=CompressionType.NONE)
            writer.start()
            channel = writer.register_channel("camera", "rgb", schema_id=0)
            for seq in range(frames):
                writer.add_message(channel, seq * STEP_NS, PICTURE.data.cast("B"), seq * STEP_NS)
            writer.finish()
            file.flush()
            os.fsync(file.fileno())

    @staticmethod
    @contextmanager
    def open(path):
        def frames(seq):
            for *_, message in reader.iter_messages(start_time=seq * STEP_NS):
                yield np.frombuffer(message.data, np.uint8)
                read_ahead(file.fileno())  # Only in playback.
                forget_behind(file)

        with path.open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            yield frames


class Disk:
    """With the hints that keep it busy."""

    @staticmethod
    def record(path, frames):
        with path.open("xb", buffering=0) as file:
            for seq in range(frames):
                size = file.write(PICTURE)
                os.posix_fadvise(file.fileno(), seq * size, size, os.POSIX_FADV_DONTNEED)
            os.fsync(file.fileno())

    @staticmethod
    @contextmanager
    def open(path):
        def frames(seq):
            file.seek(seq * PICTURE.nbytes)
            while file.readinto(picture):
                yield picture
                forget_behind(file)

        picture = np.empty_like(PICTURE)
        with path.open("rb", buffering=0) as file:
            read_ahead(file.fileno())
            yield frames


def forget_behind(file):
    """As ours does in playback, so that each reader takes its cache pages from those just freed."""
    start = max(file.tell() - 2 * PICTURE.nbytes, 0)
    os.posix_fadvise(file.fileno(), start, file.tell() - start, os.POSIX_FADV_DONTNEED)


def forget(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def play(frames):
    assert sum(picture.size == PICTURE.size for picture in frames) == FRAMES


def run(store, path):
    figures = {"Record, frames a second": FRAMES / timed(store.record, path, FRAMES)}
    with store.open(path) as frames_from:
        forget(path)
        figures["Replay, frames a second"] = FRAMES / timed(play, frames_from(0))
        seeks = []
        for seq in np.random.default_rng(0).integers(FRAMES, size=SEEKS).tolist():
            forget(path)
            seeks.append(timed(lambda seq: next(frames_from(seq)), seq))
    path.unlink()
    return figures | {"Seek and read a frame, ms": 1000 * np.median(seeks)}


def measure(rounds, scratch):
    figures = defaultdict(lambda: defaultdict(list))
    for _, store in product(range(rounds), (Ours, Mcap, Disk)):
        for name, value in run(store, scratch / "frames.h5").items():
            figures[name][store].append(value)
    rows = []
    for name, of in figures.items():
        ratios = [advantage(of[Ours], of[other], "second" in name) for other in (Mcap, Disk)]
        rows.append([name, *map(spread, of.values()), *ratios])
    return table(["", "dermaflow", "MCAP", "The disk", "Against MCAP", "Against the disk"], rows)
