"""Processor time to open and seek in a session of ten minutes, and in one ten times as long.

Both have the rows of the default graph (80 a second) with tiny frames, since the size of a frame
costs the same in either. A part ends every four minutes, as it does with MJPEG and RF.
"""

import random
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import h5py
import numpy as np

from dermaflow.protocols import Frame, Origin, wire
from dermaflow.protocols.messages import Event
from dermaflow.protocols.session import Session, SessionWriter
from dermaflow.protocols.session.layout import (
    EVENTS,
    ROW,
    Contents,
    Manifest,
    digest_of,
    parity_of,
    part_path,
)
from dermaflow.protocols.session.summary import Summary

ROWS_PER_S, PART_S = 80, 240
PIXELS = np.zeros((4, 4, 3), np.uint8)
GRAPH = {"type": "dermoscopy.quality", "inputs": {"frames": ["camera.frames"]}}
MANIFEST = Manifest(
    id="long",
    streams={"camera.frames": "Frame"},
    graph={"nodes": {"quality": GRAPH}, "live_only": [], "removed": ["camera"]},
)


def make(path: Path, minutes: int) -> None:
    """Fills each part at one go: row by row, it would take as long as a recording does."""
    contents = Contents(kind="Frame", arrays=(wire.Layout.of(PIXELS),)).model_dump_json().encode()
    message = wire.split(Frame(origin=Origin(source="camera", seq=7, time_ns=7), pixels=PIXELS))[0]
    template = contents + b"\n" + message.replace(b":7", b":%d") + b"\n"
    seqs, per_part = range(minutes * 60 * ROWS_PER_S), PART_S * ROWS_PER_S
    for number, first in enumerate(seqs[::per_part], 1):
        with SessionWriter(path, MANIFEST, resume=True) as writer:
            writer.note(Event(time_ns=0, node="", kind="info"))
        rows, texts, at = [], [], 0
        for seq in seqs[first : first + per_part]:
            texts.append(text := template % (seq, time_ns := seq * 10**9 // ROWS_PER_S))
            digest = digest_of(text, [PIXELS.ravel()])
            rows.append((0, time_ns, at, len(text), 0, PIXELS.nbytes, digest, 0))
            at += len(text)
        texts.append(end := Event(time_ns=0, node="", kind="end").model_dump_json().encode())
        index = np.array([*rows, (EVENTS, 0, at, len(end), 0, 0, digest_of(end), 0)], ROW)
        index["parity"] = parity_of(index)
        heaps = {"index": index, "json": np.frombuffer(b"".join(texts), np.uint8)}
        with h5py.File(part_path(path, number), "r+") as file:
            for name, values in (heaps | {"arrays": PIXELS.ravel()}).items():
                file[name].resize(values.shape)
                file[name][:] = values
        with part_path(path, number).open("ab") as file:
            file.write(Summary.of(MANIFEST, number, index["stream"], index["time_ns"]).as_stored())


def processor_s() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def median_ms(work: Callable[[], object], times: int) -> float:
    spans = []
    for _ in range(times):
        began = processor_s()
        work()
        spans.append(processor_s() - began)
    return median(spans) * 1000


def measure(path: Path) -> dict[str, float]:
    def seek(session: Session) -> None:
        from_s = random.uniform(0, session.duration_s - 1)
        next(session.messages(["camera.frames"], from_s, from_s + 1))

    def open_and_seek() -> None:
        with Session(path) as session:
            seek(session)

    def command(*arguments: object) -> None:
        line = [sys.executable, "-m", "dermaflow.cli", *map(str, arguments)]
        subprocess.run(line, check=True, capture_output=True)

    def replay() -> None:
        from_s = int(session.duration_s / 2)
        span = "--from", from_s, "--to", from_s + 1
        command("replay", path, *span, "--speed", "max", "--out", path.with_name("out"))

    with Session(path) as session:
        figures = {"seek": median_ms(lambda: seek(session), 200)}
    return figures | {
        "open and seek": median_ms(open_and_seek, 41),
        "session info": median_ms(lambda: command("session", "info", path), 5),
        "replay of a second": median_ms(replay, 3),
    }


def main() -> None:
    random.seed(0)
    for minutes in 10, 100:
        with TemporaryDirectory() as folder:
            make(path := Path(folder, "s.h5"), minutes)
            figures = ", ".join(f"{name} {ms:.2f} ms" for name, ms in measure(path).items())
        print(f"{minutes} minutes: {figures}")


if __name__ == "__main__":
    main()
