import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.console.pairing import MOST_WAITING, Pairing
from dermaflow.protocols import Detection, Frame, Origin

FRAME_NS = 33_000_000


def origin(seq):
    return Origin(source="camera", seq=seq, time_ns=seq * FRAME_NS)


def frame(seq):
    return Frame(origin=origin(seq), pixels=np.zeros((2, 2, 3), np.uint8))


def finding(seq):
    return Detection(origin=origin(seq), status="ok")


def play(pairing, frames, scored):
    """What is shown after each frame, as its number and whether it has a finding."""
    shown = []
    for seq in frames:
        pairing.add_picture(frame(seq), seq * FRAME_NS)
        if scored(seq):
            pairing.add_finding(finding(seq), seq * FRAME_NS + FRAME_NS // 2)
        shown.append((pairing.shown.picture.origin.seq, pairing.shown.finding is not None))
    return shown


def test_a_detector_that_keeps_up_outlines_every_frame():
    shown = play(Pairing(patient=False), range(1, 100), lambda seq: True)
    assert shown == [(seq, True) for seq in range(1, 100)]


def test_a_slow_detector_costs_no_frames_and_the_outline_does_not_flicker():
    pairing = Pairing(patient=False)
    shown = play(pairing, range(1, 100), lambda seq: seq % 3 == 1)
    assert shown[30:] == [(seq, False) for seq in range(31, 100)]
    assert pairing.scored.picture.origin.seq == 97


def test_a_patient_view_goes_at_the_detectors_pace():
    shown = play(Pairing(patient=True), range(1, 100), lambda seq: seq % 3 == 1)
    assert set(shown) == {(seq, True) for seq in range(1, 100, 3)}


def test_frames_go_on_through_a_stall_and_outlines_return_after_it():
    for patient in True, False:
        shown = play(Pairing(patient=patient), range(1, 150), lambda seq: not 20 < seq < 60)
        assert shown[54] == (55, False)
        assert shown[-1] == (149, True)


def test_a_finding_may_come_before_its_frame():
    pairing = Pairing(patient=True)
    pairing.add_finding(finding(1), 1)
    pairing.add_picture(frame(1), 2)
    assert pairing.shown.finding == finding(1)


@given(st.booleans(), st.lists(st.tuples(st.booleans(), st.integers(1, 3)), max_size=80))
def test_whatever_is_dropped_a_finding_is_on_its_own_frame_and_time_runs_forward(patient, arrivals):
    pairing, seqs, last = Pairing(patient=patient), [0, 0], 0
    for now, (is_finding, step) in enumerate(arrivals, 1):
        seqs[is_finding] += step
        if is_finding:
            pairing.add_finding(finding(seqs[1]), now * FRAME_NS)
        else:
            pairing.add_picture(frame(seqs[0]), now * FRAME_NS)
        for pair in filter(None, [pairing.shown, pairing.scored]):
            assert pair.finding is None or pair.finding.origin == pair.picture.origin
        if pairing.shown:
            assert pairing.shown.picture.origin.seq >= last
            last = pairing.shown.picture.origin.seq
        assert len(pairing._waiting) <= MOST_WAITING
