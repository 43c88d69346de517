"""Past each limit in docs/faults.md, a file is refused at little cost, in words that state it."""

import io
import os
import struct
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pydicom
import pytest
from PIL import Image

MOST_S, MOST_MB = 10, 300
CASES = {}


def case(name, words):
    """The function spoils the specimen `name`, or writes a file of that name beside the others."""

    def register(spoil):
        CASES[spoil.__name__] = name, words, spoil

    return register


def swap(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def deflated_zeros(megabytes):
    """A bare deflate stream, of one block repeated."""
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(bytes(10**6)) + packer.flush(zlib.Z_FULL_FLUSH)
    return block * megabytes + packer.flush()


def huge_jpeg():
    Image.new("RGB", (32, 24)).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue().replace(struct.pack(">2H", 24, 32), struct.pack(">2H", 12000, 12000))


@case("picture/photo.jpg", "120 megapixels")
def pixels(path):
    path.write_bytes(huge_jpeg())


@case("picture/photo.dcm", "120 megapixels|144000000 pixels")
def dicom_that_understates_its_jpeg(path):
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    dataset.PixelData = pydicom.encaps.encapsulate([huge_jpeg()])
    dataset.save_as(path)


@case("picture/photo.dcm", "800 MB")
def deflated_dicom(path):
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    path.write_bytes(path.read_bytes()[:start] + deflated_zeros(5000))


@case("picture/photo.tif", "800 MB")
def picture_bytes(path):
    os.truncate(path, 10**10)


@case("scan/ultrasonix.rf", "33,554,432")
def samples(path):
    swap(path, struct.pack("<2i", 24, 64), struct.pack("<2i", 6000, 6000))


@case("scan/packed.mha", "limit is 1,000,000")
def frames(path):
    swap(path, b"64 24 2", b"64 24 1001 1000")


@case("scan/array.h5", "outside the limits")
def frames_that_take_no_room(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("rf", (10**9, 64, 24), "i2", chunks=(1, 64, 24))


@case("scan/array.h5", "1000 MB")
def hdf5_chunk(path):
    with h5py.File(path, "w") as file:
        shape = 10**6, 64, 24
        file.create_dataset("rf", (2, 64, 24), "i2", maxshape=shape, chunks=shape, compression=1)


@case("scan/plain.mha", "2,000,000 lines")
def header_lines(path):
    path.write_bytes(b"\n" * 10**7)


@case("scan/array.npz", "1000 MB")
def npz(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.npy", b"")
        archive.getinfo("more.npy").file_size = 2 * 10**9


@case("scan/packed.mat", "1000 MB")
def packed_matlab(path):
    packed = b"\x78\x9c" + deflated_zeros(5000)
    path.write_bytes(path.read_bytes()[:128] + struct.pack("<2I", 15, len(packed)) + packed)


@case("scan/array.mat", "damaged")
def matlab_that_crashes_scipy(path):
    size = 2 * 24 * 64 * 2
    swap(path, struct.pack("<2I", 3, size), struct.pack("<2I", 0, size))


@case("scan/clarius_rf.raw.lzo", "impossible size")
def lzo_block(path):
    path.write_bytes(path.read_bytes()[:38] + struct.pack(">2I", 2**26, 2**25))


@case("scan/clarius.tar", "10,000 files")
def members(path):
    path.write_bytes(tarfile.TarInfo("a").tobuf() * 11_000)


@case("scan/clarius.tar", "damaged")
def member_with_an_endless_name(path):
    member = tarfile.TarInfo("a")
    member.type, member.size = tarfile.GNUTYPE_LONGNAME, 7 * 10**9
    path.write_bytes(member.tobuf(tarfile.GNU_FORMAT))


@case("message/image.igtl", "too large")
def message_bytes(path):
    path.write_bytes(struct.pack(">H12s20s8xQQ", 1, b"IMAGE", b"probe", 2**40, 0))


@case("lamp/lamp.csv", "200 MB")
def table_bytes(path):
    os.truncate(path, 10**10)


@case("lamp/lamp.csv", "200 MB")
def table_without_end(path):
    path.unlink()
    path.symlink_to("/dev/zero")


@case("lamp/lamp.csv", "limit is 1,100,000")
def table_lines(path):
    path.write_text("1,2\n" * 5 * 10**6)


@case("lamp/lamp.csv", "limit is 20,000")
def table_columns(path):
    path.write_text("wavelength" + ",a" * 10**5)


@case("lamp/lamp.csv", "limit is 30,000,000")
def table_cells(path):
    path.write_text("wavelength," + ",".join(map(str, range(10_000))) + "\n1,2" * 10**5)


@case("lamp/lamp.csv", "not a number")
def number_that_backtracks(path):
    swap(path, b"380", b"1" * 100_000 + b"x")


@case("graph/room.yaml", "1 MiB")
def graph_bytes(path):
    os.truncate(path, 10**10)


@case("graph/room.yaml", "16 deep")
def graph_nesting(path):
    swap(path, b"55.5", b"[" * 10**5)


@case("graph/room.yaml", "aliases")
def graph_aliases(path):
    swap(path, b"55.5", b"[&a [1, 1], &b [*a, *a], [*b, *b]]")


@case("calibration/camera.json", "5 MB")
def calibration_bytes(path):
    os.truncate(path, 10**10)


@case("calibration/camera.json", "recursion limit")
def calibration_nesting(path):
    path.write_text('{"notes": {"a": ' + "[" * 10**5)


@case("card/card.json", "20 MB")
def card_bytes(path):
    os.truncate(path, 10**10)


@case("data set.coco/coco.json", "500 MB")
def coco_bytes(path):
    os.truncate(path, 10**10)


@case("data set.coco/coco.json", "nested too deeply")
def coco_nesting(path):
    path.write_text("[" * 10**5)


@case("data set.yolo/data.yaml", "list of `names`")
def yolo_aliases(path):
    lines = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)]
    path.write_text("a0: &a0 x\n" + "".join(lines) + "names: *a40\n")


def test_every_limit(specimen, capped, figure):
    outcomes = {}
    for title, (name, words, spoil) in CASES.items():
        spoil(path := specimen(name))
        outcome = outcomes[title] = capped(path.parent.stem, path)
        path.unlink()
        assert outcome.end == "refused", (title, outcome)
        assert any(each in outcome.words for each in words.split("|")), (title, outcome)
        assert outcome.seconds < MOST_S and outcome.megabytes < MOST_MB, (title, outcome)
    for unit in ("seconds", "megabytes"):
        worst = max(outcomes, key=lambda title: getattr(outcomes[title], unit))
        figure(
            f"{len(CASES)} refusals: at most {getattr(outcomes[worst], unit):.1f} {unit} ({worst})"
        )


def test_what_users_bring_is_within_the_limits(capped, tmp_path, full):
    if not full:
        pytest.skip("it takes 1 GB")
    Image.new("RGB", (12000, 9000), "brown").save(phone := tmp_path / "108-megapixels.jpg")
    noise = np.random.default_rng(0).normal(size=(8194, 1024)).astype("f4")
    np.save(scan := tmp_path / "long-lines.npy", noise[2:] - noise[:-2])
    rows = (f"ISIC_{number:07d},NV,IP_{number // 9},45,male,torso\n" for number in range(500_000))
    (table := tmp_path / "archive.csv").write_text("image,label,patient,a,b,c\n" + "".join(rows))
    for reader, path in {"picture": phone, "scan": scan, "table": table}.items():
        assert capped(reader, path)[:2] == ("read", "")
