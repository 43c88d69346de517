import cv2
import pytest

from dermaflow.nodes.camera.folder import FolderCamera
from dermaflow.protocols import Failure
from dermaflow.runtime import Harness, SettingError


def play(path, count=None, **settings):
    with Harness(FolderCamera, path=path, fps=1000, **settings) as harness:
        return harness.acquire(count)["frames"]


def test_an_unreadable_picture_is_reported_and_the_rest_go_on(tmp_path, pictures):
    (tmp_path / "1.jpg").write_bytes(pictures.jpeg(1))
    (tmp_path / "2.jpg").write_bytes(pictures.jpeg(2)[:900])
    cv2.imwrite(str(tmp_path / "10.BMP"), pictures.make(10))
    (tmp_path / "labels.csv").touch()

    first, failure, last = play(tmp_path)

    assert first.encoded.tobytes() == pictures.jpeg(1)
    assert isinstance(failure, Failure)
    assert "truncated" in failure.reason
    assert (failure.origin.seq, failure.origin.file) == (1, str(tmp_path / "2.jpg"))
    assert (pictures.number(last), last.encoded) == (10, None)


def test_looping(tmp_path, pictures):
    for number in (1, 2):
        (tmp_path / f"{number}.jpg").write_bytes(pictures.jpeg(number))
    assert list(map(pictures.number, play(tmp_path, 5, loop=True))) == [1, 2, 1, 2, 1]


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such file"), (".", "no pictures")])
def test_check_refuses_a_folder_with_nothing_to_play(tmp_path, name, cause):
    with pytest.raises(SettingError, match=cause):
        FolderCamera.check(FolderCamera.Config(path=tmp_path / name), {})
