"""Arrays, pictures, DICOM and raw binary."""

import h5py
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydantic import ValidationError
from scipy.io import savemat

from dermaflow.imaging.ultrasound.bmode import to_bmode
from dermaflow.imaging.ultrasound.phantom import Skin
from dermaflow.imaging.ultrasound.simulator import Probe, scan
from dermaflow.nodes.ultrasound.reading import ScanSettings, is_scan_file

LAYOUT = {"samples": 1024, "lines": 384}


def stack(scans):
    return np.stack([scan.samples for scan in scans])


def save(path, **arrays):
    if path.suffix == ".npy":
        np.save(path, arrays["rf"])
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.name == "v5.mat":
        savemat(path, arrays)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, array in arrays.items():
                file[name] = np.transpose(array) if path.suffix == ".mat" else array
    return path


def dicom(path, pictures, **region):
    dataset = pydicom.Dataset()
    dataset.Modality, dataset.TransducerFrequency = "US", 22_000
    dataset.SOPClassUID = pydicom.uid.UltrasoundMultiFrameImageStorage
    dataset.set_pixel_data(pictures, "MONOCHROME2", 8)
    area = pydicom.Dataset()
    area.update(
        {"RegionSpatialFormat": 1, "RegionDataType": 1}
        | {"RegionLocationMinX0": 8, "RegionLocationMaxX1": 107}
        | {"RegionLocationMinY0": 20, "RegionLocationMaxY1": 419}
        | {"PhysicalUnitsXDirection": 3, "PhysicalDeltaX": 0.003}
        | {"PhysicalUnitsYDirection": 3, "PhysicalDeltaY": 0.0004}
        | region
    )
    dataset.SequenceOfUltrasoundRegions = [area]
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture(scope="module")
def pictures(frames):
    return np.stack([to_bmode(frame)[0] for frame in frames])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "v5.mat", "v73.mat"])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 1, 0)])
def test_arrays_in_any_order(frames, read, tmp_path, name, order):
    path = save(tmp_path / name, rf=frames.transpose(order), fs=200e6, line_mm=0.033)
    axes = [["frame", "sample", "line"][axis] for axis in order]
    for scans in (read(path), read(path, axes=", ".join(axes))):
        assert np.array_equal(stack(scans), frames)
    made = scans[0].acquisition
    expected = (None, None) if name == "a.npy" else (0.00385, 0.033)
    assert (made.sample_mm, made.line_mm) == pytest.approx(expected)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises((ValueError, OSError), match="truncated"):
        read(path)


def test_the_kind_of_signal_is_recognised(frames, pictures, read, tmp_path):
    kinds = {
        "rf": (frames[0] // 200 + 128).astype(np.uint8),
        "brightness": pictures[0],
        "iq": frames[0] + 1j * frames[1],
    }
    for signal, array in kinds.items():
        [scan] = read(save(tmp_path / "a.npy", rf=array))
        assert (scan.signal, scan.samples.shape) == (signal, (512, 128))


def test_unclear_arrays_are_not_guessed(frames, pictures, read, tmp_path):
    two = save(tmp_path / "two.npz", before=frames[0], after=frames[1])
    assert np.array_equal(read(two, variable="after")[0].samples, frames[1])
    holed = frames[0].astype(float)
    holed[5, 5] = np.nan
    unclear = {
        "before, after": two,
        "set `signal`": save(tmp_path / "smooth.npy", rf=pictures[0].astype(float)),
        "set `axes`": save(tmp_path / "cube.npy", rf=np.zeros((40, 50, 60))),
        "no array": save(tmp_path / "line.npy", rf=np.zeros(900)),
        "not finite": save(tmp_path / "holed.npy", rf=holed),
        "array of numbers": save(tmp_path / "objects.npy", rf=np.array([{}], object)),
    }
    for cause, path in unclear.items():
        with pytest.raises(ValueError, match=cause):
            read(path)


def test_a_sweep_with_more_frames_than_lines_is_not_cut_the_wrong_way(frames, read, tmp_path):
    path = save(tmp_path / "long.npy", rf=frames[:, :256, :64].repeat(100, axis=0))
    with pytest.raises(ValueError, match="set `axes`"):
        read(path)
    assert len(read(path, axes="frame,sample,line")) == 300


def test_a_picture_is_a_scan_only_on_request_and_has_no_spacing(pictures, read, tmp_path):
    Image.fromarray(pictures[0]).save(path := tmp_path / "b.png", dpi=(300, 300))
    assert not is_scan_file(path, ScanSettings())
    assert is_scan_file(path, ScanSettings(signal="brightness"))
    [scan] = read(path)
    assert np.array_equal(scan.samples, pictures[0])
    assert scan.acquisition.sample_mm is None


def test_colour_doppler_is_refused_and_false_colour_is_not(pictures, read, tmp_path):
    flow = np.stack([pictures[0]] * 3, axis=-1)
    Image.fromarray(flow * np.uint8([0, 1, 0])).save(tmp_path / "green.png")
    assert np.array_equal(read(tmp_path / "green.png")[0].samples, pictures[0])
    flow[300:350, 40:80] = 220, 30, 0
    Image.fromarray(flow).save(tmp_path / "flow.png")
    with pytest.raises(ValueError, match="Doppler"):
        read(tmp_path / "flow.png")


def test_dicom_clip_is_cut_to_its_tissue_region(pictures, read, tmp_path):
    path = dicom(tmp_path / "IM0001", pictures)
    assert is_scan_file(path, ScanSettings())
    scans = read(path)
    assert np.array_equal(stack(scans), pictures[:, 20:420, 8:108])
    made = scans[0].acquisition
    assert (made.sample_mm, made.line_mm, made.frequency_mhz) == pytest.approx((0.004, 0.03, 22))


def test_dicom_that_cannot_be_trusted(pictures, read, tmp_path):
    shrunk = dicom(tmp_path / "shrunk.dcm", pictures, RegionLocationMaxX1=600)
    assert read(shrunk)[0].acquisition.sample_mm is None
    with pytest.raises(ValueError, match="Doppler"):
        read(dicom(tmp_path / "flow.dcm", pictures, RegionDataType=2))
    shrunk.write_bytes(shrunk.read_bytes()[:-50_000])
    with pytest.raises(ValueError, match="truncated"):
        read(shrunk)


@pytest.mark.parametrize(("name", "count"), [("palette_color", 1), ("ybr_color", 30)])
def test_real_dicom(read, name, count):
    scans = read(pydicom.examples.get_path(name))
    assert (len(scans), scans[0].samples.dtype, scans[0].samples.max() > 150) == (count, "u1", True)


@pytest.mark.parametrize("order", ["lines", "rows"])
@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_raw_binary(unsigned, read, tmp_path, order, byte_order):
    stored = unsigned.astype(np.dtype("u2").newbyteorder(byte_order))
    parts = [b"tag" + (frame.T if order == "lines" else frame).tobytes() for frame in stored]
    (path := tmp_path / "scan.dub").write_bytes(bytes(101) + b"".join(parts))
    settings = LAYOUT | {"order": order, "byte_order": byte_order, "offset": 32768}
    settings |= {"header_bytes": 101, "frame_header_bytes": 3}
    assert is_scan_file(path, ScanSettings(**settings)) and not is_scan_file(path, ScanSettings())
    scans = read(path, **settings)
    assert np.array_equal(stack(scans), unsigned)
    assert scans[0].acquisition.sample_mm is None


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"header_bytes": 64}, "truncated or the layout is wrong"),
        ({"byte_order": "big"}, "byte_order"),
        ({"dtype": "int16"}, "look like uint16"),
        ({"dtype": "uint8"}, "wrong layout"),
        ({"dtype": "float32", "lines": 192}, "wrong layout"),
        ({"order": "rows"}, "order: lines"),
        ({"samples": 384, "lines": 1024}, "every 102. values"),
        ({"samples": 512, "lines": 768}, "every 102. values"),
        ({"samples": 2048, "lines": 192}, "every 102. values"),
        ({"offset": 2048}, "centre on 32768"),
        ({"samples": None, "lines": None}, "describe the layout"),
    ],
)
def test_a_wrong_layout_is_named(unsigned, read, tmp_path, wrong, cause):
    (path := tmp_path / "scan.bin").write_bytes(unsigned.transpose(0, 2, 1).tobytes())
    with pytest.raises(ValueError, match=cause):
        read(path, **LAYOUT | wrong)


@pytest.mark.parametrize("order", ["lines", "rows"])
@pytest.mark.parametrize("shift", [0, 4, 8])
def test_a_right_layout_passes_whatever_the_frames_show(read, tmp_path, order, shift):
    rng = np.random.default_rng(0)
    scenes = [
        (None, Probe()),
        (None, Probe(membrane_mm=None)),
        (Skin(tilt=0.1), Probe(noise_db=-20)),
    ]
    frames = np.stack([scan(*scene, rng) >> shift for scene in scenes] + [np.zeros((1024, 384))])
    frames = frames.astype(dtype := "uint8" if shift == 8 else "uint16")
    (frames.transpose(0, 2, 1) if order == "lines" else frames).tofile(tmp_path / "scan.bin")
    assert np.array_equal(
        stack(read(tmp_path / "scan.bin", order=order, dtype=dtype, **LAYOUT)), frames
    )


@pytest.mark.parametrize("name", ["phantom_inclusions.rf", "soft_tissue_bone.rf"])
def test_a_right_layout_passes_on_real_rf(data, read, name):
    path = data / "ultrasound/rf/ultrasonix" / name
    as_raw = read(path, samples=2864, lines=256, dtype="int16", header_bytes=76)
    assert np.array_equal(stack(as_raw), stack(read(path)))


@pytest.mark.parametrize(
    "settings",
    [{"samples": 1024}, {"samples": 10**6, "lines": 10**6}, {"axes": "x,y"}, {"sampling_mhz": 2e8}],
)
def test_impossible_settings(settings):
    with pytest.raises(ValidationError):
        ScanSettings(**settings)
