"""The exam, diagnosis and keeper nodes, wired by hand so that a test decides what is in flight."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.clinic.records import read_evidence, read_records
from dermaflow.clinic.store import ExamStore
from dermaflow.nodes.clinic.diagnosis import Diagnosis
from dermaflow.nodes.clinic.exam import ExamDesk
from dermaflow.nodes.clinic.keeper import Keeper
from dermaflow.nodes.sinks.results import Results
from dermaflow.protocols import Detection, Failure, Frame, Origin, Quality
from dermaflow.protocols import exams as e
from dermaflow.protocols.session import Session
from dermaflow.runtime import Harness
from dermaflow.runtime.node import Run

STREAMS = {
    "exam.states": "ExamState",
    "exam.accepted": "ExamCommand",
    "exam.frames": "Frame",
    "camera.frames": "Frame",
    "detector.findings": "Detection",
    "diagnosis.verdicts": "Verdict",
}
PATIENT = e.Patient(id="T-1", name="Test Patient")


class Desk(Harness):
    def __init__(self, run=None):
        super().__init__(ExamDesk, run)
        self.seq = 0

    @property
    def exam(self):
        return self.sent["states"][-1].exam

    def origin(self):
        self.seq += 1
        return Origin(source="camera", seq=self.seq, time_ns=self.run.now_ns())

    def frame(self, sharpness=1.0, problem=None, age_s=0.0):
        origin = self.origin()
        return Frame(
            origin=origin.model_copy(update={"time_ns": origin.time_ns - int(age_s * 1e9)}),
            pixels=np.full((4, 4, 3), self.seq % 256, np.uint8),
            quality=Quality(sharpness=sharpness, glare=0, problem=problem),
        )

    def order(self, kind, **fields):
        if issubclass(kind, e.InExam) and "exam" not in fields:
            fields["exam"] = self.exam.id
        if issubclass(kind, e.OnLesion):
            fields.setdefault("lesion", self.exam.current)
        self.feed("commands", kind(origin=self.origin(), **fields))
        return self.sent["states"][-1].refusal

    def begin(self):
        self.order(e.StartExam, operator="Test Operator", patient=PATIENT)
        self.order(e.AddLesion, body_site="Back")


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "journal").touch()
    with Desk(Run(out=tmp_path / "out", folder=tmp_path)) as desk:
        desk.begin()
        yield desk


def scored(frame, malignancy):
    return Detection(
        origin=frame.origin,
        status="ok",
        refer=malignancy > 0.3,
        malignancy=malignancy,
        probabilities={"MEL": malignancy, "NV": 1 - malignancy},
    )


def test_a_capture_takes_the_sharpest_fit_frame_and_a_retake_another(desk):
    frames = [desk.frame(2), desk.frame(5), desk.frame(9, "glare"), desk.frame(3)]
    for frame in frames:
        desk.feed("frames", frame)
    assert desk.order(e.TakeCapture) is None
    assert desk.order(e.TakeCapture, replaces=1) is None
    first, second = desk.sent["frames"]
    assert [first.origin.seq, second.origin.seq] == [frames[1].origin.seq, frames[3].origin.seq]
    assert first.essential
    assert [capture.number for capture in desk.exam.lesions[0].kept] == [2]


def test_a_stale_frame_is_not_captured(desk, monkeypatch):
    desk.feed("frames", desk.frame())
    later = desk.run.now_ns() + 2 * 10**9
    monkeypatch.setattr(Run, "now_ns", lambda _: later)
    assert "Nothing new" in desk.order(e.TakeCapture)
    assert not desk.exam.captures


def test_a_photo_can_be_captured_until_the_next_lesion(desk, monkeypatch):
    def photo(sharpness):
        frame = desk.frame(sharpness)
        desk.feed(
            "frames", Frame.of(frame, origin=frame.origin.model_copy(update={"file": "a.JPG"}))
        )
        return frame.origin.seq

    photo(9)
    newest = photo(1)
    monkeypatch.setattr(desk.run.shift_ns, "value", 60 * 10**9)
    assert desk.order(e.TakeCapture) is None
    assert desk.sent["frames"][0].origin.seq == newest
    photo(1)
    desk.order(e.AddLesion, body_site="Arm")
    assert "Nothing new" in desk.order(e.TakeCapture)


def test_a_page_left_on_the_last_patient_cannot_touch_the_next(desk):
    last = desk.exam.id
    desk.order(e.EndExam)
    desk.begin()
    assert "no longer in progress" in desk.order(e.AddNote, exam=last, text="late")
    assert not desk.exam.lesions[0].notes


def capture(desk):
    desk.feed("frames", desk.frame())
    assert desk.order(e.TakeCapture) is None
    return desk.sent["frames"][-1]


def test_a_decision_on_a_verdict_that_a_capture_has_overtaken_is_refused(desk):
    capture(desk)
    capture(desk)
    assert "just changed" in desk.order(e.Decide, seen=[1], refer=False, overrules=False)
    assert desk.exam.lesions[0].decision is None


@pytest.mark.parametrize("overrules", [False, True])
@pytest.mark.parametrize("refer", [False, True])
def test_only_the_operators_own_referral_outlasts_a_further_capture(desk, refer, overrules):
    capture(desk)
    desk.order(e.Decide, seen=[1], refer=refer, overrules=overrules, reason="As typed")
    capture(desk)
    [site] = desk.exam.lesions
    assert bool(site.decision) == (refer and overrules)
    assert (site.decision.reason if site.decision else site.notes[0].text).endswith("As typed")


def test_a_discarded_capture_counts_for_nothing(desk):
    findings = [scored(capture(desk), 0.9), scored(capture(desk), 0.1)]
    with Harness(Diagnosis) as diagnosis:
        diagnosis.feed("states", desk.sent["states"][-1])
        for finding in findings:
            diagnosis.feed("findings", finding)
        for number in 1, 2:
            assert desk.order(e.DiscardCapture, capture=number) is None
            diagnosis.feed("states", desk.sent["states"][-1])
    assert [each.refer for each in diagnosis.sent["verdicts"][-3:]] == [True, False, None]
    assert "no capture 2" in desk.order(e.DiscardCapture, capture=2)


def test_a_restarted_diagnosis_sends_its_verdicts_again(desk):
    finding = scored(capture(desk), 0.9)
    with Harness(Diagnosis, desk.run) as diagnosis:
        diagnosis.feed("states", desk.sent["states"][-1])
        diagnosis.feed("findings", finding)
    with Harness(Diagnosis, desk.run) as successor:
        assert successor.sent["verdicts"] == diagnosis.sent["verdicts"][-1:]


def test_an_exam_outlasts_a_restart_of_its_node(desk):
    with Desk(desk.run) as successor:
        successor.order(e.AddLesion, exam=desk.exam.id, body_site="Arm")
        assert [site.body_site for site in successor.exam.lesions] == ["Back", "Arm"]


STEPS = st.lists(st.sampled_from(["shoot", "arrive", "capture", "lesion", "patient"]), max_size=40)


def test_a_frame_in_flight_never_lands_on_the_next_lesion_or_patient(tmp_path_factory):
    @given(STEPS)
    def check(steps):
        run = Run(out=tmp_path_factory.mktemp("out"))
        in_flight, truth = [], {}
        with Desk(run) as desk, Harness(Results, run) as results:
            desk.begin()
            told = 0
            for step in [*steps, *["arrive"] * len(steps)]:
                for state in desk.sent["states"][told:]:
                    results.feed("exam", state)
                    told += 1
                if step == "shoot":
                    in_flight.append(desk.frame())
                    truth[desk.seq] = (desk.exam.id, desk.exam.current)
                elif step == "arrive" and in_flight:
                    desk.feed("frames", frame := in_flight.pop(0))
                    results.feed("findings", scored(frame, 0.5))
                elif step == "capture":
                    desk.order(e.TakeCapture)
                elif step == "lesion":
                    desk.order(e.AddLesion, body_site="Arm")
                elif step == "patient":
                    desk.order(e.EndExam)
                    desk.begin()
        for taken in desk.sent["frames"]:
            subject = taken.origin.subject
            assert (subject.exam, subject.lesion) == truth[taken.origin.seq]
        lines = map(json.loads, (run.out / "results.jsonl").read_text().splitlines())
        assert {line["seq"]: (line["exam"], line["lesion"]) for line in lines} == truth

    check()


def test_a_finding_that_comes_after_the_next_patient_goes_to_its_own_lesion(desk):
    desk.feed("frames", desk.frame())
    desk.order(e.TakeCapture)
    first = desk.exam.id
    desk.order(e.EndExam)
    desk.begin()
    with Harness(Diagnosis) as diagnosis:
        for state in desk.sent["states"]:
            diagnosis.feed("states", state)
        diagnosis.feed("findings", scored(desk.sent["frames"][0], 0.9))
    pending, final = diagnosis.sent["verdicts"]
    assert (pending.refer, final.refer, final.band) == (None, True, "high")
    assert (final.origin.subject.exam, final.origin.subject.lesion) == (first, 1)


def test_a_capture_that_cannot_be_scored_gives_no_verdict_of_benign(desk):
    desk.feed("frames", desk.frame())
    desk.order(e.TakeCapture)
    with Harness(Diagnosis) as diagnosis:
        diagnosis.feed("states", desk.sent["states"][-1])
        failure = Failure(origin=desk.sent["frames"][0].origin, node="detector", reason="crashed")
        diagnosis.feed("findings", failure)
    verdict = diagnosis.sent["verdicts"][-1]
    assert (verdict.status, verdict.reason, verdict.refer) == ("rejected", "crashed", None)


@pytest.fixture
def kept(desk, tmp_path):
    """A keeper that has been through an exam with one capture and one frame of footage."""
    store = ExamStore(tmp_path / "exams")
    keeper = Harness(Keeper, desk.run, folder=store.folder)
    keeper.senders = STREAMS
    with keeper, Harness(Diagnosis) as diagnosis:
        unrecorded = desk.frame()
        desk.feed("frames", unrecorded)
        desk.order(e.TakeCapture)
        desk.order(e.SetRecording, on=True)
        footage = desk.frame()
        desk.order(e.EndExam)
        [taken] = desk.sent["frames"]
        for state in desk.sent["states"]:
            keeper.feed("streams", state, "exam.states")
            diagnosis.feed("states", state)
        diagnosis.feed("findings", finding := scored(taken, 0.1))
        for stream, messages in {
            "exam.accepted": desk.sent["accepted"],
            "camera.frames": [unrecorded, footage, desk.frame()],
            "exam.frames": [taken],
            "detector.findings": [finding],
            "diagnosis.verdicts": diagnosis.sent["verdicts"],
        }.items():
            for message in messages:
                keeper.feed("streams", message, stream)

        def amend(kind, **fields):
            fields.setdefault("exam", desk.exam.id)
            keeper.feed("commands", kind(origin=desk.origin(), by="Test Reviewer", **fields))
            return keeper.sent["states"][-1].refusal

        path = store.session_path(desk.exam.id)
        yield SimpleNamespace(store=store, path=path, id=desk.exam.id, amend=amend, capture=taken)


def test_an_exam_keeps_its_captures_and_only_the_footage_asked_for(kept):
    summary = kept.store.record(kept.id)
    assert summary.settled
    assert summary.verdict_on(1).refer is False
    with Session(kept.path) as session:
        assert read_records(session) == [summary]
        assert (session.count("camera.frames"), session.count("exam.accepted")) == (1, 5)
        evidence = read_evidence(session, summary.exam.captures[0])
    assert np.array_equal(evidence.taken.pixels, kept.capture.pixels)
    assert evidence.finding.malignancy == 0.1
    assert kept.path.parent.stat().st_mode & 0o077 == 0


def test_a_power_cut_that_ruins_the_running_part_costs_no_capture(kept, tmp_path):
    folder = shutil.copytree(kept.path.parent, tmp_path / "after" / kept.id)
    (folder / "exam.json").write_text("")
    (folder / "exam.part2.h5").write_bytes(bytes(4096))
    record = ExamStore(folder.parent).record(kept.id)
    assert record.saved == (1,)
    assert record.exam.patient == PATIENT


def test_a_capture_that_overtakes_its_state_is_confirmed_only_with_it(desk, tmp_path):
    taken, store = capture(desk), ExamStore(tmp_path / "exams")
    *earlier, listing = [("exam.states", state) for state in desk.sent["states"]]
    for life, saved in ([*earlier, ("exam.frames", taken)], ()), ([listing], (1,)):
        keeper = Harness(Keeper, desk.run, folder=store.folder)
        keeper.senders = STREAMS
        with keeper:
            for stream, message in life:
                keeper.feed("streams", message, stream)
        assert store.summary(desk.exam.id).saved == saved


def test_an_ended_exam_stays_open_while_its_footage_is_still_coming(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("dermaflow.nodes.clinic.keeper.ROUND_S", 0)
    desk.order(e.SetRecording, on=True)
    late = [desk.frame() for _ in range(5)]
    desk.order(e.EndExam)
    keeper = Harness(Keeper, folder=tmp_path / "exams", reserve_gb=0)
    keeper.senders = STREAMS
    with keeper:
        for state in desk.sent["states"]:
            keeper.feed("streams", state, "exam.states")
        for frame in late:
            keeper.node.tick()
            keeper.feed("streams", frame, "camera.frames")
    with Session(tmp_path / "exams" / desk.exam.id / "exam.h5") as session:
        assert (session.count("camera.frames"), len(session.parts)) == (5, 3)


def test_a_command_that_comes_again_after_a_kill_counts_once(desk):
    command = e.AddLesion(origin=desk.origin(), exam=desk.exam.id, body_site="Arm")
    desk.feed("commands", command)
    with Desk(desk.run) as successor:
        successor.feed("commands", command)
        [answer] = successor.sent["states"]
    assert (answer.exam, answer.answers, answer.refusal) == (desk.exam, command.origin, None)


def test_a_late_failure_does_not_undo_a_referral(desk):
    finding = scored(capture(desk), 0.9)
    with Harness(Diagnosis) as diagnosis:
        diagnosis.feed("states", desk.sent["states"][-1])
        diagnosis.feed("findings", finding)
        diagnosis.feed("findings", Failure(origin=finding.origin, node="detector", reason="died"))
    assert diagnosis.sent["verdicts"][-1].refer


def test_each_amendment_says_who_made_it_and_is_in_the_session(kept):
    right = e.Patient(id="T-2", name="Другой Тест")
    assert kept.amend(e.CorrectPatient, patient=right) is None
    assert kept.amend(e.EnterHistology, lesion=1, label="NV") is None
    assert "no lesion 4" in kept.amend(e.EnterHistology, lesion=4, label="NV")
    with Session(kept.path) as session:
        [record] = read_records(session)
    assert record == kept.store.record(kept.id)
    assert (record.exam.patient, record.exam.lesions[0].histology.label) == (right, "NV")
    assert [change.by for change in record.exam.changes] == ["Test Reviewer"] * 2


def test_a_deleted_exam_leaves_only_who_deleted_it(kept):
    assert kept.amend(e.DeleteExam) is None
    [left] = kept.path.parent.iterdir()
    assert json.loads(left.read_text())["by"] == "Test Reviewer"
    assert kept.store.ids() == []
    assert kept.amend(e.DeleteExam) == "There is no such exam."


def test_a_retake_that_dies_with_the_exam_node_is_void_and_the_old_capture_stands(tmp_path):
    class Doomed(Desk):
        def send(self, port, message):
            if port == "frames" and message.origin.subject.capture == 2:
                raise SystemExit
            super().send(port, message)

    run = Run(tmp_path, folder=tmp_path)
    with pytest.raises(SystemExit), Doomed(run) as desk:
        desk.order(e.StartExam, operator="Test Operator", patient=PATIENT)
        desk.order(e.AddLesion, body_site="Back")
        for replaces in None, 1:
            desk.feed("frames", desk.frame())
            desk.order(e.TakeCapture, replaces=replaces)
    with Desk(run) as desk:
        assert [(c.number, c.discarded) for c in desk.exam.captures] == [(1, False), (2, True)]
        desk.feed("frames", desk.frame())
        desk.order(e.TakeCapture)
        assert [capture.number for capture in desk.exam.lesions[0].kept] == [1, 3]
