"""The keeper and the recorder, stopped in mid-write by a kill or by a simulated power cut."""

import mmap
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path
from threading import Event

import numpy as np
import pytest

import dermaflow.clinic.filing  # noqa: F401  (once, and not in each life)
from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.nodes.clinic.diagnosis import Diagnosis
from dermaflow.nodes.clinic.exam import ExamDesk
from dermaflow.nodes.clinic.keeper import Keeper
from dermaflow.nodes.session.recorder import Recorder
from dermaflow.protocols import Detection, Frame, Origin, disk
from dermaflow.protocols import exams as e
from dermaflow.protocols.session import Session, SessionError, SessionWriter
from dermaflow.protocols.session.layout import Manifest
from dermaflow.protocols.session.recovery import find_faults, recover_session
from dermaflow.runtime import Harness
from dermaflow.runtime.run import Run

PAGE = 4096
STREAMS = {
    "exam.states": "ExamState",
    "exam.frames": "Frame",
    "camera.frames": "Frame",
    "detector.findings": "Detection",
    "diagnosis.verdicts": "Verdict",
}


class Drive:
    """Watches a folder. A sync of a file makes its bytes lasting, and of a folder its names."""

    def __init__(self, root, monkeypatch):
        self.root, self.before_sync = root, lambda: None
        self._lasting, self._handles = {}, {}
        monkeypatch.setattr(os, "fsync", self._sync)
        monkeypatch.setattr(disk, "SYNC_EVERY_S", 3600)

    def cut(self, to, chance=None):
        """Writes what is left. With `chance`, some unsynced pages and names have got through."""
        shutil.rmtree(to, ignore_errors=True)
        self._leave(self._hold(self.root), to, chance)

    def close(self):
        for handle in self._handles.values():
            os.close(handle)

    def _hold(self, path):
        """Keeps a file open, so that its inode is not used again."""
        if (inode := path.stat().st_ino) not in self._handles:
            self._handles[inode] = os.open(path, os.O_RDONLY)
        return inode

    def _now(self, inode):
        handle = self._handles[inode]
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            return {each.name: self._hold(each) for each in Path(f"/dev/fd/{handle}").iterdir()}
        return os.pread(handle, os.fstat(handle).st_size, 0)

    def _sync(self, descriptor):
        if (path := Path(f"/dev/fd/{descriptor}")).resolve().is_relative_to(self.root):
            self.before_sync()
            inode = self._hold(path)
            self._lasting[inode] = self._now(inode)

    def _leave(self, inode, to, chance):
        now = self._now(inode)
        lasting = self._lasting.get(inode, type(now)())
        if isinstance(now, dict):
            to.mkdir()
            for name in sorted({*now, *lasting}):
                names = now if chance and chance.random() < 0.5 else lasting
                if name in names:
                    self._leave(names[name], to / name, chance)
            return
        content = bytearray(lasting)
        if chance:
            size = chance.choice([len(now), len(lasting)])
            content = content[:size].ljust(size, b"\0")
            for at in range(0, min(size, len(now)), PAGE):
                if chance.random() < 0.5:
                    page = now[at : min(at + PAGE, size)]
                    content[at : at + len(page)] = page
        to.write_bytes(content)


@pytest.fixture
def drive(tmp_path, monkeypatch):
    (tmp_path / "drive").mkdir()
    drive = Drive(tmp_path / "drive", monkeypatch)
    yield drive
    drive.close()


def frame(seq, time_ns):
    origin = Origin(source="camera", seq=seq, time_ns=time_ns)
    return Frame(origin=origin, pixels=np.full((100, 100, 3), seq % 255 + 1, np.uint8))


def an_exam(lesions):
    """What the keeper is sent, in order."""
    sent = []
    with Harness(ExamDesk) as desk, Harness(Diagnosis) as diagnosis:

        def order(kind, **fields):
            origin = Origin(source="console", seq=len(sent), time_ns=desk.run.now_ns())
            desk.feed("commands", kind(origin=origin, **fields))
            sent.append(("exam.states", state := desk.sent["states"][-1]))
            diagnosis.feed("states", state)
            return state.exam.id

        exam = order(e.StartExam, operator="Test", patient=e.Patient(id="T-1"))
        order(e.SetRecording, exam=exam, on=True)
        for lesion in range(1, lesions + 1):
            order(e.AddLesion, exam=exam, body_site="Nose")
            for _ in range(2):
                sent.append(("camera.frames", seen := frame(len(sent), desk.run.now_ns())))
                desk.feed("frames", seen)
                order(e.TakeCapture, exam=exam, lesion=lesion)
                sent.append(("exam.frames", taken := desk.sent["frames"][-1]))
                scores = {"malignancy": 0.9, "probabilities": {"MEL": 0.9}}
                finding = Detection(origin=taken.origin, status="ok", refer=True, **scores)
                diagnosis.feed("findings", finding)
                sent.append(("detector.findings", finding))
                sent.append(("diagnosis.verdicts", diagnosis.sent["verdicts"][-1]))
            order(e.AddNote, exam=exam, lesion=lesion, text="It itches.")
        order(e.EndExam, exam=exam)
    return exam, sent


def check(shown, folder):
    """What the console had shown as saved is in the list of exams, and in the session."""
    store = ExamStore(folder)
    with Session(store.session_path(shown.exam.id)) as session:
        [recorded] = read_records(session)
        for capture in (each for each in shown.exam.captures if each.number in shown.saved):
            taken = read_evidence(session, capture).taken
            assert np.array_equal(taken.pixels, frame(capture.origin.seq, 0).pixels)
    for found in store.record(shown.exam.id), recorded:
        assert set(shown.saved) <= set(found.saved)
        assert found.settled or not shown.settled
        assert found.exam.changes[: len(shown.exam.changes)] == shown.exam.changes
        for site in shown.exam.lesions:
            assert found.exam.lesions[site.number - 1].notes[: len(site.notes)] == site.notes
            assert not shown.verdict_on(site.number) or found.verdict_on(site.number).refer


def cut_an_exam(drive, after, lesions, chances):
    """Cuts the power before every sync and after every message. Returns how often."""
    exam, sent = an_exam(lesions)
    store, shown, cuts = ExamStore(drive.root / "recordings/exams"), None, 0

    def cut():
        nonlocal cuts
        for chance in chances if shown else ():
            drive.cut(after, chance)
            check(shown, after / "recordings/exams")
            cuts += 1

    drive.before_sync = cut
    histology = {"exam": exam, "by": "Test", "lesion": 1, "label": "MEL"}
    keeper = Harness(Keeper, folder=store.folder, reserve_gb=0)
    keeper.senders = STREAMS
    with keeper:
        for stream, message in sent:
            keeper.feed("streams", message, stream)
            shown = store.summary(exam)
            cut()
        keeper.feed("commands", e.EnterHistology(origin=message.origin, **histology))
        shown = store.summary(exam)
    cut()
    assert (shown.settled, len(shown.saved), len(shown.exam.changes)) == (True, 2 * lesions, 1)
    return cuts


def test_a_power_cut_costs_nothing_that_was_shown_as_saved(drive, tmp_path, full, seed, figure):
    chances = [None, *[random.Random(seed)] * (3 if full else 1)]
    cuts = cut_an_exam(drive, tmp_path / "after", 2 if full else 1, chances)
    figure(f"{cuts} power cuts in an exam: no confirmed capture, note, verdict or amendment lost")


@pytest.mark.parametrize("step", ["sync", "make_folder"])
def test_the_simulation_notices_a_missing_sync(drive, tmp_path, monkeypatch, step):
    careless = {"sync": lambda _: None, "make_folder": lambda path: path.mkdir(exist_ok=True)}
    monkeypatch.setattr(disk, step, careless[step])
    with pytest.raises(SessionError, match="there is no file"):
        cut_an_exam(drive, tmp_path / "after", 1, [None])


def test_a_recording_keeps_all_that_was_synced(drive, tmp_path, full, seed, figure):
    chance, after, count = random.Random(seed), tmp_path / "after", 64 if full else 24
    manifest = Manifest(id="a", streams={"camera.frames": "Frame"}, graph={})
    synced = cuts = 0

    def cut():
        nonlocal cuts
        for luck in [None, *[chance] * (3 if full else 1)] if synced else ():
            drive.cut(after, luck)
            recover_session(after / "s.h5", after / "whole.h5")
            with Session(after / "whole.h5") as session:
                kept = [each.origin.seq for _, each in session.messages()]
            assert kept[:synced] == list(range(synced))
            cuts += 1

    drive.before_sync = cut
    with SessionWriter(drive.root / "s.h5", manifest, part_bytes=count * 17_000) as writer:
        for seq in range(count):
            writer.write("camera.frames", frame(seq, seq))
            if seq % 8 == 7:
                writer.sync()
                synced = seq + 1
    figure(f"{cuts} power cuts in a recording: nothing lost from before its last sync")


def test_a_recording_is_synced_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "SYNC_EVERY_S", 0.01)
    with SessionWriter(tmp_path / "s.h5", Manifest(id="a", streams={}, graph={})):
        synced = Event()
        monkeypatch.setattr(os, "fsync", lambda _: synced.set())
        assert synced.wait(60)


def live_and_die(node, settings, run, sent, chance):
    """Feeds a node as its link would, over many lives. Yields after each kill."""
    position = memoryview(mmap.mmap(-1, 8)).cast("q")
    for life in range(10**9):
        # Of processor time, so that each kill finds it at work. Lives grow, so that it finishes.
        allowed_s = chance.expovariate(1 / 0.025) + 0.002 * life
        if not (child := os.fork()):
            signal.setitimer(signal.ITIMER_PROF, allowed_s)  # It kills as SIGKILL does.
            harness = Harness(node, run, reserve_gb=0, **settings)
            harness.senders, harness.restarts = STREAMS, life
            with harness:
                for stream, message in sent[position[0] :]:
                    harness.feed("streams", message, stream)
                    position[0] += 1
            os._exit(0)
        if (status := os.waitpid(child, 0)[1]) == 0:
            return
        assert status == signal.SIGPROF
        yield


def kill_nodes(folder, least, seed):
    chance, kills = random.Random(seed), {Keeper: 0, Recorder: 0}
    while (fewest := kills[node := min(kills, key=kills.get)]) < least:
        (scratch := folder / f"{node.__name__}{fewest}" / "run").mkdir(parents=True, exist_ok=True)
        (scratch / "journal").touch()
        (exam, sent), store = an_exam(2), ExamStore(scratch.parent / "exams")
        path = store.session_path(exam) if node is Keeper else scratch.parent / "s.h5"
        settings = {"folder": store.folder} if node is Keeper else {"path": path, "part_gb": 1e-4}
        for _ in live_and_die(node, settings, Run(out=scratch, folder=scratch), sent, chance):
            kills[node] += 1
            if shown := store.summary(exam):
                check(shown, store.folder)
        with Session(path) as session:
            assert list(find_faults(session)) == []
            for stream in STREAMS:
                expected = [message.origin for name, message in sent if name == stream]
                found = [message.origin for _, message in session.messages([stream])]
                if (node, stream) == (Keeper, "exam.states"):  # A capture is sealed with its state.
                    found = list(dict.fromkeys(found))
                assert found == expected, stream
            assert read_records(session)[0].settled
        assert node is Recorder or store.summary(exam).settled
        shutil.rmtree(scratch.parent)
    print(f"{kills[Recorder]} kills of the recorder and {kills[Keeper]} of the keeper in mid-work")


def test_a_node_killed_with_a_message_in_hand_keeps_it_once(tmp_path, full, seed, figure):
    command = [sys.executable, __file__, tmp_path, "200" if full else "5", str(seed)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    figure(f"{done.stdout.strip()}: every message was kept, and kept once")


if __name__ == "__main__":
    kill_nodes(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
