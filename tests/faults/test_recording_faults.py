"""A real graph, in the middle of an exam, whose recorders are killed or whose disk fills."""

import errno
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.nodes.sinks.results import Results
from dermaflow.protocols import Failure, Finding, Origin
from dermaflow.protocols.session import Session, SessionError
from dermaflow.protocols.session.layout import find_parts
from dermaflow.protocols.session.recovery import find_faults, recover_session
from dermaflow.runtime import Harness
from dermaflow.runtime.run import Run

SUBJECTS = Path(__file__).with_name("recording_subjects.py")
RECORDED = ["camera.frames", "operator.commands", "exam.frames"]


@pytest.fixture
def bedside(graph_file):
    """A graph that writes the session s.h5, and its exams, in the folder `disk`."""

    def write(disk, side=64, part_gb=4):
        kept = ["exam.states", "exam.accepted", "exam.frames", "camera.frames"]
        return graph_file(
            camera={"type": f"{SUBJECTS}:Camera", "side": side},
            viewer={"type": f"{SUBJECTS}:Viewer", "inputs": {"frames": "camera.frames"}},
            operator={"type": f"{SUBJECTS}:Operator", "inputs": {"states": "exam.states"}},
            exam={
                "type": "clinic.exam",
                "inputs": {"commands": "operator.commands", "frames": "camera.frames"},
            },
            keeper={
                "type": "clinic.keeper",
                "inputs": {"streams": kept},
                "folder": str(disk / "exams"),
                "reserve_gb": 0,
            },
            recorder={
                "type": "session.recorder",
                "inputs": {"streams": RECORDED},
                "path": str(disk / "s.h5"),
                "reserve_gb": 0,
                "part_gb": part_gb,
            },
        )

    return write


def last_sent(out):
    """The number and time of the camera's newest frame."""
    with suppress(OSError):
        if text := (out / "sent").read_text():
            return int(text[:20]), int(text[20:])
    return -1, 0


def last_seen(out):
    with suppress(OSError, IndexError):
        return int((out / "seen").read_text().split()[-1])
    return -1


def numbers(session, stream):
    """Of the stream's messages, each frame having been compared with what was sent."""
    found = [message for _, message in session.messages([stream])]
    assert not any(isinstance(each, Failure) for each in found)
    for frame in (each for each in found if hasattr(each, "pixels")):
        assert np.all(frame.pixels == frame.origin.seq % 256)
    return [each.origin.seq for each in found]


def newest_recorded(path):
    newest = [path, *find_parts(path).values()][-1]
    with suppress(SessionError), Session(newest) as session:
        for position in session.select(["camera.frames"])[-1:]:
            return session.entry(position).origin().seq
    return -1


def dropped_from(path):
    with Session(path) as session:
        return session.dropped("camera.frames")


def confirmed(disk):
    """The exam as the console would show it to be saved."""
    store = ExamStore(disk / "exams")
    return next(filter(None, map(store.summary, store.ids())), None)


def saved(disk):
    return record.saved if (record := confirmed(disk)) else ()


def writer_in(program, folder):
    for process in program.family():
        with suppress(psutil.Error, OSError):
            links = map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir())
            if any(".h5" in link and Path(link).parent == folder for link in links):
                return process
    return None


def kill_at_work(process):
    """Waits a little for it to wake, since a kill in its sleep would prove little."""
    deadline = time.monotonic() + 0.1
    while process.status() != psutil.STATUS_RUNNING and time.monotonic() < deadline:
        time.sleep(0.0002)
    process.kill()


def check_exam(disk):
    """Every confirmed capture and note is in the exam's session, and nothing is there twice."""
    summary = confirmed(disk)
    with Session(disk / "exams" / summary.exam.id / "exam.h5") as session:
        [record] = read_records(session)
        assert set(summary.saved) <= set(record.saved)
        for capture in (each for each in record.exam.captures if each.number in record.saved):
            assert np.all(read_evidence(session, capture).taken.pixels == capture.origin.seq % 256)
        for shown, kept in zip(summary.exam.lesions, record.exam.lesions, strict=False):
            assert kept.notes[: len(shown.notes)] == shown.notes
        for stream in "exam.frames", "exam.accepted", "camera.frames":
            found = numbers(session, stream)
            assert len(found) == len(set(found))
    assert record.saved == tuple(range(1, len(record.saved) + 1))
    return len(summary.saved)


def check_recovery(path, out):
    parts = find_parts(path).values()
    before = [part.read_bytes() for part in parts]
    for part in parts:
        with Session(part):
            pass
    with Session(path) as session:
        assert list(find_faults(session)) == []
        messages = sum(map(session.count, session.streams))
    assert recover_session(path, out)[1] == 0
    with h5py.File(out) as plain:
        assert np.count_nonzero(plain["index"]["stream"] >= 0) == messages
    assert [part.read_bytes() for part in parts] == before
    return len(parts)


def kill_everything(program, run_dir):
    os.killpg(program.process.pid, signal.SIGKILL)
    program.wait()
    program.until(lambda: not program.family())
    for left in run_dir.iterdir():
        shutil.rmtree(left)


def kill_in_turn(program, disk, chance, victims):
    out, path = disk / "out", disk / "s.h5"

    def catch_up():
        newest, before = last_sent(out)[0], len(saved(disk))
        program.until(lambda: len(saved(disk)) > before and newest_recorded(path) > newest)

    catch_up()
    folders = {"recorder": disk, "keeper": disk / "exams" / confirmed(disk).exam.id}
    for victim in victims:
        process = program.until(lambda: writer_in(program, folders[victim]))  # noqa: B023
        time.sleep(chance.uniform(0, 0.25))
        kill_at_work(process)
        program.until(lambda: not process.is_running())  # noqa: B023
    catch_up()
    time.sleep(chance.uniform(0, 0.25))


@pytest.mark.parametrize("batch", range(8 if os.environ.get("DERMAFLOW_FAULTS") == "full" else 1))
def test_kills_of_the_recorders_and_of_the_whole_graph(
    bedside, launch, tmp_path, run_dir, full, seed, figure, batch
):
    chance, rounds = random.Random(f"{seed} {batch}"), 5 if full else 1
    victims = ["recorder"] * (4 if full else 1) + ["keeper"]
    frames = captures = files = 0
    for number in range(rounds):
        disk = tmp_path / str(number)
        program = launch("run", bedside(disk, part_gb=0.0005), "--out", disk / "out")
        kill_in_turn(program, disk, chance, chance.sample(victims, len(victims)))
        kill_everything(program, run_dir)

        with Session(disk / "s.h5") as session:
            for stream in "camera.frames", "operator.commands":
                found = numbers(session, stream)
                assert found == list(range(len(found))), (stream, program.output)
            taken = [frame.origin.subject.capture for _, frame in session.messages(["exam.frames"])]
            assert sorted(taken) == list(range(1, len(taken) + 1))
            frames += session.count("camera.frames")
        captures += check_exam(disk)
        for path in disk / "s.h5", *disk.glob("exams/*/exam.h5"):
            files += check_recovery(path, disk / f"whole-{path.name}")
        shutil.rmtree(disk)
    figure(
        f"{rounds * victims.count('recorder')} kills of the recorder, "
        f"{rounds * victims.count('keeper')} of the keeper, {rounds} of the whole graph: "
        f"{files} files opened and recovered; {frames} frames and {captures} confirmed captures, "
        "none lost or doubled"
    )


@pytest.mark.parametrize("restarting", [False, True], ids=["steady", "restarting"])
def test_a_kill_of_the_default_graph_costs_less_than_the_last_second(
    launch, insides, tmp_path, run_dir, full, seed, figure, restarting
):
    """Nothing waits for the recorder, which may itself have been killed a moment before."""
    if not full:
        pytest.skip("it is timed")
    chance, costs_s, rates = random.Random(seed), [], []
    for tenth in range(10):
        (disk := tmp_path / "disk").mkdir()
        program = launch("run", "--record", disk / "s.h5", "--metrics-port=0")
        nodes = insides(program).nodes
        program.until(lambda nodes=nodes: nodes["camera"].handled > 30)
        if restarting:
            os.kill(nodes["recorder"].pid, signal.SIGKILL)
        time.sleep((tenth + chance.random()) / 10 * (1 if restarting else 4))
        killed_ns = time.time_ns()
        kill_everything(program, run_dir)
        with Session(disk / "s.h5") as session:
            kept = [session.entry(each).origin() for each in session.select(["camera.frames"])]
        assert [origin.seq for origin in kept] == list(range(len(kept)))
        costs_s.append((killed_ns - kept[-1].time_ns) / 1e9)
        rates.append(kept[-1].seq / (kept[-1].time_ns - kept[0].time_ns) * 1e9)
        shutil.rmtree(disk)
    figure(
        f"10 kills at {np.mean(rates):.1f} frames/s cost {np.median(costs_s):.2f} s at the median, "
        f"{max(costs_s):.2f} s at most"
    )
    assert max(costs_s) < 1


def fill(path):
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)), path.open("ab", 0) as file:
        while True:
            file.write(bytes(1 << 20))


def test_a_full_disk_is_alarmed_and_counted_and_costs_no_capture(bedside, launch, tmp_path, figure):
    (disk := tmp_path / "disk").mkdir()
    mounting = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=64m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.call([*mounting, disk, "true"]):
        pytest.skip("a file system cannot be mounted here")
    out = tmp_path / "out"
    program = launch("run", bedside(disk, side=32), "--out", out, prefix=[*mounting, str(disk)])
    program.until(lambda: last_seen(out) >= 0)
    # This also keeps the file system there, once the graph and its namespace have gone.
    handle = os.open(f"/proc/{program.process.pid}/root{disk}", os.O_RDONLY)
    try:
        there = Path(f"/proc/self/fd/{handle}")
        program.until(lambda: saved(there))
        fill(there / "ballast")
        program.until(lambda: "frames are NOT being recorded" in program.output)
        program.until(lambda: "footage is NOT being saved" in program.output)
        fill(there / "ballast")
        folder = next(Path(os.environ["DERMAFLOW_RUN_DIR"]).iterdir()) / "held-keeper"
        program.until(lambda: len(list(folder.glob("*/[0-9]*.h5"))) > 4)
        exam = there / "exams" / confirmed(there).exam.id / "exam.h5"
        program.until(lambda: any(folder.glob("*/missed.json")) or dropped_from(exam))
        seen, shown = last_seen(out), saved(there)
        check_exam(there)

        # What the keeper holds back outlives it.
        program.until(lambda: writer_in(program, disk / "exams" / confirmed(there).exam.id)).kill()
        program.until(lambda: "keeper: was killed" in program.output and last_seen(out) > seen + 10)
        assert saved(there) == shown
        (there / "ballast").unlink()
        program.until(lambda: len(saved(there)) > len(shown) + 2)
        program.until(lambda: newest_recorded(there / "s.h5") > seen + 10)
        assert program.interrupt() == 1
        assert "SIGSEGV" not in program.output
        assert "crashed" not in program.output

        check_exam(there)
        record = confirmed(there)
        assert len(record.saved) == len(record.exam.captures)
        with Session(there / "s.h5") as session:
            kept, missed = len(numbers(session, "camera.frames")), session.dropped("camera.frames")
            assert session.closed
            assert missed > 0
            assert kept + missed - last_sent(out)[0] in (0, 1)  # The last may not have gone out.
            assert session.count("exam.frames") == len(record.saved)
            commands = numbers(session, "operator.commands")
            assert commands == list(range(len(commands)))
        assert dropped_from(exam) > 0
        figure(
            f"full disk: {kept} frames recorded and {missed} counted as dropped; "
            f"{len(record.saved)} of {len(record.exam.captures)} captures saved"
        )
    finally:
        os.close(handle)


def test_results_on_a_full_disk_stay_whole_lines_and_the_loss_is_counted(tmp_path, caplog):
    finding = Finding(origin=Origin(source="camera", seq=0, time_ns=0), status="ok")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Harness(Results, Run(out=tmp_path, live=False)) as results:
        results.feed("findings", finding)
        size = (tmp_path / "results.jsonl").stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 9, limits[1]))
        try:
            results.feed("findings", finding)
            results.feed("findings", finding)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        results.feed("findings", finding)
    first, second = (tmp_path / "results.jsonl").read_text().splitlines()
    assert first == second
    assert "2 results were not written" in caplog.text


def test_a_slow_disk_is_alarmed_and_counted_and_holds_up_nothing(
    graph_file, launch, tmp_path, figure
):
    (out := tmp_path / "out").mkdir()
    (out / "slow").touch()
    graph = graph_file(
        camera={"type": f"{SUBJECTS}:Camera", "side": 1400, "fps": 30},
        viewer={"type": f"{SUBJECTS}:Viewer", "inputs": {"frames": "camera.frames"}},
        recorder={
            "type": f"{SUBJECTS}:SlowRecorder",
            "inputs": {"streams": "camera.frames"},
            "path": "s.h5",
            "reserve_gb": 0,
        },
    )
    program = launch("run", graph, "--out", out)
    program.until(lambda: "as it cannot keep up" in program.output)
    program.until(lambda: last_seen(out) > newest_recorded(tmp_path / "s.h5") + 30)
    (out / "slow").unlink()
    assert program.interrupt() == 1
    with Session(tmp_path / "s.h5") as session:
        kept, missed = session.count("camera.frames"), session.dropped("camera.frames")
        assert any(event.kind == "alarm" for event in session.events)
    (tmp_path / "s.h5").unlink()
    assert missed > 0
    assert kept + missed - last_sent(out)[0] in (0, 1)
    figure(
        f"slow disk: {kept} frames recorded and {missed} counted as dropped; "
        f"the live view got {len((out / 'seen').read_text().split())} of {kept + missed}"
    )
