import json
import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from dermaflow.nodes.sinks.console import Console
from dermaflow.protocols import Detection, EnhancedFrame, ExamState, Lesion, Origin, Quality
from dermaflow.protocols.exams import Exam, Patient, Site, StoreState
from dermaflow.runtime import Harness

SENDERS = {
    "save.view": "EnhancedFrame",
    "detector.findings": "Detection",
    "exam.states": "ExamState",
    "keeper.states": "StoreState",
}


class Rig:
    """The console's node with its real server, and a test in place of the rest of the graph."""

    def __init__(self, stack, folder, run=None, **settings):
        self.stack, self.folder, self.seq = stack, folder, 0
        self.harness = Harness(Console, run, **{"port": 0} | settings)
        self.harness.senders = SENDERS
        stack.enter_context(self.harness)
        self.feed = self.harness.feed
        self.address = self.harness.node.address
        parts = urlsplit(self.address)
        self.base, self.token = f"{parts.scheme}://{parts.netloc}", parts.query.split("=")[1]
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = stack.enter_context(
            httpx.Client(base_url=self.base, headers=headers, trust_env=False, timeout=30)
        )
        self.report_store()

    def origin(self, **fields):
        self.seq += 1
        now = {"source": "test", "seq": self.seq, "time_ns": self.harness.run.now_ns()}
        return Origin(**now | fields)

    def frame(self, origin, problem=None):
        pixels = np.full((90, 160, 3), (200, 150, 140), np.uint8)
        return EnhancedFrame(
            origin=origin,
            pixels=pixels,
            enhanced=pixels,
            mode="save",
            rendering="save-0",
            calibrated=False,
            quality=Quality(problem=problem, sharpness=0.9, glare=0),
        )

    def detection(self, origin):
        """Its outline starts at the frame's number, which shows whose it is."""
        lesion = Lesion(box=(0, 0, 90, 80), outline=((origin.seq, 0), (90, 0), (90, 80)))
        return Detection(origin=origin, status="ok", refer=True, detections=(lesion,))

    def show(self, origin):
        self.feed("frames", self.frame(origin))
        self.feed("detections", self.detection(origin))

    def exam(self, lesions=1, **fields):
        sites = tuple(Site(number=n + 1, body_site="Back") for n in range(lesions))
        usual = {
            "id": "20270101-120000-abcdef",
            "operator": "Test Operator",
            "patient": Patient(id="TEST-1", name="Test Patient"),
            "started_ns": 1,
            "lesions": sites,
            "current": lesions or None,
        }
        return Exam(**usual | fields)

    def set_exam(self, exam, **fields):
        self.feed("exam", ExamState(origin=self.origin(), exam=exam, **fields))

    def report_store(self, **fields):
        usual = {"origin": self.origin(), "folder": str(self.folder), "free_bytes": 10**11}
        self.feed("store", StoreState(**usual | fields))

    def socket(self, token=None, **options):
        address = f"{self.base.replace('http', 'ws')}/api/live?token={token or self.token}"
        return self.stack.enter_context(connect(address, proxy=None, max_queue=None, **options))

    def viewer(self):
        return Viewer(self.socket())


class Viewer:
    """Speaks for a page."""

    def __init__(self, socket):
        self.socket = socket
        socket.send(json.dumps({"wishes": {"widths": {"camera": 160}}}))
        self.next("status")

    def next(self, channel, *, acknowledge=True):
        while True:
            packet = self.socket.recv(30)
            header = json.loads(packet[4 : 4 + int.from_bytes(packet[:4])])
            if acknowledge or header["channel"] != channel:
                self.acknowledge(header["channel"])
            if header["channel"] == channel:
                return header

    def acknowledge(self, channel):
        self.socket.send(json.dumps({"shown": channel}))


@pytest.fixture
def make_rig(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: Rig(stack.enter_context(ExitStack()), tmp_path, **settings)


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """The test fails if the page raises, breaks its security policy or reaches for another host."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    page.context.close()
    assert faults == []
