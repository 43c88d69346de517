"""Ultrasonix, MetaImage and Clarius."""

import struct
import tarfile
import tracemalloc
import zlib

import numpy as np
import pytest
import SimpleITK
from lzallright import LZOCompressor

from dermaflow.imaging.ultrasound.formats.files import read_echoes
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_companion, is_scan_file

SIDECAR = """transmit frequency: 20 MHz
tgc: { 0.00mm, 23.00dB }{ 40.00mm, 26.00dB }
size: {samples per line: 512, number of lines: 128, sample size: 2 bytes}
sampling rate: 60 MHz
"""


def stack(scans):
    return np.stack([scan.samples for scan in scans])


def ultrasonix(frames, tag=b"", kind=16):
    count, samples, lines = frames.shape
    header = struct.pack(
        "<19i", kind, count, lines, samples, 16, *[0] * 9, 50_000_000, 200_000_000, 0, 0, 0
    )
    return header + b"".join(tag + frame.T.tobytes() for frame in frames)


def metaimage(path, stored, spacing=(1, 1, 1), compress=False, **fields):
    """Written by ITK, so that the reader is tested against the format's own library."""
    image = SimpleITK.GetImageFromArray(stored)
    image.SetSpacing(spacing)
    for key, value in fields.items():
        image.SetMetaData(key, value)
    SimpleITK.WriteImage(image, path, compress)
    return path


def clarius(frames):
    count, samples, lines = frames.shape
    header = struct.pack("<5I", 2, count, lines, samples, 2)
    return header + b"".join(bytes(8) + frame.T.tobytes() for frame in frames)


def lzop(content):
    packed = [
        b"\x89LZO\0\r\n\x1a\n",
        struct.pack(">3H2BI", 0x1040, 0x20A0, 0x940, 1, 5, 1),
        bytes(17),
    ]
    for start in range(0, len(content), 50_000):
        block = content[start : start + 50_000]
        small = min(block, LZOCompressor().compress(block), key=len)
        packed += [struct.pack(">3I", len(block), len(small), zlib.adler32(block)), small]
    return b"".join(packed) + bytes(4)


@pytest.mark.parametrize(
    ("name", "count", "shape", "total", "sample_mm"),
    [
        ("ultrasonix/phantom_inclusions.rf", 2, (2864, 256), -66633835, 0.01925),
        ("ultrasonix/soft_tissue_bone.rf", 2, (2864, 256), -69794620, 0.01925),
        ("metaimage/MouseLiverRF.mha", 4, (1536, 128), -31074794, 0.0128417),
        ("metaimage/EyeRoundOverChuck_5.0MHz_20V.mha", 1, (2048, 241), -19235341, None),
        ("metaimage/BkCurvilinearRfData.igs.mhd", 1, (1740, 358), -28848185, None),
        ("clarius/carotid_env.raw", 1, (592, 304), 8013796, 1540 / 30e3),
    ],
)
def test_real_files(data, read, name, count, shape, total, sample_mm):
    scans = read(data / "ultrasound/rf" / name)
    assert stack(scans).shape == (count, *shape)
    summed = stack(scans).sum(dtype=np.complex128)
    assert summed.real + summed.imag == total
    assert scans[0].acquisition.sample_mm == pytest.approx(sample_mm)


def test_real_doppler_is_refused_with_or_without_its_sidecar(data, read, tmp_path):
    original = data / "ultrasound/rf/clarius/carotid_iq.raw"
    (alone := tmp_path / "alone.raw").write_bytes(original.read_bytes())
    for path in (original, alone):
        with pytest.raises(ValueError, match="Doppler"):
            read(path)


def test_real_companions_are_not_scans(data):
    files = [path for path in (data / "ultrasound/rf").rglob("*") if path.is_file()]
    companions = {path.name for path in files if is_companion(path)}
    assert companions == {"BkCurvilinearRfData.raw", *(p.name for p in files if p.suffix == ".yml")}
    assert all(is_scan_file(path, ScanSettings()) != (path.name in companions) for path in files)


@pytest.mark.parametrize("tag", [b"", b"TAG!"])
def test_ultrasonix(frames, read, tmp_path, tag):
    (path := tmp_path / "SCAN.RF").write_bytes(ultrasonix(frames, tag))
    scans = read(path, sound_speed_m_s=1580)
    assert np.array_equal(stack(scans), frames)
    made = scans[0].acquisition
    assert (made.sample_mm, made.line_mm, made.frequency_mhz) == (pytest.approx(0.00395), None, 50)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda frames: ultrasonix(frames)[:-100], "truncated"),
        (lambda frames: ultrasonix(frames, b"TAG!")[:-5], "truncated"),
        (lambda frames: ultrasonix(frames)[:40], "truncated"),
        (lambda frames: ultrasonix(frames) + bytes(999), "does not match"),
        (lambda frames: ultrasonix(frames, kind=512), "Doppler"),
        (lambda frames: ultrasonix(frames[:0]), "no frames"),
        (lambda frames: struct.pack("<19i", 16, 1, 10**6, 10**6, *[16] * 15), "limits"),
        (lambda frames: b"some text " * 20, "not Ultrasonix"),
        (lambda frames: b"", "empty"),
    ],
)
def test_bad_ultrasonix(frames, read, tmp_path, damage, cause):
    (path := tmp_path / "scan.rf").write_bytes(damage(frames))
    with pytest.raises(ValueError, match=cause):
        read(path)


@pytest.mark.parametrize("orientation", ["MF", "UF", "MN", "UN", "FM", "FU", "NM", "NUA"])
@pytest.mark.parametrize("kind", ["BRIGHTNESS", "RF_REAL", "RF_IQ_LINE", "RF_I_LINE_Q_LINE"])
def test_every_plus_type_and_orientation(frames, read, tmp_path, orientation, kind):
    expected = frames + 1j * frames[::-1] if "_LINE" in kind else frames
    turned = expected[:, :: -1 if "N" in orientation else 1, :: -1 if "U" in orientation else 1]
    if "_LINE" in kind:
        axis = 1 if kind == "RF_IQ_LINE" else 2
        pairs = np.stack([turned.real, turned.imag], axis + 1).astype(np.int16)
        turned = pairs.reshape(3, 1024, 128) if axis == 1 else pairs.reshape(3, 512, 256)
    sideways = orientation[0] in "FN"
    path = metaimage(
        tmp_path / "scan.mha",
        turned.transpose(0, 2, 1) if sideways else turned,
        (0.004, 0.03, 1) if sideways else (0.03, 0.004, 1),
        UltrasoundImageType=kind,
        UltrasoundImageOrientation=orientation,
    )
    scans = read(path)
    assert np.array_equal(stack(scans), expected)
    assert scans[0].signal == {"BRIGHTNESS": "brightness", "RF_REAL": "rf"}.get(kind, "iq")
    assert (scans[0].acquisition.sample_mm, scans[0].acquisition.line_mm) == (0.004, 0.03)


@pytest.mark.parametrize("name", ["scan.mha", "scan.mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_plain_itk_files_and_their_truncation(frames, read, tmp_path, name, compress):
    path = metaimage(tmp_path / name, frames.transpose(0, 2, 1), compress=compress)
    scans = read(path)
    assert np.array_equal(stack(scans), frames)
    assert scans[0].acquisition.sample_mm is None
    largest = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    assert is_companion(largest) == (largest != path)
    largest.write_bytes(largest.read_bytes()[:-999])
    with pytest.raises(ValueError, match="truncated"):
        read(path)


def test_a_frame_that_plus_disowns_is_marked(frames, read, tmp_path):
    path = metaimage(tmp_path / "scan.mha", frames, Seq_Frame0001_ImageStatus="INVALID")
    assert [bool(scan.acquisition.fault) for scan in read(path)] == [False, True, False]


def test_a_large_compressed_file_streams(tmp_path):
    path = metaimage(tmp_path / "long.mha", np.zeros((200, 512, 512), np.uint8), compress=True)
    tracemalloc.start()
    count = sum(1 for _ in read_echoes(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 8e6) == (200, True)


@pytest.mark.parametrize("form", ["raw", "raw.lzo", "tar"])
def test_clarius(frames, read, tmp_path, form):
    frames = frames // 256  # So that some blocks compress.
    (tmp_path / "a_rf.yml").write_text(SIDECAR)
    (tmp_path / "a_rf.raw").write_bytes(clarius(frames))
    (tmp_path / "a_rf.raw.lzo").write_bytes(lzop(clarius(frames)))
    (tmp_path / "a_env.raw.lzo").write_bytes(b"the poorer form, which must not be read")
    with tarfile.open(tmp_path / "a_rf.tar", "w") as archive:
        for name in ("a_env.raw.lzo", "a_rf.raw.lzo", "a_rf.yml"):
            archive.add(tmp_path / name, name)
    scans = read(path := tmp_path / f"a_rf.{form}")
    assert np.array_equal(stack(scans), frames)
    made = scans[0].acquisition
    assert (made.sample_mm, made.frequency_mhz) == (pytest.approx(1540 / 120e3), 20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="truncated"):
        read(path)


def test_clarius_iq_that_is_not_doppler(frames, read, tmp_path):
    pairs = np.stack([frames[0].T, frames[1].T], axis=-1)
    content = struct.pack("<5IQ", 0, 1, 128, 512, 4, 0) + pairs.tobytes()
    (path := tmp_path / "a_iq.raw").write_bytes(content)
    [scan] = read(path)
    assert np.array_equal(scan.samples, frames[0] + 1j * frames[1])
    assert scan.acquisition.sample_mm is None


def test_damaged_lzo_and_a_strangers_sidecar(frames, read, tmp_path):
    packed = bytearray(lzop(clarius(frames)))
    packed[30_000] ^= 1
    (tmp_path / "a_rf.raw.lzo").write_bytes(packed)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / "a_rf.raw.lzo")
    (tmp_path / "b_rf.raw").write_bytes(clarius(frames[:, :256]))
    (tmp_path / "b_rf.yml").write_text(SIDECAR)
    with pytest.raises(ValueError, match="sidecar describes 512 x 128"):
        read(tmp_path / "b_rf.raw")
