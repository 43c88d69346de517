"""A referral is never hidden, and a lesion is never shown as thinner than it was measured."""

import asyncio
import csv
from concurrent.futures import Future

import pytest

from dermaflow.clinic.cases import cases_in
from dermaflow.clinic.report.content import compose
from dermaflow.clinic.report.table import write_lesions
from dermaflow.console import views
from dermaflow.console.bedside import Bedside
from dermaflow.console.live_api import LiveApi
from dermaflow.console.station import Station
from dermaflow.console.sweeping import SweepWatch
from dermaflow.protocols import Origin, Sonogram
from dermaflow.protocols.exams import DiscardCapture, ExamState, Sweep, TakeCapture
from dermaflow.protocols.session import Session
from dermaflow.protocols.ultrasound import MeasuredLesion


def reported(exam):
    with Session(exam.path) as session:
        [case] = cases_in(session)
        write_lesions(table := exam.path.with_name("lesions.csv"), case)
        [row] = csv.DictReader(table.read_text("utf-8-sig").splitlines())
        return compose(case), row


@pytest.mark.parametrize("concluded", [True, False])
def test_a_capture_that_was_never_scored_hides_no_referral(visit, concluded):
    exam = visit().lesion("Nose").picture(0.9, concluded=concluded).picture(0, scored=False).end()
    document, row = reported(exam)
    assert (document.pages[0].statements[0].value, row["refer"]) == ("Refer: high risk", "true")
    assert document.cautions == ["Capture 2 was not scored."]
    summary = exam.store.summary(exam.id)
    assert (views.exam_row(summary)["referred"], summary.settled) == (1, False)


def test_a_capture_that_was_never_scored_withdraws_a_no(visit):
    document, row = reported(visit().lesion("Nose").picture(0.1).picture(0, scored=False).end())
    assert (document.pages[0].statements[0].value, row["refer"]) == ("Not assessed", "")


@pytest.mark.parametrize(("discarded", "refer"), [(1, ""), (2, "true")])
def test_a_referral_goes_only_with_its_own_capture(visit, discarded, refer):
    exam = visit().lesion("Nose").picture(0.9).picture(0.1).do(DiscardCapture, capture=discarded)
    assert reported(exam.end())[1]["refer"] == refer


def test_the_console_calls_an_exam_saved_only_once_the_keeper_has(visit):
    exam = visit().lesion("Nose").picture(0.9)
    before, ended = exam.store.summary(exam.id), exam.end().store.summary(exam.id)
    assert not views.live_exam_view(ended, before)["settled"]
    assert views.live_exam_view(ended, ended)["settled"]


def test_the_thickness_is_the_sweeps_and_says_so(visit):
    row = reported(visit().lesion("Nose").scan(Sweep(thickness_mm=2.9, floor_seen=False)).end())[1]
    assert (row["thickness_mm"], row["floor_seen"]) == ("2.9", "false")
    assert row["caveat"].startswith("The greatest over the sweep; the thickest captured scan shows")


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ([(1, 1), (2, 2), (1, 2), (0, 2)], 2),
        ([(1, 1), (1, 3)], 3),  # The console skipped the thickest frame.
        ([(1, 4), (2, 4), (1, 4)], 2),  # The probe came from a thicker lesion, and was not lifted.
        ([(2, 2), (0, 0), (1, 1)], 1),
        ([(2, 2), (0, 0)], None),
    ],
)
def test_a_sweep_is_of_one_lesion_and_ends_when_the_probe_is_lifted(seen, expected):
    watch, origin = SweepWatch(), Origin(source="probe", seq=0, time_ns=0)
    for mm, so_far in seen:
        lesions = [MeasuredLesion(depth_mm=0, thickness_mm=mm, width_mm=1)] if mm else []
        fields = {"lesions": lesions, "sweep_thickness_mm": so_far or None}
        watch.see(Sonogram(origin=origin, status="ok", shape=(9, 9), **fields))
    assert (watch.sweep and watch.sweep.thickness_mm) == expected


def test_the_console_puts_this_lesions_sweep_in_the_command(visit):
    exam, sent, answer = visit().lesion("Nose"), [], Future()
    answer.set_result(None)
    bedside = Bedside({"sonograms": ["sonogram"]}, lambda: 0)
    api = LiveApi(Station(bedside, lambda command: sent.append(command) or answer, {}, {}, None))
    take = TakeCapture(origin=exam.now(), exam=exam.id, lesion=1, of="ultrasound")
    lesions = [MeasuredLesion(depth_mm=0, thickness_mm=2, width_mm=1)]
    bedside.see_exam(ExamState(origin=exam.now(), exam=exam.exam))
    fields = {"status": "ok", "shape": (9, 9), "lesions": lesions, "sweep_thickness_mm": 2}
    bedside.see_finding(Sonogram(origin=exam.now(), **fields))
    asyncio.run(api._carry_out(take))
    bedside.see_exam(ExamState(origin=exam.now(), exam=exam.lesion("Arm").exam))
    asyncio.run(api._carry_out(take))
    assert [each.sweep for each in sent] == [Sweep(thickness_mm=2, floor_seen=True), None]
