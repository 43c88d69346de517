"""Exams made as the nodes make them, on simulated devices, and real DICOM servers on loopback."""

import shutil
import socket
import subprocess
import time
from datetime import date
from functools import cache

import numpy as np
import pytest

from dermaflow.clinic import exams
from dermaflow.clinic.filing import ExamFile
from dermaflow.clinic.store import ExamStore
from dermaflow.clinic.verdict import conclude
from dermaflow.imaging.save import Enhancer
from dermaflow.nodes.camera.simulator import SimulatedCamera
from dermaflow.nodes.ultrasound.bmode import BModeConverter
from dermaflow.nodes.ultrasound.simulator import Simulator
from dermaflow.nodes.ultrasound.sonogram import SonogramReader
from dermaflow.protocols import Detection, Lesion, Origin
from dermaflow.protocols import exams as said
from dermaflow.protocols.messages import Event, Subject
from dermaflow.runtime import Harness

STREAMS = {
    "exam.states": "ExamState",
    "camera.frames": "Frame",
    "exam.frames": "Frame",
    "exam.scans": "Scan",
    "detector.findings": "Detection",
    "sonogram.findings": "Sonogram",
    "diagnosis.verdicts": "Verdict",
    "amended.states": "ExamState",
}
PATIENT = said.Patient(id="TEST-0001", name="Test Patient", birth_date=date(1970, 1, 31), sex="F")


@cache
def simulated_frame():
    with Harness(SimulatedCamera, width=640, height=400) as camera:
        frame = camera.acquire(1)["frames"][0]
    return frame.model_copy(update={"mm_per_pixel": 0.02})


@cache
def simulated_scan():
    with Harness(Simulator) as probe, Harness(BModeConverter) as bmode:
        bmode.feed("scans", scan := probe.acquire(1)["scans"][0])
    with Harness(SonogramReader) as reader:
        reader.feed("images", bmode.sent["images"][0])
    return scan, reader.sent["findings"][0]


def detection(origin, malignancy):
    """A finding with known figures: a circle 200 pixels, and so 4 mm, across."""
    if malignancy is None:
        return Detection(origin=origin, status="rejected", reason="out of focus")
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    outline = np.column_stack([320 + 100 * np.cos(angles), 200 + 100 * np.sin(angles)]).round()
    shares = {"MEL": 0.7, "BCC": 0.2, "AK": 0.06, "SCC": 0.04}
    benign = {"NV": 0.8, "SK": 0.15, "DF": 0.04, "VASC": 0.01}
    scores = {
        "box": (220, 100, 421, 301),
        "malignancy": malignancy,
        "probabilities": {name: share * malignancy for name, share in shares.items()}
        | {name: share * (1 - malignancy) for name, share in benign.items()},
    }
    return Detection(
        origin=origin,
        status="ok",
        refer=malignancy > 0.3,
        model="test-model",
        detections=(Lesion(outline=outline.astype(int).tolist(), **scores),),
        heat_map=(255 * np.outer(np.hanning(7), np.hanning(7))).astype(np.uint8),
        **scores,
    )


class Visit:
    """One exam, taken step by step through the real exam logic into a real session."""

    def __init__(self, store, patient=PATIENT, operator="Test Operator", simulated=True):
        self.store, self.simulated, self.findings, self.frames = store, simulated, {}, {}
        start = said.StartExam(origin=self.now(), operator=operator, patient=patient)
        self.exam = exams.start(None, start, start.origin.time_ns)
        self.id, self.path = self.exam.id, store.session_path(self.exam.id)
        facts = {"rendering": Enhancer.default().rendering}
        news = [Event(time_ns=0, node="save", kind="facts", facts=facts)]
        self.file = ExamFile(store, self.id, STREAMS, {}, lambda: news)
        self._publish()

    def now(self, **fields):
        return Origin(source="test", seq=0, time_ns=time.time_ns(), **fields)

    def do(self, command, **fields):
        if issubclass(command, said.OnLesion):
            fields["lesion"] = self.exam.current
        command = command(origin=self.now(), exam=self.id, **fields)
        self.exam = exams.apply(self.exam, command, command.origin.time_ns)
        return self._publish()

    def lesion(self, body_site):
        return self.do(said.AddLesion, body_site=body_site)

    def note(self, text):
        return self.do(said.AddNote, text=text)

    def decide(self, **fields):
        seen = [capture.number for capture in self.exam.lesions[self.exam.current - 1].kept]
        return self.do(said.Decide, seen=seen, **fields)

    def picture(self, malignancy, replaces=None, scored=True, concluded=True):
        frame = simulated_frame()
        origin = self._capture("dermoscopy", replaces, frame.mm_per_pixel)
        pixels = frame.pixels.copy()
        pixels[0, 0] = np.random.default_rng(origin.time_ns).integers(0, 256, 3)  # No two alike.
        self.frames[origin.subject.capture] = pixels
        self.file.keep("exam.frames", frame.model_copy(update={"origin": origin, "pixels": pixels}))
        if scored:
            self._score("detector.findings", detection(origin, malignancy), concluded)
        return self

    def scan(self, sweep=None):
        update = {"origin": self._capture("ultrasound", None, None, sweep)}
        scan, found = simulated_scan()
        self.file.keep("exam.scans", scan.model_copy(update=update))
        return self._score("sonogram.findings", found.model_copy(update=update))

    def record(self, times_s):
        """Frames of the continuous recording, at these times from now."""
        start = self.now(simulated=self.simulated)
        for seconds in times_s:
            origin = start.model_copy(update={"time_ns": start.time_ns + round(seconds * 1e9)})
            self.file.keep("camera.frames", simulated_frame().model_copy(update={"origin": origin}))
        return self

    def end(self):
        self.do(said.EndExam)
        self.file.note_events()
        self.file.close()
        return self

    def amend(self, amendment, **fields):
        amendment = amendment(origin=self.now(), exam=self.id, by="Test Amender", **fields)
        self.file.amend(amendment, "amended.states", amendment.origin)
        return self

    def _capture(self, of, replaces, mm_per_pixel, sweep=None):
        origin = self.now(simulated=self.simulated)
        take = said.TakeCapture(
            origin=origin,
            exam=self.id,
            lesion=self.exam.current,
            of=of,
            replaces=replaces,
            sweep=sweep,
        )
        self.exam, origin = exams.add_capture(self.exam, take, origin, mm_per_pixel)
        self._publish()
        return origin

    def _score(self, stream, finding, concluded=True):
        self.file.keep(stream, finding)
        self.findings[finding.origin.subject.capture] = finding
        site = self.exam.lesions[self.exam.current - 1]
        origin = self.now(subject=Subject(exam=self.id, lesion=site.number))
        if concluded:
            self.file.keep("diagnosis.verdicts", conclude(origin, site.kept, self.findings))
        return self

    def _publish(self):
        self.file.keep("exam.states", said.ExamState(origin=self.now(), exam=self.exam))
        return self


@pytest.fixture
def visit(tmp_path):
    """Starts an exam in this test's exams folder."""
    store, visits = ExamStore(tmp_path / "exams"), []
    store.folder.mkdir()

    def start(*arguments, **options):
        visits.append(Visit(store, *arguments, **options))
        return visits[-1]

    yield start
    for each in visits:
        each.file.close()


@pytest.fixture
def two_lesions(visit):
    """Capture 1 is retaken and 3 is unfit. The operator overrules the finding on lesion 2."""
    exam = visit().lesion("Left forearm").picture(0.1).picture(0.9, replaces=1).picture(None).scan()
    exam.note("Has grown since spring.").decide(refer=True, overrules=False)
    exam.lesion("Upper back").picture(0.05).decide(refer=True, overrules=True, reason="It bleeds.")
    return exam.end().amend(said.EnterHistology, lesion=1, label="MEL", text="Breslow 0.8 mm")


@pytest.fixture
def program():
    """Runs a program from dcmtk, dicom3tools or poppler-utils, or skips the test without it."""

    def run(name, *arguments):
        done = subprocess.run(
            [_installed(name), *map(str, arguments)], capture_output=True, check=False
        )
        return (done.stdout + done.stderr).decode(errors="replace")

    return run


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@pytest.fixture
def server(port):
    """Starts one of dcmtk's servers on `port`."""
    started = []

    def start(name, *arguments):
        command = [_installed(name), *map(str, arguments), str(port)]
        started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        while started[-1].poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return started[-1]
            time.sleep(0.02)
        pytest.fail(f"{name} did not start")

    yield start
    for process in started:
        process.kill()
        process.wait()


def _installed(name):
    # pynetdicom puts programs of the same names beside Python, which are no second opinion.
    return shutil.which(name, path="/usr/bin:/usr/local/bin:/opt/homebrew/bin") or pytest.skip(
        f"{name} is not installed"
    )
