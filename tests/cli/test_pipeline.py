"""The shipped graph through `run`, `replay` and `analyze`, as a user runs them."""

import json
import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image

from dermaflow.clinic.encoding import as_sent
from dermaflow.imaging.pictures import load_picture
from dermaflow.nodes.camera.simulator import SimulatedCamera
from dermaflow.nodes.session.replay import Replay
from dermaflow.protocols.session import Session
from dermaflow.runtime import Harness

FIELDS = {
    *("source", "seq", "modality", "simulated", "status", "reason", "probabilities", "malignancy"),
    *("refer", "box", "detections", "model", "exam", "lesion", "shape", "lesions", "latency_ms"),
}
SMALL = [f"--set={each}" for each in ("camera.width=640", "camera.height=480", "camera.fps=3")]


def lines_in(folder):
    path = folder / "results.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def untimed(lines):
    return [line | {"latency_ms": None} for line in lines]


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for seed, name in enumerate(["1.jpg", "2.PNG", "10 ü.jpeg"]):
        with Harness(SimulatedCamera, width=640, height=480, seed=seed) as camera:
            Image.fromarray(camera.acquire(1)["frames"][0].pixels).save(folder / name)
    return folder


@pytest.fixture
def demo(launch, tmp_path):
    """A recorded run of the demo, stopped by Ctrl-C once it has both kinds of result."""
    program = launch("run", *SMALL, "--set=probe.fps=5", "--record=demo.h5", "--out=live")
    program.until(lambda: len([line for line in lines_in(tmp_path / "live") if line["shape"]]) > 5)
    program.until(lambda: any(line["model"] for line in lines_in(tmp_path / "live")))
    program.scraped = program.metrics()
    assert program.interrupt() == 0, program.output
    return program


def test_the_demo_runs_both_modalities_and_replays_exactly(demo, dermaflow, inline, tmp_path):
    live = lines_in(tmp_path / "live")
    assert {line["modality"] for line in live} == {"dermoscopy", "ultrasound"}
    assert all(line.keys() >= FIELDS and line["simulated"] and line["latency_ms"] for line in live)
    assert demo.scraped["dermaflow_result_latency_seconds_count", "detector"] > 0
    assert "SIMULATED" in demo.output

    for out in ("first", "second"):
        done = dermaflow("replay", "demo.h5", "--speed", "max", "--out", out, "--pictures")
        assert done.returncode == 0, done.stdout + done.stderr
    replayed = lines_in(tmp_path / "first")
    assert replayed == lines_in(tmp_path / "second")
    assert all(line in replayed for line in untimed(live) if line["modality"] == "dermoscopy")
    streams = json.loads(inline("session", "info", "demo.h5", "--json").stdout)["streams"]
    assert len(replayed) == streams["camera.frames"]["count"] + streams["probe.scans"]["count"]
    assert {path.name[:5] for path in (tmp_path / "first/pictures").iterdir()} == {"camer", "probe"}

    options = ["--from", 0.3, "--to", 0.8, "--stream", "probe.scans", "--speed", 2]
    assert dermaflow("replay", "demo.h5", *options, "--out", "part").returncode == 0
    with Session(tmp_path / "demo.h5") as session:
        chosen = [scan.origin.seq for _, scan in session.messages(["probe.scans"], 0.3, 0.8)]
    assert [line["seq"] for line in lines_in(tmp_path / "part")] == chosen != []
    assert "nothing to play" in dermaflow("replay", "demo.h5", "--from", 999).stderr

    assert (
        dermaflow("analyze", "demo.h5", "-s", "detector.tier=live", "-o", "again").returncode == 0
    )
    assert len(lines_in(tmp_path / "again")) == len(replayed)


def test_a_folder_is_recorded_bit_for_bit_and_replays_the_same_twice(dermaflow, photos, tmp_path):
    (photos / "3.jpg").write_bytes((photos / "1.jpg").read_bytes()[:3000])
    arguments = ["--profile", "folder", "--set", f"camera.path={photos}", "--record", "s.h5"]
    assert dermaflow("run", *arguments, "--out", "live").returncode == 0
    with Session(tmp_path / "s.h5") as session:
        frames = [as_sent(message) for _, message in session.messages(["camera.frames"])]
    for frame in (frames[0], frames[1], frames[3]):
        assert np.array_equal(frame.pixels, load_picture(frame.origin.file))
    assert (tmp_path / "s.h5").stat().st_size < 3 * frames[0].pixels.nbytes

    for _ in range(2):
        assert dermaflow("replay", "s.h5", "--speed", "max", "--out", "again").returncode == 1
    results, earlier = (tmp_path / "again" / name for name in ("results.jsonl", "results.1.jsonl"))
    assert results.read_bytes() == earlier.read_bytes()
    assert [line["status"] == "error" for line in lines_in(tmp_path / "again")] == [0, 0, 1, 0]

    before = (tmp_path / "s.h5").read_bytes()
    refused = dermaflow("run", *arguments)
    assert (refused.returncode, (tmp_path / "s.h5").read_bytes()) == (2, before)
    assert "s.h5 exists" in refused.stderr


def test_replay_keeps_the_recorded_pace_and_loops(graph_file, dermaflow, tmp_path, monkeypatch):
    graph = graph_file(camera={"type": "Counter", "count": 3, "fps": 5})
    assert dermaflow("run", graph, "--record", "s.h5").returncode == 0
    harness, clock, woken = Harness(Replay, path=tmp_path / "s.h5", speed=4, loop=True), [0.0], []

    def sleep(seconds):
        clock[0] += seconds
        woken.append(clock[0])

    monkeypatch.setattr(harness, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    origins = [frame.origin for frame in harness.acquire(7)["camera.frames"]]
    assert [(origin.restarts, origin.seq) for origin in origins] == [divmod(n, 3) for n in range(7)]
    assert woken == pytest.approx([(o.time_ns - origins[0].time_ns) / 4e9 for o in origins])
    assert woken == sorted(set(woken))


def test_a_session_cannot_make_replay_run_code(graph_file, dermaflow):
    graph = graph_file(
        camera={"type": "Counter", "count": 3},
        end={"type": "Witness", "inputs": {"frames": "camera.frames"}},
    )
    assert dermaflow("run", graph, "--record", "s.h5", "--out", "out").returncode == 0
    refused = dermaflow("replay", "s.h5")
    assert refused.returncode == 2
    assert "not built in" in refused.stderr
    assert dermaflow("replay", "s.h5", "--graph", graph, "--out", "out").returncode == 0


def test_analyze_names_the_cause_of_each_unreadable_file_and_goes_on(dermaflow, photos, tmp_path):
    (photos / "0 empty.jpg").touch()
    (photos / "4.rf").write_bytes(b"not an RF file")
    for stray in ("Thumbs.db", "._1.jpg", "labels.csv"):
        (photos / stray).write_text("stray")
    done = dermaflow("analyze", "photos", "gone.png", "--out", "photos/out", "--pictures")
    assert done.returncode == 1
    assert "100%" in done.stdout
    lines = lines_in(photos / "out")
    names = ["0 empty.jpg", "1.jpg", "2.PNG", "4.rf", "10 ü.jpeg"]
    assert [line["source"] for line in lines] == [*(f"photos/{n}" for n in names), "gone.png"]
    reasons = [line["reason"] for line in lines if line["status"] == "error"]
    assert len(reasons) == 3
    assert "empty" in reasons[0]
    assert "No such file" in reasons[2]
    assert len(list((photos / "out/pictures").iterdir())) == 3


def test_analyze_gives_the_same_lines_by_its_shortcuts(dermaflow, photos, tmp_path):
    for number in range(3, 9):
        (photos / f"{number}.jpg").write_bytes((photos / "1.jpg").read_bytes()[: 10**number])
    command = ["analyze", photos, "--set", "detector.tier=live", "--out"]
    quick = dermaflow(*command, "quick").stdout
    plain = dermaflow(*command, "plain", "--pictures", "--set", "detector.threads=1").stdout
    assert (" save " in quick, "detector-2" in quick) == (False, os.cpu_count() > 1)
    assert (" save " in plain, "detector-2" in plain) == (True, False)
    assert len(lines := lines_in(tmp_path / "quick")) == 9
    assert "error" in [line["status"] for line in lines]
    assert lines == lines_in(tmp_path / "plain")


@pytest.mark.parametrize("turn", ["[0, 2]", "{place: 0, detectors: 2}"])
def test_a_detector_cannot_be_told_by_hand_to_skip_frames(dermaflow, turn):
    done = dermaflow("check", "default", "--set", f"detector.turn={turn}")
    assert done.returncode == 2
    assert "nodes.detector.turn: only `analyze` sets this" in done.stderr


HALVES = """
from dermaflow.protocols import Frame
from dermaflow.runtime import Input, Node, Output

class Halves(Node):
    frames = Input(Frame)
    out = Output(Frame)

    def on_frames(self, frame):
        for seq, pixels in enumerate([frame.pixels[:240], frame.pixels[240:]]):
            self.out.send(Frame(origin=frame.origin.model_copy(update={"seq": seq}), pixels=pixels))
"""


def test_analyze_keeps_the_order_of_frames_that_a_users_node_makes(dermaflow, photos, tmp_path):
    for number in range(3, 8):
        shutil.copy(photos / "1.jpg", photos / f"{number}.jpg")
    (tmp_path / "halves.py").write_text(HALVES)
    halves = {"type": "halves.py:Halves", "inputs": {"frames": "camera.frames"}}
    nodes = {"halves": halves, "quality": {"inputs": {"frames": "halves.out"}}}
    (tmp_path / "halves.yaml").write_text(json.dumps({"nodes": nodes}))
    options = "--profile=halves.yaml", "--set=detector.tier=live", "--out=out"
    assert dermaflow("analyze", photos, *options).returncode == 0
    assert [line["seq"] for line in lines_in(tmp_path / "out")] == [0, 1] * 8


def test_analyze_leaves_no_file_out_for_a_profile(dermaflow, photos, tmp_path):
    assert dermaflow("analyze", photos, "--profile", "probe-igtlink", "-o", "out").returncode == 0
    assert len(lines_in(tmp_path / "out")) == 3
    refused = dermaflow("analyze", photos, "--profile", "probe-only")
    assert (refused.returncode, "no nodes for dermoscopy" in refused.stderr) == (2, True)


def test_analyze_says_when_there_is_nothing_to_read(dermaflow, tmp_path):
    (tmp_path / "empty").mkdir()
    for path, cause in {"empty": "no pictures", "nowhere": "no such file"}.items():
        done = dermaflow("analyze", path)
        assert (done.returncode, cause in done.stderr) == (2, True)


def test_analyze_gives_one_right_line_for_each_real_frame(dermaflow, data, tmp_path):
    originals = shutil.copytree(data / "dermoscopy/originals", tmp_path / "originals")
    done = dermaflow("analyze", originals, data / "ultrasound/rf/ultrasonix", "--out", "out")
    assert done.returncode == 0, done.stdout + done.stderr
    lines = lines_in(tmp_path / "out")
    pictures, scans = lines[:12], lines[12:]
    for line in pictures:
        height, width, _ = load_picture(line["source"]).shape
        x0, y0, x1, y1 = line["box"]
        assert 0 <= x0 < x1 <= width
        assert 0 <= y0 < y1 <= height
        assert sum(line["probabilities"].values()) == pytest.approx(1, abs=0.01)
        assert len(line["probabilities"]) == 8
    assert [(line["seq"], line["shape"]) for line in scans] == [
        (n % 2, [2864, 256]) for n in range(4)
    ]
    assert not any(line["lesions"] or line["malignancy"] or line["simulated"] for line in scans)


def test_check_draws_the_graph_and_nodes_explains_a_type(dermaflow):
    assert "quality.frames (dermoscopy.quality)" in dermaflow("check").stdout
    assert "camera.folder" in dermaflow("nodes").stdout
    assert "(required)" in dermaflow("nodes", "camera.folder").stdout
    wrong = dermaflow("check", "--profile", "foldr")
    assert wrong.returncode == 2
    assert wrong.stderr == "error: unknown profile 'foldr': did you mean 'folder'?\n"
