import io
import struct
import zlib

import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from dermaflow.imaging.pictures import decode_picture, load_picture

COLOURS = np.array(
    [[[200, 60, 50], [60, 170, 80], [50, 70, 190]], [[220, 170, 150], [90, 60, 40], [128] * 3]],
    np.uint8,
)
RGB = COLOURS.repeat(32, axis=0).repeat(32, axis=1)


def saved(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def assert_shows(pixels, colours, within=0):
    assert pixels.dtype == np.uint8
    assert pixels.shape == (32 * len(colours), 32 * len(colours[0]), 3)
    np.testing.assert_allclose(pixels[16::32, 16::32].astype(int), colours, atol=within)


@pytest.mark.parametrize(
    ("kind", "within"), [("PNG", 0), ("BMP", 0), ("TIFF", 0), ("JPEG", 3), ("WEBP", 4), ("AVIF", 4)]
)
def test_every_format_gives_rgb(kind, within):
    assert_shows(decode_picture(saved(Image.fromarray(RGB), kind)), COLOURS, within)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "as_stored"),
    [
        (2, RGB[:, ::-1]),
        (3, RGB[::-1, ::-1]),
        (4, RGB[::-1]),
        (5, RGB.swapaxes(0, 1)),
        (6, np.rot90(RGB)),
        (7, RGB[::-1, ::-1].swapaxes(0, 1)),
        (8, np.rot90(RGB, -1)),
    ],
)
def test_exif_orientation_is_undone(kind, orientation, as_stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_shows(decode_picture(saved(Image.fromarray(as_stored), kind, exif=exif)), COLOURS, 3)


def display_p3_profile():
    """The sRGB profile with P3's primaries, adapted to D50, written over its own."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.51512, 0.24120, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.15710, 0.06657, 0.78407),
    }
    for tag, xyz in primaries.items():
        [offset] = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_display_p3_is_converted(mode):
    import colour

    p3 = colour.RGB_to_RGB(
        RGB / 255, "sRGB", "Display P3", apply_cctf_decoding=True, apply_cctf_encoding=True
    )
    picture = Image.fromarray((255 * p3).round().astype(np.uint8)).convert(mode)
    assert np.abs(np.asarray(picture)[..., :3].astype(int) - RGB).max() > 10
    assert_shows(decode_picture(saved(picture, icc_profile=display_p3_profile())), COLOURS, 2)


@pytest.mark.parametrize(
    "profile", [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"damaged"]
)
def test_a_profile_with_nothing_to_say_changes_nothing(profile):
    assert_shows(decode_picture(saved(Image.fromarray(RGB), icc_profile=profile)), COLOURS)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk(kind):
    assert_shows(decode_picture(saved(Image.fromarray(RGB).convert("CMYK"), kind)), COLOURS, 3)


def test_palette():
    assert_shows(decode_picture(saved(Image.fromarray(RGB).quantize(6))), COLOURS)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bits_are_scaled_not_clipped(suffix):
    deep = RGB.astype(np.uint16) * 257
    assert_shows(decode_picture(cv2.imencode(suffix, deep[..., ::-1])[1]), COLOURS)
    assert_shows(decode_picture(cv2.imencode(suffix, deep[..., 0])[1]), COLOURS[..., [0, 0, 0]])


def test_grey():
    assert_shows(decode_picture(saved(Image.fromarray(RGB[..., 1]))), COLOURS[..., [1, 1, 1]])


def test_what_is_transparent_is_black():
    opacity = np.repeat([[255] * 96, [0] * 96], 32, axis=0).astype(np.uint8)
    pixels = decode_picture(saved(Image.fromarray(np.dstack([RGB, opacity]))))
    assert_shows(pixels, [COLOURS[0], 0 * COLOURS[1]])


def test_heic_from_a_phone_held_upright(request):
    # RGB, stored on its side with a rotation to undo, as libheif's encoder writes it.
    assert_shows(load_picture(request.path.with_name("rotated.heic")), COLOURS, 4)


def dicom(values, interpretation, bits):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.DermoscopicPhotographyImageStorage
    dataset.set_pixel_data(values, interpretation, bits)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def test_dicom():
    assert_shows(decode_picture(dicom(RGB, "RGB", 8)), COLOURS)
    inverted = 4095 - RGB[..., 0].astype(np.uint16) * 16
    assert_shows(decode_picture(dicom(inverted, "MONOCHROME1", 12)), COLOURS[..., [0, 0, 0]], 1)
    with pytest.raises(ValueError, match="2 frames"):
        decode_picture(dicom(np.stack([RGB, RGB]), "RGB", 8))


def test_the_suffix_and_script_of_a_name_do_not_matter(tmp_path):
    path = tmp_path / "lésion 痣.JPG"
    path.write_bytes(saved(Image.fromarray(RGB), "PNG"))
    assert_shows(load_picture(path), COLOURS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a picture"),
        (saved(Image.fromarray(RGB), "JPEG", quality=100)[:-100], "truncated"),
        (saved(Image.fromarray(RGB), "PNG")[:-100], "truncated"),
    ],
    ids=["empty", "text", "jpeg", "png"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.jpg: .*{cause}"):
        load_picture(tmp_path / "bad.jpg")


def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(saved(Image.fromarray(RGB)))
    struct.pack_into(">2I", png, 16, 50_000, 50_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    with pytest.raises(ValueError, match="limit of 120 megapixels"):
        decode_picture(png)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_changed_byte_gives_a_picture_or_a_value_error(kind, where, value):
    content = bytearray(saved(Image.fromarray(RGB), kind))
    content[int(where * len(content))] = value
    try:
        pixels = decode_picture(content)
    except ValueError as error:
        assert str(error)
    else:
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
