import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dermaflow.console.viewer import IN_FLIGHT
from dermaflow.protocols.exams import LiveReading, TakeCapture
from dermaflow.protocols.messages import Subject


def number_of(header):
    return header["outlines"][0][0][0]


def test_an_outline_travels_with_its_own_frame(rig):
    viewer, first, second = rig.viewer(), rig.origin(), rig.origin()
    rig.feed("frames", rig.frame(first))
    rig.feed("frames", rig.frame(second))
    rig.feed("detections", rig.detection(first))
    header = viewer.next("camera")
    assert (number_of(header), header["captured_ms"]) == (first.seq, first.time_ns / 1e6)
    assert list(header["files"]) == ["plain", "enhanced"]


def test_a_capture_is_kept_out_of_the_live_view(rig):
    rig.set_exam(exam := rig.exam())
    viewer = rig.viewer()
    rig.show(rig.origin(subject=Subject(exam=exam.id, lesion=1, capture=1)))
    viewer.next("status")
    rig.show(live := rig.origin())
    assert number_of(viewer.next("camera")) == live.seq


@pytest.mark.parametrize("change", [{"lesions": 2}, {"id": "20270101-130000-abcdef"}])
def test_nothing_in_flight_lands_on_the_next_lesion_or_patient(rig, change):
    rig.set_exam(rig.exam())
    viewer, late = rig.viewer(), rig.origin()
    rig.set_exam(exam := rig.exam(**change))
    rig.show(late)
    rig.feed("readings", LiveReading(origin=late, status="ok", refer=False))
    assert [viewer.next("status")["reading"] for _ in range(3)] == [None] * 3
    rig.show(fresh := rig.origin())
    header = viewer.next("camera", acknowledge=False)
    assert number_of(header) == fresh.seq
    assert (header["subject"]["exam"], header["subject"]["lesion"]) == (exam.id, exam.current)


def test_a_stale_reading_is_withdrawn(rig):
    viewer = rig.viewer()
    rig.feed("readings", LiveReading(origin=rig.origin(), status="ok", refer=True, band="high"))
    while not (reading := viewer.next("status")["reading"]):
        pass
    assert (reading["headline"], reading["risk"]) == ("Refer", "High risk")
    assert any(viewer.next("status")["reading"] is None for _ in range(15))


def test_a_slow_page_skips_to_the_newest_frame_and_holds_up_no_other(rig):
    slow, quick = rig.viewer(), rig.viewer()
    for count in range(20):
        rig.show(newest := rig.origin())
        assert number_of(quick.next("camera")) == newest.seq
        if count < IN_FLIGHT:
            slow.next("camera", acknowledge=False)
    slow.acknowledge("camera")
    assert number_of(slow.next("camera")) == newest.seq


@pytest.mark.parametrize(("refusal", "status"), [(None, 200), ("Not now.", 409)])
def test_a_devices_button_captures_the_current_lesion_and_hears_the_answer(rig, refusal, status):
    assert rig.http.post("/api/capture").text == "No lesion is selected."
    rig.set_exam(exam := rig.exam(lesions=2))
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(rig.http.post, "/api/capture")
        while not rig.harness.sent["commands"]:
            time.sleep(0.01)
        [command] = rig.harness.sent["commands"]
        rig.set_exam(exam, answers=command.origin, refusal=refusal)
    assert command == TakeCapture(origin=command.origin, exam=exam.id, lesion=2)
    assert (answer.result().status_code, answer.result().text) == (status, refusal or "{}")


@pytest.mark.parametrize(
    ("kind", "body", "status", "cause"),
    [
        ("StartExam", '{"operator": " ", "patient": {"id": "1"}}', 400, "operator"),
        ("StartExam", "{", 400, "Invalid JSON"),
        ("StartExam", "[]", 400, "object"),
        ("AddLesion", '{"exam": "../x", "body_site": "Back"}', 400, "exam"),
        ("SetMode", '{"mode": "/etc/x.json"}', 400, "The modes are"),
        ("AddNote", " " * 70_000, 413, "at most"),
        ("Frame", "{}", 404, "The commands are"),
    ],
    ids=range(7),
)
def test_a_bad_command_is_explained_and_not_sent(rig, kind, body, status, cause):
    answer = rig.http.post(f"/api/commands/{kind}", content=body)
    assert answer.status_code == status
    assert cause in answer.text
    assert not rig.harness.sent
