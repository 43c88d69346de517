"""The C-STORE sink, against dcmtk's storescp."""

import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager

import pydicom
import pytest

from dermaflow.nodes.sinks import dicom
from dermaflow.protocols import Origin
from dermaflow.protocols.exams import (
    CorrectPatient,
    DeleteExam,
    EnterHistology,
    Patient,
    StoreState,
)
from dermaflow.runtime import Harness


@pytest.fixture
def archive(tmp_path, server):
    """Starts it, and returns what lists its objects. One sent twice would be there twice."""

    def start(*options):
        folder = tmp_path / "archive"
        folder.mkdir(exist_ok=True)
        server("storescp", "--unique-filenames", *options, "-od", folder)
        return lambda: [pydicom.dcmread(path) for path in sorted(folder.iterdir())]

    return start


@pytest.fixture
def sink(tmp_path, port, caplog):
    """One run of the node. It yields what tells it of a change, as the keeper would."""
    caplog.set_level("INFO", "dermaflow")

    @contextmanager
    def run():
        with Harness(dicom.DicomSender, host="127.0.0.1", port=port, retry_s=0.05) as harness:

            def changed(exam=None):
                origin = Origin(source="keeper", seq=0, time_ns=0)
                folder, name = str(tmp_path / "exams"), exam and exam.id
                harness.feed(
                    "states", StoreState(origin=origin, folder=folder, free_bytes=1, changed=name)
                )

            changed()
            yield changed

    yield run
    for thread in threading.enumerate():
        if thread.name == "courier":
            thread.join()


@pytest.fixture
def logged(caplog):
    def wait(text, times=1):
        deadline = time.monotonic() + 60
        while caplog.text.count(text) < times:
            assert time.monotonic() < deadline, caplog.text
            time.sleep(0.02)

    return wait


def test_an_exam_is_sent_once_it_is_settled_and_only_once(visit, archive, sink, logged, caplog):
    held = archive()
    exam = visit().lesion("Nose").picture(0.9).scan()
    with sink() as changed:
        changed(exam)
    assert held() == []
    assert f"never ended or fully scored (see `dermaflow report --dicom`): {exam.id}" in caplog.text
    with sink() as changed:
        changed(exam.end())
        logged("sent exam")
        changed(exam)
    with sink():
        pass
    assert Counter(each.Modality for each in held()) == {"DMS": 1, "US": 1, "SEG": 2, "SR": 1}
    assert "TEST-0001" not in caplog.text
    assert "Test Patient" not in caplog.text


def test_the_queue_outlives_a_run_and_waits_for_the_archive(
    two_lesions, visit, archive, sink, logged
):
    visit().lesion("From before the sink was set up").picture(0.5).end()
    deleted = visit().lesion("Nose").picture(0.5).end()
    with sink() as changed:
        changed(two_lesions)
        changed(deleted)
        logged("does not answer")
    logged("tried again at the next run")
    deleted.amend(DeleteExam)
    with sink() as changed:
        changed(deleted)
        logged("does not answer", times=2)
        held = archive()
        logged("sent exam")
    assert len(held()) == 8
    assert [path.name for path in deleted.path.parent.iterdir()] == ["deleted.json"]


def test_a_transfer_that_is_cut_off_is_made_good(two_lesions, server, archive, sink, logged):
    broken = server("storescp", "--abort-during", "--ignore")
    with sink() as changed:
        changed(two_lesions)
        logged("stopped answering")
        broken.kill()
        broken.wait()
        held = archive()
        logged("sent exam")
    assert len({each.SOPInstanceUID for each in held()}) == len(held()) == 8


def test_an_archive_that_cannot_store_is_not_taken_to_have(
    two_lesions, server, sink, logged, tmp_path
):
    (folder := tmp_path / "archive").mkdir()
    server("storescp", "-od", folder)
    folder.rmdir()
    with sink() as changed:
        changed(two_lesions)
        logged("with status 0xa700")
        folder.mkdir()
        logged("sent exam")
    assert len(list(folder.iterdir())) == 8


def test_histology_adds_a_report_and_sends_no_image_again(visit, archive, sink, logged):
    held, exam = archive(), visit().lesion("Nose").picture(0.9).end()
    with sink() as changed:
        changed(exam)
        logged("sent exam")
        changed(exam.amend(EnterHistology, lesion=1, label="BCC"))
        logged("sent exam", times=2)
    assert Counter(each.Modality for each in held()) == {"DMS": 1, "SEG": 1, "SR": 2}
    assert len({each.StudyInstanceUID for each in held()}) == 1


def test_a_corrected_patient_gets_a_new_study_and_the_old_one_is_rejected(
    visit, archive, sink, logged, program
):
    held, exam = archive(), visit().lesion("Nose").picture(0.9).end()
    with sink() as changed:
        changed(exam)
        logged("sent exam")
    wrong = held()
    exam.amend(CorrectPatient, patient=Patient(id="TEST-0002"))  # While the sink is not running.
    with sink():
        logged("sent exam", times=2)
    [note] = [each for each in held() if each.Modality == "KO"]
    right = [each for each in held() if each.PatientID == "TEST-0002"]
    assert len(right) == 3
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        assert not {each[keyword].value for each in right} & {each[keyword].value for each in wrong}
    assert (note.PatientID, note.StudyInstanceUID) == ("TEST-0001", wrong[0].StudyInstanceUID)
    assert note.ConceptNameCodeSequence[0].CodeValue == "113037"
    rejected = {each.value for each in note.iterall() if each.keyword == "ReferencedSOPInstanceUID"}
    assert rejected == {each.SOPInstanceUID for each in wrong}
    assert "Error" not in program("dciodvfy", note.filename)
    logged("took a rejection note")


def test_one_bad_exam_holds_up_no_other(two_lesions, visit, archive, sink, logged):
    held, bad = archive(), visit(Patient(id="1" * 65)).lesion("Nose").picture(0.9).end()
    with sink() as changed:
        changed(bad)
        changed(two_lesions)
        logged(f"exam {bad.id} stays queued")
        logged(f"sent exam {two_lesions.id}")
    assert len(held()) == 8


def test_a_silent_archive_holds_up_neither_the_node_nor_the_end_of_the_run(
    two_lesions, port, sink, caplog, monkeypatch
):
    monkeypatch.setattr(dicom, "GRACE_S", 0.1)
    with socket.create_server(("127.0.0.1", port)) as silent, sink() as changed:
        changed(two_lesions)
        connection, _ = silent.accept()
        changed(two_lesions)
    with connection:
        assert f"tried again at the next run: {two_lesions.id}" in caplog.text
