import socket
from datetime import date, timedelta

import pytest
from pydicom import Dataset
from pynetdicom.acse import ACSE

from dermaflow.clinic.dicom.text import person_name
from dermaflow.clinic.peer import Peer
from dermaflow.clinic.worklist import query_worklist
from dermaflow.protocols.exams import Patient


@pytest.fixture
def peer(tmp_path, server, port):
    (tmp_path / "SKIN").mkdir()
    (tmp_path / "SKIN/lockfile").touch()
    server("wlmscpfs", "--single-process", "--keep-char-set", "-dfr", "-dfp", tmp_path)
    return Peer(host="127.0.0.1", port=port, called_ae="SKIN")


@pytest.fixture
def schedule(tmp_path):
    def add(number, name, charset="ISO_IR 192", time="0900", days_ahead=0, **attributes):
        step = Dataset()
        step.Modality, step.ScheduledProcedureStepStartTime = "DMS", time
        step.ScheduledProcedureStepStartDate = date.today() + timedelta(days_ahead)
        entry = Dataset()
        entry.SpecificCharacterSet = charset
        entry.PatientID, entry.PatientName = number and f"TEST-{number}", name
        entry.ScheduledProcedureStepSequence = [step]
        entry.update(attributes)
        entry.save_as(tmp_path / f"SKIN/{number}x.wl", implicit_vr=False, little_endian=True)

    return add


def test_todays_patients_come_in_order_of_time(peer, schedule):
    order = {"AccessionNumber": "A1", "StudyInstanceUID": "2.25.1"}
    schedule(1, "Test^Late", time="1500", PatientBirthDate="19700131", PatientSex="F", **order)
    schedule(2, "Test^Early", time="0800", PatientSex="U")
    schedule(3, "Test^Tomorrow", days_ahead=1)
    schedule("", "Test^Nameless")
    assert query_worklist(peer) == [
        Patient(id="TEST-2", name="Test, Early"),
        Patient(
            id="TEST-1",
            name="Test, Late",
            birth_date=date(1970, 1, 31),
            sex="F",
            accession="A1",
            study_uid="2.25.1",
        ),
    ]
    assert query_worklist(peer, modality="CT") == []


@pytest.mark.parametrize(
    ("name", "charset"),
    [
        ("Tëst^Zoë^^Dr", "ISO_IR 100"),
        ("Тестовая^Пациентка", "ISO_IR 144"),
        ("مريض^تجريبي", "ISO_IR 127"),
        ("Test^Patient=試験^患者", ["", "ISO 2022 IR 87"]),
        ("Test^Patient==テスト^カンジャ", "ISO_IR 192"),
    ],
)
def test_a_name_goes_back_to_dicom_as_it_came(peer, schedule, name, charset):
    schedule(1, name, charset)
    [patient] = query_worklist(peer)
    assert person_name(patient.name) == name


def test_a_wrong_title_is_named(peer):
    with pytest.raises(ConnectionError, match="called ae title not recognised"):
        query_worklist(peer.model_copy(update={"called_ae": "OTHER"}))


def test_a_wrong_title_is_named_on_a_busy_station(peer, monkeypatch):
    """The refusal arrives, and the connection closes, before the asking thread runs again."""
    send_request = ACSE.send_request

    def send_and_stall(acse):
        send_request(acse)
        acse.dul.join()

    monkeypatch.setattr(ACSE, "send_request", send_and_stall)
    with pytest.raises(ConnectionError, match="called ae title not recognised"):
        query_worklist(peer.model_copy(update={"called_ae": "OTHER"}))


def test_a_server_with_no_worklist_is_named(server, port, tmp_path):
    server("storescp", "-od", tmp_path)
    with pytest.raises(ConnectionError, match="does not offer this service"):
        query_worklist(Peer(host="127.0.0.1", port=port))


def test_a_silent_server_is_given_up_on(port):
    with socket.create_server(("127.0.0.1", port)), pytest.raises(OSError, match="not answer"):
        query_worklist(Peer(host="127.0.0.1", port=port), timeout_s=0.2)
