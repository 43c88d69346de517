"""What each format version wrote must open whole, in this and every later release."""

import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from dermaflow.clinic import read_session
from dermaflow.clinic.encoding import as_delivered, as_sent
from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.imaging.pictures import decode_picture
from dermaflow.nodes.clinic.keeper import Keeper
from dermaflow.protocols import Frame, Origin
from dermaflow.protocols.exams import EnterHistology
from dermaflow.protocols.session import Session
from dermaflow.protocols.session.layout import FORMAT_VERSION
from dermaflow.protocols.session.summary import Summary
from dermaflow.runtime import Harness

ARCHIVES = [Path(__file__).with_name(f"exam-v{n + 1}.tar.xz") for n in range(FORMAT_VERSION)]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def archive(request, tmp_path):
    with tarfile.open(request.param) as stored:
        stored.extractall(tmp_path / "exams", filter="data")
    return request.param


def test_a_stored_exam_can_be_amended_whatever_the_clock_says(archive, tmp_path):
    store = ExamStore(tmp_path / "exams")
    [name] = store.ids()
    origin = Origin(source="console", seq=0, time_ns=0)
    with Harness(Keeper, folder=store.folder) as keeper:
        keeper.run.shift_ns.value = -keeper.run.own_ns()  # Its clock's battery is flat.
        keeper.feed(
            "commands", EnterHistology(origin=origin, exam=name, by="T", lesion=1, label="SK")
        )
    with Session(store.session_path(name)) as session:
        assert read_records(session) == [store.summary(name)]
    assert store.summary(name).exam.lesions[0].histology.label == "SK"


def test_a_stored_exam_opens_replays_and_reports(archive, tmp_path, dermaflow):
    store = ExamStore(tmp_path / "exams")
    [name] = store.ids()
    path, summary = store.session_path(name), store.record(name)
    [site] = summary.exam.lesions
    assert (site.notes[0].text, site.decision.refer, site.histology.label) == ("A note", True, "NV")
    assert summary.settled
    with Session(path) as session:
        assert read_records(session) == [summary]
        assert read_evidence(session, site.captures[0]).taken.pixels.shape == (180, 240, 3)
        assert f"exam-v{session.parts[0].version}.tar.xz" == archive.name
        for part in session.parts:
            assert Summary.read(part.path) == (part.summary if part.version > 1 else None)
        assert len(list(read_session(path))) == sum(map(session.count, session.streams))
    assert dermaflow("session", "verify", path.parent).returncode == 0
    assert dermaflow("replay", path, "--speed", "max", "--out", "again").returncode == 0
    assert (tmp_path / "again/verdicts.jsonl").exists()
    assert dermaflow("report", path, "--out", "report").returncode == 0


def test_a_frame_comes_back_as_version_1_decoded_it(caplog):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {0xA001: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}  # Adobe RGB.
    Image.new("RGB", (8, 8), (200, 120, 90)).save(file := io.BytesIO(), "JPEG", exif=exif)
    encoded, then = np.frombuffer(file.getvalue(), np.uint8), np.array(Image.open(file))
    now = decode_picture(encoded)
    assert not np.array_equal(then, now)
    for pixels in then, now:
        frame = Frame(origin=Origin(source="", seq=0, time_ns=0), pixels=pixels, encoded=encoded)
        assert np.array_equal(as_sent(as_delivered(frame)).pixels, pixels)
    assert not caplog.text
