"""What each format version wrote must open whole, in this and every later release."""

import tarfile
from pathlib import Path

import pytest

from dermaflow.clinic import read_session
from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.protocols.session import Session


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("exam-v*.tar.xz")), ids=lambda path: path.name
)
def test_a_stored_exam_opens_replays_and_reports(archive, tmp_path, dermaflow):
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path / "exams", filter="data")
    store = ExamStore(tmp_path / "exams")
    [name] = store.ids()
    path, summary = store.session_path(name), store.record(name)
    [site] = summary.exam.lesions
    assert (site.notes[0].text, site.decision.refer, site.histology.label) == ("A note", True, "NV")
    assert summary.settled
    with Session(path) as session:
        assert read_records(session) == [summary]
        assert read_evidence(session, site.captures[0]).taken.pixels.shape == (180, 240, 3)
        assert len(list(read_session(path))) == sum(map(session.count, session.streams))
    assert dermaflow("session", "verify", path).returncode == 0
    assert dermaflow("replay", path, "--speed", "max", "--out", "again").returncode == 0
    assert (tmp_path / "again/verdicts.jsonl").exists()
    assert dermaflow("report", path, "--out", "report").returncode == 0
