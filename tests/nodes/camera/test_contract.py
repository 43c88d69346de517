"""What every camera source promises."""

import subprocess
import sys

import numpy as np
import pytest

from dermaflow.imaging.pictures import decode_picture
from dermaflow.nodes.camera.folder import FolderCamera
from dermaflow.nodes.camera.opencv import OpenCvCamera
from dermaflow.nodes.camera.simulator import SimulatedCamera
from dermaflow.nodes.camera.watch import WatchedCamera
from dermaflow.protocols import Frame
from dermaflow.runtime import Harness


@pytest.fixture(params=["simulator", "folder", "watch", "mjpeg file", "mp4 file", "stream"])
def camera(request, tmp_path, pictures, video):
    match request.param:
        case "simulator":
            return Harness(SimulatedCamera, width=320, height=240, fps=50)
        case "folder" | "watch":
            for number in range(12):
                (tmp_path / f"{number}.jpg").write_bytes(pictures.jpeg(number))
            if request.param == "watch":
                return Harness(WatchedCamera, path=tmp_path, fps=50, existing=True, settle_s=0.1)
            return Harness(FolderCamera, path=tmp_path, fps=50)
        case "mjpeg file":
            return Harness(OpenCvCamera, source=str(video("a.avi", "MJPG")))
        case "mp4 file":
            return Harness(OpenCvCamera, source=str(video("a.mp4", "mp4v")))
        case "stream":
            return Harness(OpenCvCamera, source=request.getfixturevalue("network_camera").url)


def test_contract(camera):
    with camera:
        frames = camera.acquire(count=10)["frames"]

    assert camera.node.outputs(camera.node.config) == {"frames": Frame}
    assert [frame.origin.seq for frame in frames] == list(range(10))
    times = np.array([frame.origin.time_ns for frame in frames])
    assert (np.diff(times) > 0).all()
    # A watched photo's time is when it appeared, however much later it is read.
    assert (times[-1] - times[0] > 10**8) != isinstance(camera.node, WatchedCamera)
    assert len({frame.pixels.tobytes() for frame in frames}) == 10
    assert camera.facts
    for frame in frames:
        assert frame.pixels.shape == (240, 320, 3)
        red, _, blue = frame.pixels[20:100].mean(axis=(0, 1))
        assert red > blue + 15, "upright, and in RGB order"
        assert frame.origin.simulated == isinstance(camera.node, SimulatedCamera)
        if frame.encoded is not None:
            np.testing.assert_array_equal(decode_picture(frame.encoded), frame.pixels)


def test_checking_a_graph_loads_no_heavy_library():
    modules = ["camera.folder", "camera.opencv", "camera.simulator", "dermoscopy.quality"]
    imports = "".join(f"import dermaflow.nodes.{module}; " for module in modules)
    script = f"{imports}import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cv2", "PIL", "onnxruntime"}.intersection(loaded)
