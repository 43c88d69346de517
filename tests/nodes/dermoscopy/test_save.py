import json
import threading
from pathlib import Path

import numpy as np
import pytest

from dermaflow.imaging.save import Enhancer, modes, srgb
from dermaflow.imaging.save.calibrating import Reading, calibrate
from dermaflow.imaging.save.colorimetry import CHART, tristimulus_weights
from dermaflow.nodes.dermoscopy.save import Save
from dermaflow.protocols import Frame, Origin, SetMode
from dermaflow.runtime import Harness, SettingError
from dermaflow.runtime.node import Run

ORIGIN = Origin(source="camera", seq=0, time_ns=0)
FRAME = Frame(origin=ORIGIN, pixels=np.random.default_rng(0).integers(0, 256, (9, 16, 3), np.uint8))
COLOUR = [150, 100, 80]
REPLAY = Run(out=Path(), live=False)


def show(harness, *commanded):
    for mode in commanded:
        harness.feed("commands", SetMode(origin=ORIGIN, mode=mode))
    harness.feed("frames", FRAME)
    return harness.sent["view"][-1]


def test_a_frame_keeps_its_pixels_and_gains_the_rendering():
    with Harness(Save) as harness:
        show(harness)
    [frame] = harness.sent["frames"]
    assert np.array_equal(frame.pixels, FRAME.pixels)
    assert np.array_equal(frame.enhanced, Enhancer.default().enhance(FRAME.pixels))
    assert (frame.origin, frame.mode, frame.calibrated) == (ORIGIN, "save", False)
    assert frame.rendering == Save.Config().rendering() == harness.facts["rendering"]


def test_in_replay_the_view_changes_at_once_and_models_keep_their_rendering():
    with Harness(Save, run=REPLAY) as harness:
        views = [show(harness, *modes) for modes in ([], ["melanin"], ["paper", "540"], ["save"])]
    assert [view.mode for view in views] == ["save", "melanin", "540", "save"]
    for view, frame in zip(views, harness.sent["frames"], strict=True):
        assert np.array_equal(view.enhanced, Enhancer(view.mode).enhance(FRAME.pixels))
        assert np.array_equal(frame.enhanced, views[0].enhanced)
        assert frame.rendering == views[0].rendering


def test_live_frames_flow_while_a_table_is_built(monkeypatch):
    built, prepare = threading.Event(), Enhancer.prepare
    with Harness(Save) as harness:
        monkeypatch.setattr(Enhancer, "prepare", lambda self: built.wait(30) and prepare(self))
        assert show(harness, "melanin").mode == "save"
        assert show(harness).mode == "save"
        built.set()
        while show(harness).mode != "melanin":
            harness.sleep(0.01)
    assert len(harness.sent["frames"]) == len(harness.sent["view"])


def test_the_mode_changes_across_processes_and_no_frame_is_lost(graph_file, launch, tmp_path):
    subjects = Path(__file__).with_name("save_subjects.py")
    graph = graph_file(
        camera={
            "type": f"{subjects}:Camera",
            "colour": COLOUR,
            "inputs": {"seen": "operator.seen"},
        },
        save={
            "type": "dermoscopy.save",
            "inputs": {"frames": "camera.frames", "commands": "operator.modes"},
        },
        operator={
            "type": f"{subjects}:Operator",
            "inputs": {"frames": "save.frames", "view": "save.view"},
        },
    )
    program = launch("run", graph, "--out", "out", "--metrics-port", 0)
    assert program.wait() == 0, program.output
    seen = [json.loads(line) for line in (tmp_path / "out/seen.log").read_text().splitlines()]
    assert [line["seq"] for line in seen] == list(range(len(seen)))
    assert (seen[0]["mode"], seen[-1]["mode"]) == ("save", "melanin")
    drawn = {mode: Enhancer(mode).enhance(np.uint8([[COLOUR]])) for mode in ("save", "melanin")}
    for line in seen:
        assert line["view"] == drawn[line["mode"]].tolist()
        assert line["model"] == drawn["save"].tolist()
        assert line["rendering"] == Enhancer.default().rendering


def test_a_table_that_cannot_be_built_costs_no_frame(monkeypatch, caplog):
    with Harness(Save, run=REPLAY) as harness:
        monkeypatch.setattr(Enhancer, "prepare", lambda self: np.empty(2**60, np.uint8))
        assert show(harness, "melanin").mode == "save"
    assert "keeps its mode" in caplog.text


def test_a_command_chooses_only_among_known_modes(tmp_path, caplog):
    own = modes.resolve("500,600").model_copy(update={"name": "own"})
    (path := tmp_path / "own.json").write_text(own.to_json())
    with Harness(Save, run=REPLAY, renderings=[path]) as harness:
        assert show(harness, "nonsense", str(path)).mode == "save"
        assert show(harness, "own").mode == "own"
    assert "unknown mode" in caplog.text
    assert "cannot name a file" in caplog.text


def test_a_calibration_applies_to_every_mode_and_is_recorded(tmp_path):
    levels = srgb.from_xyz(0.8 * CHART @ tristimulus_weights()).astype(float)
    (path := tmp_path / "camera.json").write_text(calibrate(Reading(levels)).calibration.to_json())
    with Harness(Save, run=REPLAY, calibration=path) as harness:
        view = show(harness, "540")
    assert view.calibrated
    assert np.array_equal(view.enhanced, Enhancer("540", path).enhance(FRAME.pixels))
    assert harness.facts["calibration"]["version"] == 1


@pytest.mark.parametrize(
    "settings", [{"mode": "sav"}, {"calibration": "none.json"}, {"renderings": ["none.json"]}]
)
def test_check_names_the_wrong_setting(settings):
    with pytest.raises(SettingError) as caught:
        Save.check(Save.Config(**settings), {})
    assert [caught.value.key] == list(settings)
