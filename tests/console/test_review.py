import json

import cv2
import numpy as np
import pytest

from dermaflow.clinic.filing import ExamFile
from dermaflow.clinic.records import ExamRecord
from dermaflow.clinic.store import ExamStore
from dermaflow.console.packets import picture_packet
from dermaflow.imaging.save import Enhancer
from dermaflow.nodes.ultrasound.bmode import BModeConverter
from dermaflow.nodes.ultrasound.simulator import Simulator
from dermaflow.protocols import ExamState, Frame
from dermaflow.protocols.exams import Capture, Patient, Site
from dermaflow.protocols.messages import Subject
from dermaflow.runtime import Harness

STREAMS = {
    "exam.states": "ExamState",
    "exam.frames": "Frame",
    "camera.frames": "Frame",
    "detector.findings": "Detection",
}
SKIN, MOLE = (210, 160, 140), (90, 50, 40)


def summarise(rig, number, patient, *sites):
    """An exam that is only listed needs no more than its summary."""
    lesions = tuple(Site(number=n, body_site=site) for n, site in enumerate(sites, 1))
    name = f"20270101-{number:06}-abcdef"
    exam = rig.exam(id=name, patient=patient, started_ns=number).model_copy(
        update={"lesions": lesions}
    )
    path = ExamStore(rig.folder).session_path(name)
    path.parent.mkdir(exist_ok=True)
    path.touch()
    path.with_suffix(".json").write_text(ExamRecord(exam=exam).model_dump_json())
    return name


@pytest.fixture
def recorded(rig):
    """Two frames of each of two lesions. The last is also a capture, and has a finding."""
    exam = rig.exam(started_ns=rig.origin().time_ns)
    file = ExamFile(ExamStore(rig.folder), exam.id, STREAMS, {}, list)
    pixels = np.full((360, 640, 3), SKIN, np.uint8)
    pixels[:, 320:] = MOLE
    for lesions in 1, 2:
        exam = rig.exam(lesions, started_ns=exam.started_ns)
        file.keep("exam.states", ExamState(origin=rig.origin(), exam=exam))
        for _ in range(2):
            file.keep("camera.frames", Frame(origin=(last := rig.origin()), pixels=pixels))
    last = last.model_copy(update={"subject": Subject(exam=exam.id, lesion=2, capture=1)})
    capture = Capture(number=1, modality="dermoscopy", origin=last)
    sites = exam.lesions[0], Site(number=2, body_site="Back", captures=(capture,))
    exam = exam.model_copy(update={"lesions": sites})
    file.keep("exam.states", ExamState(origin=rig.origin(), exam=exam))
    file.keep("exam.frames", Frame(origin=last, pixels=pixels))
    file.keep("detector.findings", rig.detection(last))
    file.close()
    return f"/api/exams/{exam.id}"


def test_a_thousand_exams_are_listed_newest_first_and_searched_as_people_type(rig):
    for number in range(1, 1000):
        summarise(rig, number, Patient(id=f"TEST-{number}"), "Back")
    newest = summarise(rig, 1000, Patient(id="X", name="Zoë Test"))
    found = rig.http.get("/api/exams").json()
    assert (found["total"], len(found["exams"]), found["exams"][0]["id"]) == (1000, 50, newest)
    assert found["exams"][1]["undecided"] == 1
    assert rig.http.get("/api/exams", params={"query": " test ZOE"}).json()["total"] == 1
    summarise(rig, 1000, Patient(id="X", name="Corrected"))
    assert rig.http.get("/api/exams", params={"query": "zoe"}).json()["total"] == 0


def test_a_damaged_exam_is_named_and_hides_no_other(rig):
    sound, damaged = (summarise(rig, number, Patient(id="X")) for number in (1, 2))
    (rig.folder / damaged / "exam.json").write_text("{")
    found = rig.http.get("/api/exams").json()
    assert ([row["id"] for row in found["exams"]], found["unreadable"]) == ([sound], [damaged])


def test_an_earlier_visit_is_the_same_patient_and_site_before_today(rig):
    earlier = summarise(rig, 1, Patient(id="A"), "Scalp", "left  FOREARM")
    summarise(rig, 2, Patient(id="B"), "Left forearm")
    summarise(rig, 3, Patient(id="A", birth_date="1950-05-05"), "Left forearm")
    today = summarise(rig, 4, Patient(id="A", birth_date="1970-01-02"), "Left forearm")
    summarise(rig, 5, Patient(id="A"), "Left forearm")
    visits = rig.http.get(f"/api/exams/{today}/earlier").json()
    assert [(v["exam"], v["matches"]) for v in visits] == [(earlier, []), (earlier, [1])]


def test_each_lesion_has_its_own_footage_with_the_recorded_findings(rig, recorded):
    first, second = (rig.http.get(f"{recorded}/moments/{n}").json() for n in (1, 2))
    assert [moment["capture"] for moment in first + second] == [None, None, None, 1]
    for moment in second:
        query = {"at": moment["at"], "capture": moment["capture"] or 0, "width": 320}
        packet = rig.http.get(f"{recorded}/picture", params=query).content
        end = 4 + int.from_bytes(packet[:4])
        assert (
            ("outlines" in json.loads(packet[4:end])) == moment["scored"] == (moment is second[1])
        )
        picture = cv2.imdecode(np.frombuffer(packet[end:], np.uint8), cv2.IMREAD_COLOR_RGB)
        assert picture.shape == (180, 320, 3)
        np.testing.assert_allclose(picture[90, 40], SKIN, atol=3)


def test_a_scan_is_shown_with_the_recorded_range_and_gain(rig):
    def as_live(**settings):
        with Harness(BModeConverter, **settings) as bmode:
            bmode.feed("scans", scan)
        return picture_packet(bmode.sent["images"][0], None, 320)

    def picture_in(packet):
        return packet[4 + int.from_bytes(packet[:4]) :]

    exam = rig.exam(started_ns=rig.origin().time_ns)
    settings = {"range_db": 90, "gain_db": 20}
    nodes = {"bmode": {"type": "ultrasound.bmode", **settings}}
    graph = {"nodes": nodes, "live_only": [], "removed": []}
    file = ExamFile(ExamStore(rig.folder), exam.id, STREAMS | {"probe.scans": "Scan"}, graph, list)
    file.keep("exam.states", ExamState(origin=rig.origin(), exam=exam))
    with Harness(Simulator) as probe:
        scan = probe.acquire(1)["scans"][0].model_copy(update={"origin": rig.origin()})
    file.keep("probe.scans", scan)
    file.close()
    query = {"modality": "ultrasound", "at": scan.origin.time_ns - exam.started_ns, "width": 320}
    shown = rig.http.get(f"/api/exams/{exam.id}/picture", params=query).content
    assert picture_in(shown) == picture_in(as_live(**settings)) != picture_in(as_live())


def test_a_spectrum_is_of_the_pixel_that_was_clicked(rig, recorded):
    for x, colour in (0, SKIN), (1, MOLE):
        found = rig.http.get(f"{recorded}/spectrum", params={"capture": 1, "x": x}).json()
        expected = Enhancer.default().reflectance(colour)
        np.testing.assert_allclose(found["reflectance"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/picture?capture=9", "no capture 9"),
        ("/picture?at=5", "no picture at that time"),
        ("/picture?capture=1&mode=x.json", "The modes are"),
        ("/spectrum?capture=1&x=nan", "x:"),
        ("/moments/3", "no lesion 3"),
        ("/files/exam.h5", "The files are"),
        ("x/earlier", "no exam's id"),
    ],
)
def test_a_bad_request_is_explained(rig, recorded, path, cause):
    answer = rig.http.get(recorded + path)
    assert answer.is_client_error
    assert cause in answer.text


def test_only_a_listed_model_can_be_run(rig, recorded):
    assert rig.http.post(f"{recorded}/rerun/1").status_code == 404
