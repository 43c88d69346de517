import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import cv2
import numpy as np
import pytest

# It silences FFmpeg, which heeds that only before its first use: here, the writing of a video.
import dermaflow.imaging.video  # noqa: F401


def picture(number, size=(320, 240)):
    """RGB: red above blue, with `number` in the first rows as a bar code of 16 stripes."""
    rgb = np.zeros((size[1], size[0], 3), np.uint8)
    rgb[: size[1] // 2], rgb[size[1] // 2 :] = (200, 40, 30), (30, 40, 200)
    rgb[:16] = np.repeat(number >> np.arange(16) & 1, size[0] // 16)[:, None] * 255
    return rgb


def jpeg(number, size=(320, 240)):
    return cv2.imencode(".jpg", picture(number, size)[..., ::-1])[1].tobytes()


class Pictures:
    make = staticmethod(picture)
    jpeg = staticmethod(jpeg)

    @staticmethod
    def number(frame):
        stripe = frame.pixels.shape[1] // 16
        return int((frame.pixels[8, stripe // 2 :: stripe, 1] > 128) @ (1 << np.arange(16)))


@pytest.fixture
def pictures():
    """Makes numbered pictures, and reads the number in a frame."""
    return Pictures


@pytest.fixture
def video(tmp_path):
    def write(name, codec, frames=12, fps=50):
        writer = cv2.VideoWriter(
            str(tmp_path / name), cv2.VideoWriter.fourcc(*codec), fps, (320, 240)
        )
        for number in range(frames):
            writer.write(picture(number)[..., ::-1])
        writer.release()
        return tmp_path / name

    return write


class NetworkCamera(ThreadingHTTPServer):
    """Motion JPEG over HTTP, behind a password. `script(n)` gives frame n; None hangs up."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Stream)
        self.url = f"http://admin:hunter2@127.0.0.1:{self.server_port}/video"
        self.script = jpeg
        self.numbers = count()
        self.newest = None
        self.connections = 0


class Stream(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'admin:hunter2').decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        camera.connections += 1
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            while frame := camera.script(number := next(camera.numbers)):
                head = (
                    f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
                )
                self.wfile.write(head.encode() + frame + b"\r\n")
                camera.newest = number
                time.sleep(0.02)

    def log_message(self, *_):
        pass


@pytest.fixture
def network_camera():
    with NetworkCamera() as camera:
        threading.Thread(target=camera.serve_forever, args=(0.02,), daemon=True).start()
        yield camera
        camera.shutdown()
