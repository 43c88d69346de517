"""From a source to findings."""

import json

import numpy as np
import pytest

from dermaflow.clinic.drawing.ultrasound import draw
from dermaflow.imaging.ultrasound.phantom import Skin
from dermaflow.imaging.ultrasound.simulator import Probe, scan
from dermaflow.nodes.ultrasound.bmode import BModeConverter
from dermaflow.nodes.ultrasound.file import File
from dermaflow.nodes.ultrasound.simulator import Simulator
from dermaflow.nodes.ultrasound.sonogram import SonogramReader
from dermaflow.protocols import Failure
from dermaflow.runtime import Harness, SettingError


def acquire(source, count=None, **settings):
    with Harness(source, fps=1000, **settings) as harness:
        return harness.acquire(count)["scans"]


def analyse(scans, **settings):
    with Harness(BModeConverter) as bmode, Harness(SonogramReader, **settings) as sonogram:
        for each in scans:
            bmode.feed("scans", each)
            sonogram.feed("images", bmode.sent["images"][-1])
    return bmode.sent["images"], sonogram.sent["findings"]


def test_the_simulator_is_unsigned_labelled_and_seeded():
    [first], [again], [other] = (acquire(Simulator, 1, seed=seed) for seed in (1, 1, 2))
    assert (first.samples.shape, first.samples.dtype) == ((1024, 384), np.uint16)
    assert first.samples.mean() == pytest.approx(32768, abs=1) and first.origin.simulated
    assert np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)


def test_a_lesion_is_measured_labelled_and_drawn():
    [image], [finding] = analyse(acquire(Simulator, 1, thickness_mm=1.2, width_mm=3))
    [lesion] = finding.lesions
    assert (finding.status, finding.shape) == ("ok", (1024, 384))
    assert (lesion.thickness_mm, lesion.width_mm) == pytest.approx((1.2, 3), rel=0.05)
    assert (finding.probabilities, finding.malignancy, finding.refer) == (None, None, None)
    assert all(words in finding.caveat for words in ("1540 m/s", "not Breslow", "simulation"))
    rgb = draw(image, finding)
    assert rgb.shape == (319, 1024, 3)
    coloured = np.ptp(rgb, axis=2) > 20
    assert coloured[95, 490] and not coloured[250].any()


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"thickness_mm": 0}, "no_lesion", "no echo-poor region"),
        ({"contact": False}, "rejected", "no probe contact"),
        ({"thickness_mm": 5}, "uncertain", "floor is out of reach"),
        ({"width_mm": 16}, "uncertain", "out of view"),
    ],
)
def test_statuses(settings, status, words):
    [image], [finding] = analyse(acquire(Simulator, 1, **settings))
    assert finding.status == status and words in finding.reason
    assert draw(image, finding).shape == (319, 1024, 3)


def test_a_sweep_keeps_its_greatest_thickness_until_the_probe_is_lifted():
    scenes = [{"thickness_mm": mm} for mm in (0.5, 1.1, 0, 0.7)] + [
        {"contact": False},
        {"thickness_mm": 0.4},
    ]
    scans = [acquire(Simulator, 1, **scene)[0] for scene in scenes]
    origins = [scans[0].origin.model_copy(update={"seq": seq}) for seq in range(6)]
    sweep = [scan.model_copy(update={"origin": o}) for scan, o in zip(scans, origins, strict=True)]
    greatest = [finding.sweep_thickness_mm for finding in analyse(sweep)[1]]
    assert greatest == pytest.approx([0.5, 1.1, 1.1, 1.1, None, 0.4], abs=0.06)
    for change in ({"file": "another"}, {"time_ns": origins[0].time_ns + 10**10}):
        apart = sweep[3].model_copy(update={"origin": origins[3].model_copy(update=change)})
        assert analyse([sweep[1], apart])[1][1].sweep_thickness_mm == pytest.approx(0.7, abs=0.06)


@pytest.mark.parametrize("block", [4, 32])
def test_the_published_method_marks_healthy_skin_and_measures_nothing(block):
    _, [finding] = analyse(acquire(Simulator, 1, thickness_mm=0), method="published", block=block)
    assert (finding.status, finding.lesions) == ("uncertain", ())
    assert finding.blocks.shape == (1024 // block, 384 // block) and finding.blocks.any()


def test_no_millimetres_without_a_spacing(unsigned, tmp_path):
    np.save(path := tmp_path / "scan.npy", unsigned[0])
    _, [unscaled] = analyse(acquire(File, path=path))
    assert (unscaled.status, unscaled.lesions) == ("uncertain", ()) and "spacing" in unscaled.reason
    _, [scaled] = analyse(acquire(File, path=path, sampling_mhz=200, sound_speed_m_s=1650))
    assert scaled.lesions[0].thickness_mm == pytest.approx(0.9 * 1650 / 1540, abs=0.05)
    assert (scaled.lesions[0].width_mm, scaled.sound_speed_m_s) == (None, 1650)
    np.save(path, scan(Skin(), Probe(), np.random.default_rng(0)))
    _, [healthy] = analyse(acquire(File, path=path, sampling_mhz=200))
    assert healthy.status == "no_lesion" and "mm" not in healthy.reason


def test_real_scans_of_other_organs_get_a_block_map_only(data):
    scans = [s for s in acquire(File, path=data / "ultrasound/rf") if not isinstance(s, Failure)]
    images, findings = analyse(scans)
    assert len(findings) == 11
    for image, finding in zip(images, findings, strict=True):
        assert (finding.status, finding.lesions, finding.refer) == ("uncertain", (), None)
        assert "no skin measurements" in finding.reason
        assert max(draw(image, finding, "skin").shape) == 1024


@pytest.mark.parametrize(
    ("name", "why"),
    [("metaimage/MouseLiverRF.mha", "unlike skin"), ("ultrasonix", "MHz is not a high-frequency")],
)
def test_other_organs_are_not_measured_under_a_skin_probes_settings(data, name, why):
    scans = acquire(File, path=data / "ultrasound/rf" / name, frequency_mhz=20)
    _, findings = analyse(scans)
    assert [(each.lesions, why in each.reason) for each in findings] == [((), True)] * 4


def test_a_sampling_rate_that_the_echoes_belie_gives_no_millimetres(unsigned, tmp_path):
    np.save(path := tmp_path / "scan.npy", unsigned[0])
    _, [finding] = analyse(acquire(File, path=path, sampling_mhz=20, frequency_mhz=50))
    assert (finding.status, finding.lesions) == ("uncertain", ())


def test_a_folder_loops_past_a_bad_file(frames, tmp_path):
    (tmp_path / "1.rf").write_bytes(bytes(9))
    assert len(acquire(File, 9, path=tmp_path, loop=True)) == 1
    np.save(tmp_path / "2.npy", frames[:2])
    kinds = [type(each).__name__ for each in acquire(File, 5, path=tmp_path, loop=True)]
    assert kinds == ["Failure", "Scan", "Scan", "Failure", "Scan"]
    with pytest.raises(SettingError, match="path"):
        acquire(File, path=tmp_path / "missing")


def test_analyze_with_the_raw_profile(unsigned, dermaflow, tmp_path):
    unsigned.transpose(0, 2, 1).tofile(tmp_path / "scan.dat")
    scale = "--set", "probe.sampling_mhz=200", "--set", "probe.line_mm=0.033"
    done = dermaflow("analyze", "scan.dat", "--profile", "probe-raw", *scale, "--out", "out")
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in (tmp_path / "out/results.jsonl").read_text().splitlines()]
    assert [line["shape"] for line in lines] == [[1024, 384]] * 3
    assert lines[0]["lesions"][0]["width_mm"] == pytest.approx(4.5, abs=0.2)
