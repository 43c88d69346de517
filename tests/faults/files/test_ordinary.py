"""One photo, as cameras and programs save it, in a folder as Windows and macOS leave it."""

import json
import os
import shutil
import struct
import unicodedata

import cv2
import numpy as np
import pydicom
import pytest
from PIL import ExifTags, Image

from dermaflow.cli.commands.calibrate import read_chart
from dermaflow.cli.commands.enhance import enhance
from dermaflow.cli.commands.spectra import spectra
from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.save import Enhancer
from dermaflow.imaging.video import Video
from dermaflow.nodes.camera.folder import FolderCamera
from dermaflow.nodes.camera.watch import WatchedCamera
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_scan_file, read_scans
from dermaflow.protocols import Origin
from dermaflow.runtime import Harness
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.samples import working_copy
from dermaflow.training.ultrasound.dataset import read_recordings

COLOURS = np.array(
    [[[200, 60, 50], [60, 170, 80], [50, 70, 190]], [[220, 170, 150], [90, 60, 40], [128] * 3]],
    np.uint8,
)
"""As in tests/imaging/rotated.heic."""
RGB = COLOURS.repeat(32, axis=0).repeat(32, axis=1)
STRAYS = [
    ".DS_Store",
    "._a.jpg",
    "Thumbs.db",
    "desktop.ini",
    "__MACOSX/b.png",
    "~$a.csv",
    "DICOMDIR",
]
NOT_UTF8 = os.fsdecode(b"l\xe9sion")
DECOMPOSED = unicodedata.normalize("NFD", "tête 痣")


def converted(space):
    import colour

    values = colour.RGB_to_RGB(
        RGB / 255, "sRGB", space, apply_cctf_decoding=True, apply_cctf_encoding=True
    )
    return (255 * values).round().astype(np.uint8)


@pytest.fixture(scope="module")
def photos(tmp_path_factory, request):
    """The folder, and the pictures in it."""
    folder = tmp_path_factory.mktemp("visit") / "Größe 1"
    folder.mkdir()
    plain, best = Image.fromarray(RGB), {"quality": 100, "subsampling": 0}
    turned, adobe = Image.Exif(), Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    adobe[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(np.rot90(RGB)).save(folder / "TURNED.JPG", exif=turned, **best)
    Image.fromarray(converted("Adobe RGB (1998)")).save(folder / "_DSC1.JPG", exif=adobe, **best)
    plain.convert("CMYK").save(folder / "cmyk.Jpeg", **best)
    plain.convert("RGBA").save(folder / f"{DECOMPOSED}.PNG")
    plain.quantize(6).save(folder / f"{NOT_UTF8}.bmp")
    plain.save(folder / "preview.tiff", append_images=[plain.reduce(4)])
    plain.save(folder / "really a png.jpg", "PNG")
    (folder / "DEEP.TIF").write_bytes(cv2.imencode(".tif", RGB[..., ::-1] * np.uint16(257))[1])
    shutil.copy(request.path.parents[2] / "imaging/rotated.heic", folder / "IMG_1.HEIC")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.DermoscopicPhotographyImageStorage, "DMS"
    dataset.set_pixel_data(RGB, "RGB", 8)
    for name in ("photo.DCM", "IM0001", "1.2.840.1", "1.2.840.2"):
        dataset.save_as(folder / name, enforce_file_format=True)
    pictures = sorted(folder.iterdir())
    for name in STRAYS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(bytes(128) + b"DICM")
    os.mkfifo(folder / "pipe.jpg")
    return folder, pictures


def assert_shows(pixels, colours=COLOURS, within=4):
    assert pixels.shape == RGB.shape
    np.testing.assert_allclose(pixels[16::32, 16::32].astype(int), colours, atol=within)


@pytest.mark.parametrize("camera", [FolderCamera, WatchedCamera])
def test_as_a_camera(photos, camera):
    folder, pictures = photos
    settings = {"existing": True, "settle_s": 0.01} if camera is WatchedCamera else {}
    with Harness(camera, path=folder, fps=1000, **settings) as harness:
        harness.acquire(len(pictures), 60)
    assert len({frame.origin.file for frame in harness.sent["frames"]}) == len(pictures)
    for frame in harness.sent["frames"]:
        assert_shows(frame.pixels)


def test_analyze(photos, dermaflow, tmp_path):
    folder, pictures = photos
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/IMG_2.CR2").write_text("not a format that is read")
    done = dermaflow("analyze", folder, "raw", "--out", NOT_UTF8, "--pictures")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Passing over 1 file(s) of other kinds (.cr2)" in done.stdout
    lines = list(map(json.loads, (tmp_path / NOT_UTF8 / "results.jsonl").read_text().splitlines()))
    assert len({line["source"] for line in lines}) == len(lines) == len(pictures)
    assert len({(line["status"], line["modality"]) for line in lines}) == 1
    assert len(list((tmp_path / NOT_UTF8 / "pictures").iterdir())) == len(pictures)


def test_enhance(photos, tmp_path):
    folder, pictures = photos
    enhance(folder, tmp_path / "out")
    made = list((tmp_path / "out").iterdir())
    assert len(made) == len(pictures)
    for path in made:
        assert_shows(load_picture(path), Enhancer().enhance(COLOURS), 8)


def test_spectra(photos, capsys):
    for path in photos[1]:
        spectra(path, pixel="16,48", step=20)
        printed = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")
        assert printed[:, 1] == pytest.approx(Enhancer().reflectance(COLOURS[1, 0])[::20], abs=0.04)


def test_calibrate(data, tmp_path):
    photo = data / "spectra/chart_photos/classic_sunlight.jpg"
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(load_picture(photo))).save(tmp_path / "MIRE É.TIF", exif=turned)
    np.testing.assert_equal(*(read_chart(p, None).levels for p in (photo, tmp_path / "MIRE É.TIF")))


def test_train_and_evaluate(photos, tmp_path):
    folder, pictures = photos
    (tmp_path / "Melanoma").symlink_to(folder)
    samples = read_dataset(tmp_path, lambda note: None)
    assert sorted(sample.path.name for sample in samples) == sorted(p.name for p in pictures)
    for sample in samples:
        assert_shows(working_copy(sample)[0])


@pytest.mark.parametrize("read", [lambda data: read_dataset(data, print), read_recordings])
def test_a_table_typed_on_windows_finds_a_file_named_on_macos(photos, tmp_path, read):
    (tmp_path / "photos").symlink_to(photos[0])
    (tmp_path / "LABELS.CSV").write_text(
        "File;Label\r\nPhotos\\Tête\xa0痣.png;Melanoma.\r\n", "utf-8-sig"
    )
    [sample] = read(tmp_path)
    assert (sample.path.name, sample.label) == (f"{DECOMPOSED}.PNG", "MEL")


def test_heic_that_names_display_p3_by_its_code(photos, tmp_path):
    import colour

    content, path = (photos[0] / "IMG_1.HEIC").read_bytes(), tmp_path / "p3.heic"
    stored, codes = load_picture(photos[0] / "IMG_1.HEIC")[16::32, 16::32], b"nclx\0\1\0\x0d"
    path.write_bytes(content.replace(codes, b"nclx" + struct.pack(">2H", 12, 13)))
    light = colour.RGB_to_RGB(stored / 255, "Display P3", "sRGB", apply_cctf_decoding=True)
    assert_shows(load_picture(path), 255 * colour.cctf_encoding(light.clip(0, 1)), 2)
    path.write_bytes(content.replace(codes, b"nclx" + struct.pack(">2H", 9, 16)))
    with pytest.raises(ValueError, match="HDR"):
        load_picture(path)


def test_levels_of_an_unknown_range_are_not_shown_as_white(tmp_path):
    Image.fromarray(RGB[..., 0].astype("f4")).save(tmp_path / "float.tif")
    with pytest.raises(ValueError, match="from 0 to 1"):
        load_picture(tmp_path / "float.tif")


def test_a_video_whose_name_is_not_utf8(specimen, tmp_path):
    clip = specimen("picture/clip.avi").rename(tmp_path / f"{NOT_UTF8}.AVI")
    (out := tmp_path / NOT_UTF8).mkdir()
    enhance(clip, out)
    with Video(out / clip.name) as video:
        assert len(list(video)) == 3


def test_scanner_files_in_upper_case(specimen):
    def read(folder):
        settings, origin = ScanSettings(), Origin(source="test", seq=0, time_ns=0)
        return {
            path.name.lower(): [
                (scan.samples.tobytes(), scan.acquisition)
                for scan in read_scans(path, settings, lambda: origin)
            ]
            for path in folder.iterdir()
            if is_scan_file(path, settings)
        }

    folder = specimen("scan/apart.mhd").parent
    before = read(folder)
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    assert read(folder.rename(folder.with_name(NOT_UTF8))) == before
    assert len(before) == 13
