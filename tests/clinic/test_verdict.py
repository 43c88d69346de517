import random

from hypothesis import given
from hypothesis import strategies as st

from dermaflow.clinic.steady import SteadyReader
from dermaflow.clinic.verdict import conclude
from dermaflow.protocols import Detection, Lesion, Origin, Sonogram
from dermaflow.protocols.exams import Capture
from dermaflow.protocols.ultrasound import MeasuredLesion

ORIGIN = Origin(source="camera", seq=0, time_ns=0)
TRIANGLE = Lesion(box=(0, 0, 30, 40), outline=((0, 0), (30, 0), (0, 40)))


def picture(malignancy, *, status="ok", box=(0, 0, 30, 40), frame=0):
    refer = True if malignancy >= 0.3 else False if status == "ok" else None
    return Detection(
        origin=Origin(source="camera", seq=frame, time_ns=frame * 33_000_000),
        status=status,
        reason=None if status == "ok" else "unfamiliar",
        refer=refer,
        malignancy=malignancy,
        probabilities={"NV": 1 - malignancy, "MEL": malignancy},
        box=box,
        detections=(TRIANGLE,),
    )


def scan(*thicknesses_mm, **fields):
    lesions = [MeasuredLesion(depth_mm=0, thickness_mm=mm, width_mm=2) for mm in thicknesses_mm]
    status = "ok" if lesions else "no_lesion"
    return Sonogram(origin=ORIGIN, status=status, shape=(9, 9), lesions=lesions, **fields)


def verdict(*findings, mm_per_pixel=None):
    captures = [
        Capture(number=n, modality="dermoscopy", origin=ORIGIN, mm_per_pixel=mm_per_pixel)
        for n in range(len(findings))
    ]
    return conclude(ORIGIN, captures, {n: each for n, each in enumerate(findings) if each})


def test_both_modalities_make_one_verdict():
    found = verdict(picture(0.6), picture(0.9), scan(0.4), scan(1.2, 0.1), mm_per_pixel=0.1)
    assert (found.refer, found.band, found.malignancy, found.lead) == (True, "high", 0.75, 1)
    assert list(found.probabilities) == ["MEL", "NV"]
    assert (found.diameter_mm, found.thickness_mm, found.disagreement) == (5, 1.2, None)


def test_no_millimetres_without_the_cameras_scale():
    assert verdict(picture(0.6)).diameter_mm is None


def test_ultrasound_alone_measures_and_cannot_tell():
    found = verdict(scan(0.8))
    assert (found.status, found.refer, found.thickness_mm) == ("uncertain", None, 0.8)


def test_disagreement_is_shown_and_settled_towards_referral():
    split = verdict(picture(0.01), picture(0.4))
    assert (split.refer, split.disagreement) == (True, "Some captures say refer, and some do not.")
    across = verdict(picture(0.01), scan(1, refer=True, probabilities={"MEL": 1}))
    assert across.refer
    assert across.disagreement == "The ultrasound says refer, and the dermoscopy does not."
    assert "Ultrasound shows no lesion" in verdict(picture(0.9), scan()).disagreement
    assert "different classes" in verdict(picture(0.35), picture(0.95)).disagreement


FINDINGS = st.one_of(
    st.none(),
    st.builds(picture, st.floats(0, 1), status=st.sampled_from(["ok", "uncertain"])),
    st.sampled_from([scan(), scan(1), Detection(origin=ORIGIN, status="rejected")]),
)


@given(st.lists(FINDINGS, max_size=5))
def test_only_unanimous_and_sure_pictures_can_say_no(findings):
    found = verdict(*findings)
    answers = [each.refer for each in findings if each and each.probabilities]
    assert (found.refer is True) == (True in answers)
    assert (found.refer is False) == (set(answers) == {False} and None not in findings)
    assert (found.band == "low") == (found.refer is False)


def test_the_live_reading_does_not_flicker_at_the_threshold():
    chance, reader = random.Random(0), SteadyReader()
    raw = [picture(chance.gauss(0.31, 0.05), frame=frame) for frame in range(300)]
    shown = [reader.add(finding).refer for finding in raw]

    def changes(answers):
        return sum(map(lambda a, b: a is not b, answers, answers[1:]))

    assert changes([finding.refer for finding in raw]) > 100
    assert changes(shown) <= 4
    assert False not in shown


def test_the_live_reading_rides_out_a_blurred_frame_and_forgets_a_lesion_left_behind():
    reader = SteadyReader()
    assert [reader.add(picture(0.01, frame=n)) for n in range(30)][-1].refer is False
    blurred = Detection(origin=picture(0, frame=30).origin, status="rejected")
    assert reader.add(blurred).refer is False
    moved = reader.add(picture(0.9, box=(100, 100, 140, 140), frame=31))
    assert (moved.refer, moved.probabilities) == (None, None)
    settled = [reader.add(picture(0.9, box=(100, 100, 140, 140), frame=n)) for n in range(32, 45)]
    assert settled[-1].malignancy == 0.9
    assert (
        reader.add(Detection(origin=picture(0, frame=60).origin, status="no_lesion")).band is None
    )
