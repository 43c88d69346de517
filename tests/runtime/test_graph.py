import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import Field

from dermaflow.cli import graphs
from dermaflow.runtime import Settings
from dermaflow.runtime.catalog import built_in_types
from dermaflow.runtime.draft import Draft, GraphError
from dermaflow.runtime.graph import Graph

SOUND = """\
nodes:
  probe:
    type: ultrasound.simulator
    fps: 5
  bmode:
    type: ultrasound.bmode
    inputs: {scans: probe.scans}
"""


def load(tmp_path, text, *assignments, encoding="utf-8"):
    path = tmp_path / "room.yaml"
    path.write_bytes(text.encode(encoding))
    return Graph(graphs.adjust(Draft.read(path), None, list(assignments)))


def default(*assignments, profiles=()):
    return Graph(graphs.adjust(graphs.read_graph("default"), list(profiles), list(assignments)))


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("ultrasound.bmode", "ultrasond.bmode", ":6: nodes.bmode.type: .*'ultrasound.bmode'"),
        ("fps: 5", "fsp: 5", ":4: nodes.probe.fsp: unknown setting 'fsp': did you mean 'fps'"),
        ("fps: 5", "fps: fast", ":4: nodes.probe.fps: .*number"),
        ("fps: 5", "fps: 5\n    fps: 6", ":5: nodes.probe.fps: given twice"),
        ("{scans: probe", "{scan: probe", ":7: nodes.bmode.inputs.scan: .*did you mean 'scans'"),
        ("probe.scans", "prob.scans", ":7: nodes.bmode.inputs.scans: .*mean 'probe.scans'"),
        ("{scans: probe.scans}", "{}", ":6: nodes.bmode.inputs.scans: missing"),
        ("probe.scans", "bmode.images", ":7: .*takes Scan, but bmode.images sends BMode"),
        ("    type: ultrasound.bmode\n", "", ":6: nodes.bmode.type: missing"),
        ("nodes:", "node:", ":2: unknown key 'node': did you mean 'nodes'"),
        ("fps: 5", "fps: [5", ":5: not valid YAML"),
        ("fps: 5", "fps: " + "[" * 5000, ":4: not valid YAML: nested over"),
        ("fps: 5", "fps: &a [*a]", ":4: not valid YAML: aliases"),
        ("fps: 5", "fps: !!python/name:os.system", ":4: not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_file_line_and_key(tmp_path, old, new, fault):
    with pytest.raises(GraphError, match=f"room.yaml{fault}"):
        load(tmp_path, SOUND.replace(old, new))


def test_a_cycle_is_refused_unless_it_closes_through_a_control_port(graph_file):
    cycle = graph_file(
        a={"type": "Anything", "inputs": {"messages": "b.out"}},
        b={"type": "Anything", "inputs": {"messages": "a.out"}},
    )
    with pytest.raises(GraphError, match=r"inputs.messages: a cycle: (a -> b -> a|b -> a -> b)"):
        Graph(Draft.read(cycle))
    steered = graph_file(
        knob={"type": "Knob", "inputs": {"frames": "camera.frames"}},
        camera={"type": "Counter", "inputs": {"turns": "knob.turns"}},
    )
    assert list(Graph(Draft.read(steered)).nodes) == ["camera", "knob"]


def test_no_reader_may_delay_a_live_source(graph_file):
    path = graph_file(
        camera={"type": "Counter"}, end={"type": "Patient", "inputs": {"frames": "camera.frames"}}
    )
    assert [link.delivery for link in Graph(Draft.read(path)).links] == ["buffered"]
    assert [link.delivery for link in Graph(Draft.read(path), live=False).links] == ["lossless"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_graph_as_notepad_saves_it(tmp_path, encoding):
    graph = load(tmp_path, SOUND.replace("\n", "\r\n"), encoding=encoding)
    assert graph.nodes["probe"].config.fps == 5


@pytest.mark.parametrize("name", ["007", "2024-01-02", "no", "a: b", "x #1", "1e3", "皮膚"])
def test_a_folder_keeps_the_name_it_was_typed_with(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    (tmp_path / name / "a.jpg").touch()
    graph = default(f"camera.path={name}", profiles=["folder"])
    assert graph.nodes["camera"].config.path == tmp_path / name


def test_a_path_in_a_profile_starts_from_the_profile(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").touch()
    profile = tmp_path / "mine.yaml"
    profile.write_text("nodes: {camera: {type: camera.folder, path: photos}}")
    assert default(profiles=[str(profile)]).nodes["camera"].config.path == tmp_path / "photos"


@pytest.mark.parametrize(
    "profile", sorted((graphs.SHIPPED / "profiles").glob("*.yaml")), ids=lambda path: path.stem
)
def test_a_shipped_profile_is_valid_but_for_what_only_its_user_can_say(profile):
    try:
        assert default(profiles=[profile.stem]).nodes
    except GraphError as error:
        assert all("missing: give it" in fault for fault in str(error).splitlines()), error


def test_a_devices_profile_removes_only_a_simulator(tmp_path):
    for order in (["usb", "probe-igtlink"], ["probe-igtlink", "usb"]):
        assert {"camera", "probe"} <= set(
            default("camera.source=0", "probe.host=x", profiles=order).nodes
        )
    assert "probe" not in default("camera.source=0", profiles=["usb"]).nodes
    for text, fault in {"camera:": "give its settings", "prob: null": "mean 'probe'"}.items():
        (profile := tmp_path / "p.yaml").write_text(f"nodes:\n  {text}\n")
        with pytest.raises(GraphError, match=f"p.yaml:2: .*{fault}"):
            default(profiles=[str(profile)])


def test_removing_a_source_removes_its_branch():
    graph = default("camera=null", profiles=["pictures"])
    assert {"probe", "bmode", "sonogram", "results", "pictures"} <= set(graph.nodes)
    assert not {"quality", "save", "detector"} & set(graph.nodes)


@pytest.mark.parametrize(
    ("assignment", "fault"),
    [
        ("camra.fps=3", "--set camra.fps: unknown node 'camra': did you mean 'camera'"),
        ("camera.fsp=3", "--set camera.fsp: nodes.camera.fsp: .*did you mean 'fps'"),
        ("camera.fps", "write it as node.key=value"),
    ],
)
def test_a_bad_assignment_is_named(assignment, fault):
    with pytest.raises(GraphError, match=fault):
        default(assignment)


def test_checking_imports_no_heavy_library():
    script = (
        "import sys; from dermaflow.cli import app, graphs;"
        "from dermaflow.runtime import catalog, graph;"
        f"[*map(catalog.find_type, {list(built_in_types())})];"
        "graph.Graph(graphs.read_graph('default')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path.home())
    heavy = {"cv2", "h5py", "matplotlib", "onnxruntime", "PIL", "scipy", "skimage", "torch"}
    assert not heavy & set(loaded.split())


def test_a_setting_is_explained_by_the_docstring_under_it():
    class Base(Settings):
        kept: int = 0
        """From the base."""
        bare: int = 0

    class Config(Base):
        own: int = Field(0, alias="mine")
        """Over
        two lines."""

    fields = Config.model_json_schema()["properties"]
    described = [fields[name].get("description") for name in ("kept", "bare", "mine")]
    assert described == ["From the base.", None, "Over\ntwo lines."]
