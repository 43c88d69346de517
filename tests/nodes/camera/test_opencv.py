"""Video files, and a real network stream on loopback."""

import time

import pytest

from dermaflow.nodes.camera.opencv import OpenCvCamera
from dermaflow.protocols import Failure, Frame
from dermaflow.runtime import Harness, SettingError


def capture(source, count, seconds=30, **settings):
    with Harness(OpenCvCamera, source=str(source), **settings) as harness:
        return harness.acquire(count, seconds)["frames"]


def failures(messages):
    return [message.reason for message in messages if isinstance(message, Failure)]


def test_a_video_ends_the_stream_unless_it_loops(video, pictures):
    path = video("a.avi", "MJPG", frames=3)
    assert list(map(pictures.number, capture(path, None))) == [0, 1, 2]
    assert list(map(pictures.number, capture(path, 5, loop=True))) == [0, 1, 2, 0, 1]


def test_a_bad_video_is_reported_once(tmp_path):
    config = OpenCvCamera.Config(source=str(tmp_path / "a.mp4"))
    with pytest.raises(SettingError, match="no file"):
        OpenCvCamera.check(config, {})
    (tmp_path / "a.mp4").write_text("no video")
    [failure] = capture(config.source, None, loop=True)
    assert "not a video" in failure.reason


def test_a_stream_keeps_its_jpegs_through_a_change_of_size(network_camera, pictures):
    def script(number):
        return pictures.jpeg(number, (320, 240) if number % 4 else (640, 480))

    network_camera.script = script
    frames = capture(network_camera.url, 20)
    assert {frame.pixels.shape[1] for frame in frames} == {320, 640}
    assert all(frame.encoded.tobytes() == script(pictures.number(frame)) for frame in frames)


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted(network_camera, pictures):
    lags = []

    class Slow(Harness):
        def send(self, port, frame):
            lags.append(network_camera.newest - pictures.number(frame))
            time.sleep(0.3)
            super().send(port, frame)

    with Slow(OpenCvCamera, source=network_camera.url) as harness:
        harness.acquire(count=6)
    assert min(lags[-3:]) <= 3, "a queue would be 40 frames behind by now"
    assert harness.facts["frames_skipped"] > 10


@pytest.mark.parametrize("fault", ["hangs up", "goes quiet"])
def test_a_lost_camera_is_reported_and_reconnected(network_camera, pictures, fault):
    def script(number):
        if number != 30:
            return pictures.jpeg(number)
        time.sleep(2 if fault == "goes quiet" else 0)
        return None

    network_camera.script = script
    messages = capture(network_camera.url, 45, stall_s=0.5)
    assert len(failures(messages)) == 1
    assert pictures.number(messages[-1]) > 30
    assert network_camera.connections == 2


def test_a_frozen_frame_is_not_passed_off_as_live(network_camera, pictures):
    def script(number):
        return pictures.jpeg(0 if network_camera.connections < 3 else number)

    network_camera.script = script
    messages = capture(network_camera.url, 25, frozen_s=0.2)
    [reason] = failures(messages)
    assert "frozen" in reason
    outage = [type(message) for message in messages].index(Failure)
    assert all(pictures.number(frame) > 0 for frame in messages[outage + 1 :])


def test_half_a_frame_is_reported_and_the_stream_goes_on(network_camera, pictures):
    network_camera.script = lambda number: pictures.jpeg(number)[: 900 if number % 3 == 2 else None]
    messages = capture(network_camera.url, 20)
    assert "bad frame" in failures(messages)[0]
    assert sum(isinstance(message, Frame) for message in messages) > 5
    assert network_camera.connections == 1


@pytest.mark.parametrize("password", ["hunter2", "hunter3"])
def test_the_password_appears_nowhere(network_camera, password, capfd, caplog):
    url = network_camera.url.replace("hunter2", password)
    with Harness(OpenCvCamera, source=url) as harness:
        [message] = harness.acquire(count=1)["frames"]
    if password != "hunter2":
        assert "check the address, password" in message.reason
    config = harness.node.config
    everything = (
        config,
        config.model_dump(),
        harness.facts,
        message,
        caplog.text,
        capfd.readouterr(),
    )
    assert "hunter" not in repr(everything)
