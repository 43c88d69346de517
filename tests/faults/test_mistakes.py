"""A user's mistake ends with exit status 2 and words that name it, never with a traceback."""

import shlex

import pytest
from PIL import Image

from dermaflow.cli.graphs import adjust, read_graph
from dermaflow.runtime import forkserver
from dermaflow.runtime.graph import Graph

MISTAKES = {
    "analyze '' --out o": "an argument is empty",
    "analyze a.jpg --out=": "an argument is empty",
    "analyze absent --out o": "no such file or folder: absent",
    "analyze raw --out o": "only 1 file(s) of other kinds (.nef)",
    "analyze a.jpg --out a.jpg/o": "Not a directory",
    "analyze a.jpg --set detector.model=": "the value is empty",
    "analyze a.jpg --set detector.model=raw": "has no card.json",
    "analyze a.jpg --set probe.samples=1024": "needs both",
    "analyze a.jpg --profile probe-only": "no nodes for dermoscopy",
    "run a.jpg": "not valid YAML",
    "run raw": "is a folder",
    "run --profile folder": "--set camera.path=",
    "run --record a.jpg": "never overwritten",
    "run --duration 1,5": "--duration",
    "check tabs.yaml": "tabs.yaml:2: not valid YAML: indent with spaces",
    "check --set camera.fps": "node.key=value",
    "check --set camera.inputs=3": "node.inputs.port=",
    "check --set 'camera.fps={a: 1, a: 2}'": "valid number",
    "check --set save.calibration=a.jpg": "is it a calibration?",
    "check --set save.renderings=~no-such-user/a.json": "nodes.save",
    "check --profile folder --set camera.path=~no-such-user": "no such file or folder",
    "nodes camera.foldr": "did you mean 'camera.folder'",
    "enhance a.jpg a.jpg --overwrite": "one of the inputs",
    "enhance a.jpg b.gif": "must end in one of",
    "enhance a.jpg b.png --mode ~no-such-user/a.json": "No such file",
    "enhance photos loop": "no folder that you may write to",
    "enhance photos photos/save": "inside the other",
    "calibrate a.jpg --out .": "is a folder",
    "calibrate a.jpg --out a.jpg/camera.json": "no folder that you may write to",
    "calibrate a.jpg --out camera.json": "no 24-patch chart",
    "calibrate a.jpg --out camera.json --corners 1,2": "--corners takes",
    "bands fit a.jpg --out a.jpg/bands.json": "no folder that you may write to",
    "bands contrast --data photos": "has a label",
    "spectra tabs.yaml": "not a picture",
    "spectra a.jpg --pixel 1e308,0": "outside the picture",
    "evaluate raw --data photos": "has no card.json",
    "train ultrasound-svd --data raw --out model": "no labelled ultrasound",
    "replay a.jpg": "not a dermaflow session",
    "report a.jpg --out o": "not a dermaflow session",
    "session verify absent.h5": "there is no file",
    "session export raw --out o": "holds no exams",
    "tap camera.frames": "no graph of yours",
    "swap": "no graph of yours",
    "keys a a": "each host once",
    "devices --write a.jpg": "exists",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named(line, tmp_path, inline, monkeypatch):
    for name in ("a.jpg", "photos/b.jpg", "raw/c.NEF"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (40, 30), "brown").save(tmp_path / name, "JPEG")
    (tmp_path / "tabs.yaml").write_text("nodes:\n\tcamera: null\n")
    (tmp_path / "loop").symlink_to("loop")
    before = sorted(tmp_path.iterdir())
    # No graph gets as far as starting, and the server would outlive the test.
    monkeypatch.setattr(forkserver, "start_server", lambda: None)
    done = inline(*shlex.split(line))
    assert MISTAKES[line] in done.stderr
    assert done.returncode == 2
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "typed",
    [
        "nodes:\n  camera: {fps: 010}\n  detector: {tier: Capture}\n",
        "\ufeffnodes:\r\n\xa0\xa0camera:\xa0{fps: 1e1}\r\n\xa0 detector:\r\n    tier: 'capture '",
    ],
)
def test_what_is_no_mistake_is_understood(tmp_path, typed):
    (profile := tmp_path / "Räume.YML").write_bytes(typed.encode())
    nodes = Graph(adjust(read_graph("default"), [str(profile)], None)).nodes
    assert (nodes["camera"].config.fps, nodes["detector"].config.tier) == (10, "capture")
