"""One session's files: writers that are killed or fail, flipped bits, and a fuzzed index."""

import errno
import json
import os
import random
import resource
import signal
import subprocess
import sys
import tarfile
import time
import tracemalloc
from collections import Counter
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest

from dermaflow.protocols import Origin, Scan
from dermaflow.protocols.messages import Event
from dermaflow.protocols.session import Session, SessionError, SessionWriter
from dermaflow.protocols.session.layout import Manifest, digest_of, find_parts, parity_of
from dermaflow.protocols.session.recovery import find_faults, recover_session

MANIFEST = Manifest(id="a", streams={"probe.scans": "Scan", "exam.scans": "Scan"}, graph={})


def scan(seq, lines=200):
    samples = np.random.default_rng(seq).integers(1, 9999, (30 + seq % 7, lines), np.int16)
    return Scan(origin=Origin(source="probe", seq=seq, time_ns=seq * 10**8), samples=samples)


def numbers(path):
    with Session(path) as session:
        assert list(find_faults(session)) == []
        found = [message for _, message in session.messages()]
    assert all(np.array_equal(each.samples, scan(each.origin.seq).samples) for each in found)
    return [each.origin.seq for each in found]


def in_a_process(*arguments):
    """Runs one of the functions below, so that a crash of HDF5 is a failure like any other."""
    done = subprocess.run([sys.executable, __file__, *map(str, arguments)], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode()


def kill_writers(folder, count, seed):
    """Each does nothing but write and roll over, so that every kill is in the midst of that."""
    chance = random.Random(seed)
    for _ in range(int(count)):
        path, (reading, writing), delay_s = Path(folder, "s.h5"), os.pipe(), chance.random() / 40
        if not (child := os.fork()):
            writer = SessionWriter(path, MANIFEST, part_bytes=100_000)
            signal.setitimer(signal.ITIMER_REAL, delay_s + 1e-6)  # It kills as SIGKILL does.
            for seq in range(10**9):
                writer.write("probe.scans", scan(seq))
                os.write(writing, b"!")
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            written = len(pipe.read())
        assert os.waitpid(child, 0)[1] == signal.SIGALRM
        assert numbers(path) in (list(range(written)), list(range(written + 1)))
        for left in Path(folder).iterdir():
            left.unlink()


def test_a_writer_killed_in_mid_write_leaves_all_that_it_had_written(tmp_path, full, seed, figure):
    in_a_process("kill_writers", tmp_path, kills := 1000 if full else 20, seed)
    figure(f"{kills} kills of a writer in mid-write: every message written was there")


def write_under_a_limit(folder):
    path = Path(folder, "s.h5")
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, resource.RLIM_INFINITY))
    with SessionWriter(path, MANIFEST) as writer:
        for seq in range(150):
            writer.write("probe.scans", scan(seq))
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            writer.write("probe.scans", scan(0, lines=30_000))
        writer.write("probe.scans", scan(150))
    with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
        recover_session(path, Path(folder, "whole.h5"))


def test_a_limit_on_a_files_size_only_makes_more_parts(tmp_path):
    in_a_process("write_under_a_limit", tmp_path)
    assert numbers(tmp_path / "s.h5") == list(range(151))
    assert sorted(tmp_path.iterdir()) == sorted(find_parts(tmp_path / "s.h5").values())


def write_to_a_failing_disk(folder):
    """Where room cannot be reserved, or the disk is bad, it is HDF5's own write that fails."""
    with SessionWriter(Path(folder, "s.h5"), MANIFEST) as writer, open("/dev/full", "wb") as full:  # noqa: PTH123
        for seq in range(30):
            if seq % 3 == 1:
                [file] = h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE)
                os.dup2(full.fileno(), file.get_vfd_handle())
                del file
                with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                    writer.write("probe.scans", scan(seq))
            writer.write("probe.scans", scan(seq))
    assert numbers(Path(folder, "s.h5")) == list(range(30))


def test_a_write_that_fails_inside_hdf5_harms_nothing_and_can_be_tried_again(tmp_path):
    in_a_process("write_to_a_failing_disk", tmp_path)
    assert len(find_parts(tmp_path / "s.h5")) == 11


def contents(path):
    """All that a reader can learn of a session, or None if `verify` would find fault with it."""
    with suppress(SessionError), Session(path) as session:
        if not any(find_faults(session)):
            rows = [(e.stream, e.time_ns, *map(bytes, e.stored())) for e in session.entries()]
            return session.manifest, session.closed, rows
    return None


def flip_bits(folder, every, seed):
    path, chance, outcomes = Path(folder, "s.h5"), random.Random(seed), Counter()
    with SessionWriter(path, MANIFEST) as writer:
        writer.note(Event.gap(5, "recorder", "probe.scans", 1))
        for seq, stream in enumerate(MANIFEST.streams):
            writer.write(stream, scan(seq, lines=2))
    whole, original = contents(path), path.read_bytes()
    # Most of so small a file is empty room, of which the bytes near something are enough.
    is_used = np.convolve(np.frombuffer(original, np.uint8) > 0, np.ones(49), "same") > 0
    with path.open("r+b", buffering=0) as file:
        for at in np.flatnonzero(is_used)[chance.randrange(int(every)) :: int(every)].tolist():
            os.pwrite(file.fileno(), bytes([original[at] ^ 1 << chance.randrange(8)]), at)
            signal.setitimer(signal.ITIMER_PROF, 5)
            found = contents(path)
            assert found in (None, whole), f"unnoticed at byte {at}"
            outcomes["harmless" if found else "found"] += 1
            os.pwrite(file.fileno(), original[at : at + 1], at)
    print(json.dumps(outcomes))


def test_a_flipped_bit_is_found_or_changes_nothing(tmp_path, full, seed, figure):
    outcomes = json.loads(in_a_process("flip_bits", tmp_path, 1 if full else 29, seed))
    assert outcomes["found"] > outcomes["harmless"] / 2
    figure(f"a bit flipped in each used byte of a session: {outcomes}, none unnoticed")


@pytest.mark.parametrize(("mark", "offset"), [(b"OHDR", 30), (b"EAIB", 20), (b"GCOL", 25)])
def test_verify_is_not_sent_into_one_of_hdf5s_endless_loops(tmp_path, dermaflow, mark, offset):
    with SessionWriter(path := tmp_path / "s.h5", MANIFEST) as writer:
        writer.write("probe.scans", scan(0))
    content = bytearray(path.read_bytes())
    content[content.index(mark) + offset] ^= 1
    path.write_bytes(content)
    verified = dermaflow("session", "verify", path)
    assert (verified.returncode, "damaged" in verified.stdout) == (1, True)


def mutate_index(file, chance):
    """As a forger would, who can make the checksums right."""
    index = file["index"]
    rows = index[:]
    for _ in range(chance.randint(1, 4)):
        at, name = chance.randrange(len(rows)), chance.choice(rows.dtype.names[:6])
        old, other = int(rows[name][at]), int(chance.choice(rows[name]))
        value = chance.choice([0, 1, -1, -2, old + 1, old - 1, other, 1 << chance.randrange(64)])
        rows[name].view(np.uint64)[at] = value % 2**64
        json_at, json_size, start, size = rows[at].item()[2:6]
        if chance.random() < 0.7 and max(json_at, json_size, start, size) < 2**31:
            text = file["json"][json_at : json_at + json_size].tobytes()
            rows["digest"][at] = digest_of(text, [file["arrays"][start : start + size]])
    if "parity" in rows.dtype.names:
        rows["parity"] = parity_of(rows)
    index[:] = rows
    if chance.random() < 0.2:
        heap = file[chance.choice(["index", "json", "arrays"])]
        heap.resize((chance.choice([0, len(heap) // 2, len(heap) + 700, 10**7, 2**40]),))


def use(path, out):
    with Session(path) as session:
        list(find_faults(session))
        assert 0 <= session.duration_s < 2**63 / 1e9
        for stream in session.streams:
            session.dropped(stream), session.is_simulated(stream), session.last_rows()
        for entry in map(session.entry, session.select()):
            assert session.at(entry.time_ns, session.streams)
            with suppress(SessionError):
                assert entry.message().origin.time_ns == entry.time_ns
    recover_session(path, out)
    assert contents(out)
    out.unlink()


@pytest.mark.parametrize("archive", sorted(Path(__file__).parents[1].glob("formats/exam-v*")))
def test_a_fuzzed_index_is_read_or_refused_quickly(archive, tmp_path, full, seed, figure):
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path, filter="data")
    [first] = tmp_path.glob("*/exam.h5")
    chance, parts, slowest_s = random.Random(seed), list(find_parts(first).values()), 0
    tracemalloc.start()
    for _ in range(cases := 300 if full else 6):
        original = (part := chance.choice(parts)).read_bytes()
        with h5py.File(part, "r+") as file:
            mutate_index(file, chance)
        began = time.process_time()
        use(first, tmp_path / "whole.h5")
        slowest_s = max(slowest_s, time.process_time() - began)
        part.write_bytes(original)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    figure(
        f"{archive.name}: {cases} forged indexes, {slowest_s:.2f} s and {peak / 1e6:.0f} MB at most"
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
