import struct
from itertools import count
from pathlib import Path

import pytest

from dermaflow.nodes.camera.reading import is_frame_file, read_frames
from dermaflow.protocols import Origin


def read(path):
    numbers = count()
    return read_frames(path, lambda: Origin(source="file", seq=next(numbers), time_ns=0))


def test_pictures_and_videos_are_known_by_suffix():
    names = ["a.JPG", "a.heic", "a.MOV", "a.rf", "a.h5"]
    assert [is_frame_file(Path(name)) for name in names] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("é 1.AVI", "MJPG"), ("a.mp4", "mp4v"), ("a.mkv", "FFV1"), ("a.mov", "jpeg")],
)
def test_every_frame_of_a_video_comes_once_and_mjpeg_stays_mjpeg(video, pictures, name, codec):
    frames = list(read(video(name, codec)))
    assert [pictures.number(frame) for frame in frames] == list(range(12))
    assert [frame.origin.seq for frame in frames] == list(range(12))
    assert (frames[0].encoded is not None) == (codec in ("MJPG", "jpeg"))


def test_a_phone_video_is_turned_upright(video):
    path = video("phone.mp4", "mp4v")
    content = bytearray(path.read_bytes())
    quarter_turn_clockwise = 0, 1 << 16, 0, -1 << 16, 0
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *quarter_turn_clockwise)
    path.write_bytes(content)
    pixels = next(read(path)).pixels
    assert pixels.shape == (320, 240, 3)
    assert pixels[160, 180].argmax() == 0, "the red top is now on the right"


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "FFV1"), ("a.mp4", "mp4v")]
)
def test_a_truncated_video_says_so(video, name, codec, capfd):
    path = video(name, codec, frames=60)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="truncated"):
        list(read(path))
    assert not capfd.readouterr().err
