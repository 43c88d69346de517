import json
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from dermaflow import config
from dermaflow.clinic import read_session

MARKER = """
from dermaflow.protocols import Frame
from dermaflow.runtime import Input, Node, Output, Settings

class Marker(Node):
    class Config(Settings):
        level: int = 1
    frames = Input(Frame, delivery="buffered")
    out = Output(Frame)

    def start(self):
        assert self.config.level != 13, "cannot start"

    def on_frames(self, frame):
        assert self.config.level != 14, "cannot work"
        self.out.send(Frame.of(frame, mm_per_pixel=self.config.level))
"""


@pytest.fixture
def running(run, log, tmp_path):
    (tmp_path / "marker.py").write_text(MARKER)
    program = run(
        *["--record", "s.h5"],
        camera={"type": "Counter", "count": 10**9, "fps": 50},
        marker={"type": "marker.py:Marker", "inputs": {"frames": "camera.frames"}},
        end={"type": "Witness", "inputs": {"frames": "marker.out"}},
    )
    program.reaches = lambda level: program.until(lambda: log("end", "level")[-3:] == [level] * 3)
    program.reaches(1)
    yield program
    assert program.interrupt() == 0, program.output


def test_a_node_is_swapped_by_setting_file_or_code_and_no_frame_is_lost(
    running, dermaflow, log, tmp_path
):
    assert dermaflow("swap").stdout == "Nothing has changed.\n"
    graph = tmp_path / "graph.yaml"
    graph.write_text(graph.read_text().replace("Marker\n", "Marker\n    level: 2\n"))
    assert dermaflow("swap").returncode == 0
    running.reaches(2)
    assert dermaflow("swap", "--set", "marker.level=3").returncode == 0
    running.reaches(3)
    (tmp_path / "marker.py").write_text(MARKER.replace("=self.config.level", "=-self.config.level"))
    assert dermaflow("swap").returncode == 0
    running.reaches(-3)
    seen = log("end", "seq")
    assert seen == list(range(len(seen)))
    assert len(log("end", "pid")) == 1
    recorded = [frame.origin.seq for _, frame in read_session(tmp_path / "s.h5")]
    assert recorded == list(range(len(recorded)))


def test_a_bad_replacement_leaves_the_old_node_running(running, dermaflow, log, tmp_path):
    for assignment, status, cause in [
        ("marker.levle=2", 2, "did you mean 'level'"),
        ("end.inputs.frames=camera.frames", 2, "keeps the nodes and their wiring"),
        ("marker.level=13", 1, "cannot start"),
        ("marker.level=14", 1, "cannot work"),
        ("camera.side=-1", 1, "negative dimensions"),
    ]:
        done = dermaflow("swap", "--set", assignment)
        assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
        seen = len(log("end", "seq"))
        running.until(lambda seen=seen: len(log("end", "seq")) > seen + 3)
    assert dermaflow("swap", "--set", "camera.side=300").returncode == 0
    (tmp_path / "marker.py").write_text(MARKER.replace("Frame.of", "Frame.off"))
    assert dermaflow("swap").returncode == 1
    seen = len(log("end", "seq"))
    running.until(lambda: len(log("end", "seq")) > seen + 3)
    assert set(log("end", "level")) == {1}


def test_a_tap_prints_or_saves_any_port(running, dermaflow, tmp_path):
    printed = [
        json.loads(line) for line in dermaflow("tap", "marker.out", "-n", 3).stdout.splitlines()
    ]
    assert [line["arrays"] for line in printed] == [[{"dtype": "|u1", "shape": [256, 256, 3]}]] * 3
    assert dermaflow("tap", "camera.frames", "-n", 5, "--out", "tapped.h5").returncode == 0
    frames = [frame for _, frame in read_session(tmp_path / "tapped.h5")]
    assert [(frame.pixels == frame.origin.seq % 256).all() for frame in frames] == [True] * 5
    assert "did you mean 'marker.out'" in dermaflow("tap", "marker.ot").stderr


def test_without_a_running_graph_there_is_nothing_to_tap(dermaflow):
    done = dermaflow("tap", "camera.frames")
    assert (done.returncode, done.stderr) == (2, "error: no graph of yours is running\n")


def test_a_program_that_dies_is_restarted_and_its_frame_reported(run, log, tmp_path):
    (tmp_path / "echo.py").write_text(
        "import json, os, zmq\n"
        "socket = zmq.Context().socket(zmq.REP)\n"
        "socket.connect(os.environ['DERMAFLOW_ENDPOINT'])\n"
        "while json.loads((frames := socket.recv_multipart())[1])['origin']['seq'] != 2:\n"
        "    socket.send_multipart(frames)\n"
    )
    echo = {"type": "plugins.program", "command": [sys.executable, "echo.py"]}
    program = run(
        camera={"type": "Counter", "count": 10**9, "fps": 2},
        echo=echo | {"inputs": {"messages": "camera.frames"}},
        end={"type": "Witness", "inputs": {"frames": "echo.out"}},
    )
    program.until(lambda: len(log("end", "seq")) > 3)
    assert program.interrupt() == 0
    assert all(log("end", "whole"))
    assert log("end", "failed") == [2]


def test_another_package_adds_a_type_by_an_entry_point(dermaflow, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (info := site / "acme-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[dermaflow.nodes]\nacme.marker = acme:Marker\n")
    (site / "acme.py").write_text(MARKER)
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert "acme.marker" in dermaflow("nodes").stdout
    (tmp_path / "g.yaml").write_text(
        "nodes: {camera: {type: camera.simulator, width: 320, height: 240},"
        " marker: {type: acme.marker, inputs: {frames: camera.frames}}}"
    )
    done = dermaflow("run", "g.yaml", "--duration", 0.5, "--log", "json")
    assert json.loads(done.stdout.splitlines()[-1])["nodes"]["marker"]["messages"] > 0


def test_the_schema_accepts_every_shipped_file_and_refuses_a_typo(dermaflow):
    validator = jsonschema.Draft202012Validator(json.loads(dermaflow("schema").stdout))
    shipped = Path(config.__file__).parent
    for path in [*shipped.glob("*.yaml"), *shipped.glob("profiles/*.yaml")]:
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"nodes": {"camera": {"type": "camera.folder", "fsp": 3}}})
    messages = json.loads(dermaflow("schema", "messages").stdout)["$defs"]
    assert "uint8 [y, x, RGB]" in messages["Frame"]["properties"]["pixels"]["description"]
