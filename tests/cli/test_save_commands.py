import json

import cv2
import numpy as np
import pytest
from PIL import Image

from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import Enhancer, Rendering, srgb
from dermaflow.imaging.save.colorimetry import CHART, tristimulus_weights
from dermaflow.imaging.video import Video
from dermaflow.training.datasets.folders import read_dataset

MASK = np.pad(np.full((20, 30), 255, np.uint8), 15)
MOLE = np.where(MASK[..., None], (120, 70, 50), (220, 170, 150)).astype(np.uint8)


@pytest.fixture
def mole(tmp_path):
    Image.fromarray(MOLE).save(path := tmp_path / "mole.png")
    return path


@pytest.fixture
def dataset(tmp_path):
    root = tmp_path / "set"
    for folder in "images", "masks":
        (root / folder).mkdir(parents=True)
    for number in range(2):
        Image.fromarray(MOLE + 9 * number).save(root / f"images/{number}.JPG")
        Image.fromarray(MASK).save(root / f"masks/{number}.png")
    (root / "labels.csv").write_text("image,label,split\n0,MEL,train\n1,NV,val\n")
    return root


def write_levels(path, levels):
    np.savetxt(path, levels, "%d", ",", header="r,g,b", comments="")


def test_enhance_writes_a_marked_picture_and_overwrites_nothing(inline, mole, tmp_path):
    assert "uncalibrated" in inline("enhance", mole, "out.png").stdout
    assert np.array_equal(load_picture(tmp_path / "out.png"), Enhancer.default().enhance(MOLE))
    with Image.open(tmp_path / "out.png") as written:
        assert Enhancer.default().rendering in written.getexif()[270]
    before = {path: path.read_bytes() for path in tmp_path.glob("*.png")}
    for arguments, cause in [
        (["out.png", "--mode", "540"], "exists"),
        ([mole, "--overwrite"], "one of the inputs"),
        (["out.xyz"], "must end in"),
    ]:
        refused = inline("enhance", mole, *arguments)
        assert (refused.returncode, cause in refused.stderr) == (2, True)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*.*")}


def test_enhance_keeps_a_videos_frames_and_rate(dermaflow, tmp_path):
    frames = [MOLE - 10 * number for number in range(5)]
    writer = cv2.VideoWriter(
        str(tmp_path / "in.mkv"), cv2.VideoWriter.fourcc(*"FFV1"), 12, (60, 50)
    )
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    assert dermaflow("enhance", "in.mkv", "out.mkv").returncode == 0
    with Video(tmp_path / "out.mkv") as video:
        assert video.fps == 12
        assert np.array_equal([raw.rgb() for raw in video], Enhancer.default().enhance(frames))


def test_enhance_converts_a_data_set_and_goes_on_past_a_bad_file(inline, dataset, tmp_path):
    (dataset / "images/00.jpg").write_text("not a picture")
    done = inline("enhance", dataset, "converted")
    assert done.returncode == 1
    assert "00.jpg: not a picture" in done.stderr
    first, second = read_dataset(tmp_path / "converted", print)
    assert [(s.label, s.split) for s in (first, second)] == [("MEL", "train"), ("NV", "val")]
    assert first.mask_path.read_bytes() == (dataset / "masks/0.png").read_bytes()
    expected = Enhancer.default().enhance(load_picture(dataset / "images/0.JPG"))
    assert np.abs(load_picture(first.path) - expected.astype(int)).mean() < 2
    assert "inside" in inline("enhance", dataset, dataset / "again").stderr


def test_calibrate_from_patch_values_then_enhance(inline, mole, tmp_path):
    write_levels(tmp_path / "patches.csv", srgb.from_xyz(0.7 * CHART @ tristimulus_weights()))
    done = inline("calibrate", "patches.csv", "--out", "camera.json")
    assert "leave-one-out" in done.stdout
    assert "Left out. Patch 18 (cyan)" in done.stdout
    assert json.loads((tmp_path / "camera.json").read_text())["version"] == 1
    assert "Leave-one-out" in (tmp_path / "camera.html").read_text()
    assert inline("enhance", mole, "out.png", "--calibration", "camera.json").returncode == 0
    brightened = Enhancer.default().enhance(srgb.from_xyz(srgb.to_xyz(MOLE) / 0.7))
    assert np.abs(load_picture(tmp_path / "out.png") - brightened.astype(int)).max() <= 3


def test_calibrate_writes_nothing_when_it_refuses(inline, mole, tmp_path):
    refused = inline("calibrate", mole, "--out", "camera.json")
    assert (refused.returncode, "no 24-patch chart" in refused.stderr) == (2, True)
    assert not list(tmp_path.glob("camera.*"))


def test_spectra_of_a_pixel_a_mask_and_a_region(inline, mole, tmp_path):
    expected = Enhancer.default().reflectance((120, 70, 50))
    printed = inline("spectra", mole, "--pixel", "40,20")
    assert "not measured" in printed.stderr
    table = np.loadtxt(printed.stdout.splitlines()[1:], delimiter=",")
    assert table[:, 1] == pytest.approx(expected, abs=1e-4)

    Image.fromarray(MASK).save(tmp_path / "mask.png")
    inline("spectra", mole, "--mask", "mask.png", "--out", "mean.csv")
    assert np.loadtxt(tmp_path / "mean.csv", delimiter=",", skiprows=1) == pytest.approx(
        table, abs=1e-4
    )

    inline("spectra", mole, "--region", "15,15,45,35", "--out", "cube.hdr")
    assert np.allclose(
        np.fromfile(tmp_path / "cube.img", "<f4").reshape(20, 30, 401), expected, atol=1e-5
    )
    assert "outside the picture" in inline("spectra", mole, "--pixel", "60,0").stderr


def test_bands_search_gives_a_mode(inline, dataset, tmp_path):
    done = inline("bands", "search", "--data", dataset, "--count", 2, "--out", "my best.json")
    assert "1 val pictures" in done.stdout
    assert Enhancer(str(tmp_path / "my best.json")).mode == "my-best"


def test_bands_fit_reproduces_a_reference(inline, tmp_path):
    write_levels(tmp_path / "nbi.csv", Rendering.shipped("save").levels(CHART).round())
    assert inline("bands", "fit", "nbi.csv", "--out", "own.json").returncode == 0
    assert Rendering.load(tmp_path / "own.json").notes["ciede2000_leave_one_out"] < 1


def test_a_converted_data_set_names_its_own_pictures(inline, dataset, tmp_path):
    (dataset / "data.yaml").write_text(f"path: {dataset}\nval: {dataset}-2/images\n")
    (dataset / "train.txt").write_text(f"{dataset}/images/0.JPG\n")
    (dataset / "labels.cache").write_text("of the old pictures")
    done, converted = inline("enhance", "set", "new"), tmp_path / "new"
    assert (converted / "data.yaml").read_text() == f"path: {converted}\nval: {dataset}-2/images\n"
    assert (converted / "train.txt").read_text() == f"{converted}/images/0.JPG\n"
    assert "Passed over 1 other files, such as set/labels.cache" in done.stdout
