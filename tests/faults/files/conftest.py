import io
import json
import os
import shutil
import struct
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

import cv2
import h5py
import numpy as np
import pydicom
import pytest
from lzallright import LZOCompressor
from PIL import Image
from scipy.io import savemat

from dermaflow.imaging.save import calibrating, colorimetry, measurements, srgb
from dermaflow.imaging.save.stored import SHIPPED
from dermaflow.models import card


class Outcome(NamedTuple):
    end: str
    """read, refused, raised or died."""
    words: str
    seconds: float = 0
    megabytes: float = 0


class Capped:
    """reader.py, started again whenever a file kills it."""

    process = None

    def __call__(self, reader, path):
        self.process = self.process or subprocess.Popen(
            [sys.executable, Path(__file__).with_name("reader.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
        )
        print(json.dumps([reader, str(path)]), file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return Outcome(*json.loads(answer))
        return Outcome("died", f"exit status {self.close()}")

    def close(self):
        process, self.process = self.process, None
        if process:
            with process:
                process.kill()
            return process.returncode
        return None


@pytest.fixture(scope="session")
def capped():
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    reader = Capped()
    yield reader
    reader.close()


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """A small, sound file of every format, each in a folder named after its reader."""
    root = tmp_path_factory.mktemp("originals")

    def place(name):
        (root / name).parent.mkdir(exist_ok=True)
        return root / name

    for write in (scanner_files, array_files, pictures, colour_files, text_files):
        write(place)
    return root


@pytest.fixture
def specimen(originals, tmp_path):
    """A copy of one of them, with whatever lies beside it."""

    def copy(name):
        folder = Path(name).parent
        shutil.copytree(originals / folder, tmp_path / folder, dirs_exist_ok=True)
        return tmp_path / name

    return copy


def rf():
    """[frame, line, sample]."""
    noise = np.random.default_rng(0).normal(0, 15, (2, 24, 66))
    return (noise[..., 2:] - noise[..., :-2]).astype("<i2")


def dicom(values, interpretation, modality):
    dataset = pydicom.Dataset()
    dataset.Modality, dataset.PatientName, dataset.PixelSpacing = modality, "Test", [0.01, 0.03]
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = "1.2.3"
    dataset.set_pixel_data(values, interpretation, 8, generate_instance_uid=False)
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def scanner_files(place):
    header = struct.pack("<19i", 16, 2, 24, 64, 16, *[0] * 9, 50 * 10**6, 200 * 10**6, 0, 0, 0)
    place("scan/ultrasonix.rf").write_bytes(header + rf().tobytes())
    place("raw/headless.bin").write_bytes((rf() + 2048).tobytes())

    fields = (
        b"NDims = 3\nDimSize = 64 24 2\nElementSpacing = 0.004 0.03 1\nElementType = MET_SHORT\n"
        b"UltrasoundImageType = RF_REAL\nUltrasoundImageOrientation = FM\nHeaderSize = 0\n"
        b"ElementNumberOfChannels = 1\nSeq_Frame0001_ImageStatus = OK\n"
    )
    local = b"ElementDataFile = LOCAL\n"
    place("scan/plain.mha").write_bytes(fields + local + rf().tobytes())
    packed = zlib.compress(rf().tobytes())
    sizes = b"CompressedData = True\nCompressedDataSize = %d\n" % len(packed)
    place("scan/packed.mha").write_bytes(fields + sizes + local + packed)
    place("scan/apart.mhd").write_bytes(fields + b"ElementDataFile = apart.raw\n")
    place("scan/apart.raw").write_bytes(rf().tobytes())

    clarius = struct.pack("<5I", 2, 2, 24, 64, 2) + b"".join(bytes(8) + f.tobytes() for f in rf())
    place("scan/clarius_rf.raw").write_bytes(clarius)
    place("scan/clarius_rf.yml").write_text(
        "transmit frequency: 20 MHz\nsampling rate: 60 MHz\n"
        "size: {samples per line: 64, number of lines: 24, sample size: 2 bytes}\n"
    )
    packed = LZOCompressor().compress(clarius + bytes(4000))
    start = b"\x89LZO\0\r\n\x1a\n" + struct.pack(">3H2BI", 0x1040, 0x20A0, 0x940, 1, 5, 0)
    block = struct.pack(">2I", len(clarius) + 4000, len(packed)) + packed
    place("scan/clarius_rf.raw.lzo").write_bytes(start + bytes(17) + block + bytes(4))
    with tarfile.open(place("scan/clarius.tar"), "w") as archive:
        for name in ("clarius_rf.yml", "clarius_rf.raw.lzo"):
            os.utime(place(f"scan/{name}"), (0, 0))
            archive.add(place(f"scan/{name}"), name)

    axes = 0.004, 0, 0, 0, 0.03, 0, 0, 0, 1, 0, 0, 0
    body = struct.pack(">H4B3H12f6H", 1, 1, 4, 2, 1, 64, 24, 2, *axes, 0, 0, 0, 64, 24, 2)
    body += rf().tobytes()
    header = struct.pack(">H12s20s8xQQ", 1, b"IMAGE", b"probe", len(body), 0)
    place("message/image.igtl").write_bytes(header + body)
    place("scan/clip.dcm").write_bytes(dicom((rf() + 99).astype("u1"), "MONOCHROME2", "US"))


def array_files(place):
    arrays = {"rf": rf(), "fs": 200e6, "line_mm": 0.03}
    np.save(place("scan/array.npy"), rf())
    np.savez_compressed(place("scan/array.npz"), **arrays)
    savemat(place("scan/array.mat"), {"scan": arrays})
    savemat(place("scan/packed.mat"), arrays, do_compression=True)
    with h5py.File(place("scan/array.h5"), "w") as file:
        file.create_dataset("scan/rf", data=rf(), compression="gzip").attrs["fs"] = 200e6
        file["line_mm"] = 0.03


def pictures(place):
    pixels = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype="u1")
    pixels = pixels.repeat(4, axis=0).repeat(4, axis=1)
    exif = Image.Exif()
    exif[0x0112] = 6
    for suffix in ("jpg", "png", "tif", "bmp", "webp"):
        Image.fromarray(pixels).save(place(f"picture/photo.{suffix}"), exif=exif)
    shutil.copy(Path(__file__).parents[2] / "imaging/rotated.heic", place("picture/photo.heic"))
    place("picture/photo.dcm").write_bytes(dicom(pixels, "RGB", "DMS"))
    codec = cv2.VideoWriter.fourcc(*"MJPG")
    video = cv2.VideoWriter(str(place("picture/clip.avi")), codec, 10, (32, 24))
    for _ in range(3):
        video.write(pixels)
    video.release()


def colour_files(place):
    def table(name, header, rows):
        np.savetxt(place(name), rows, "%.4g", ",", header=",".join(header), comments="")

    wavelengths, numbers = np.arange(380, 781, 20), np.arange(1, 25)
    lamp = measurements.read_lamp("D65")
    levels = srgb.from_xyz(colorimetry.CHART @ colorimetry.tristimulus_weights(lamp))
    table("levels/patches.csv", ["patch", *"rgb"], np.c_[numbers, levels])
    table("lamp/lamp.csv", ["wavelength", "power"], np.c_[wavelengths, lamp[::20]])
    chart = np.c_[wavelengths, colorimetry.CHART[:, ::20].T]
    table("reflectances/chart.csv", ["wavelength", *map(str, numbers)], chart)
    reading = calibrating.Reading(levels.astype(float))
    fitted = calibrating.calibrate(reading, colorimetry.CHART, lamp, "paper").calibration
    place("calibration/camera.json").write_text(fitted.to_json())
    shutil.copy(SHIPPED / "save.json", place("rendering/bands.json"))


def text_files(place):
    place("graph/room.yaml").write_text(
        "nodes:\n  camera: {type: camera.simulator, fps: 5, width: 640}\n"
        "  probe:\n    type: ultrasound.file\n    path: room.yaml\n    axes: [line, sample]\n"
        "  bmode:\n    type: ultrasound.bmode\n    range_db: 55.5\n    band_pass: true\n"
        "    inputs: {scans: [probe.scans]}\n"
    )
    shutil.copy(card.SHIPPED / card.CARD, place(f"card/{card.CARD}"))
    note = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 9, 9]}
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 32, "height": 24}],
        "categories": [{"id": 1, "name": "melanoma"}],
        "annotations": [note | {"segmentation": [[1, 2, 9, 2, 9, 9]]}],
    }
    data_sets = {
        "labels": {"labels.csv": 'image,label,patient_id,split\na,"Melanoma, NOS",7,train\n'},
        "one-hot": {"truth.csv": "image;MEL;NV\na;1,0;0,0\n"},
        "coco": {"coco.json": json.dumps(coco)},
        "yolo": {"data.yaml": "nc: 2\nnames: {0: nv, 1: bcc}\n", "a.txt": "1 0.5 0.5 0.2 0.2\n"},
    }
    for kind, texts in data_sets.items():
        shutil.copy(place("picture/photo.jpg"), place(f"data set.{kind}/a.jpg"))
        for name, text in texts.items():
            place(f"data set.{kind}/{name}").write_text(text)
