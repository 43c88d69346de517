import numpy as np

from dermaflow.clinic.drawing.dermoscopy import draw
from dermaflow.protocols import Detection, EnhancedFrame, Frame, Lesion, Origin

ORIGIN = Origin(source="camera", seq=0, time_ns=0)
FRAME = Frame(origin=ORIGIN, pixels=np.full((1200, 1600, 3), (200, 150, 140), np.uint8))
NOTHING = Detection(origin=ORIGIN, status="no_lesion")


def enhanced(calibrated):
    pixels = np.full_like(FRAME.pixels, (40, 120, 110))
    return EnhancedFrame.of(
        FRAME, enhanced=pixels, mode="nbi", rendering="r", calibrated=calibrated
    )


def test_marks_follow_the_picture_as_it_is_scaled():
    lesion = Lesion(box=(400, 200, 1000, 800), outline=((700, 200), (1000, 800), (400, 800)))
    finding = Detection(origin=ORIGIN, status="ok", detections=(lesion,))
    rows, columns = np.nonzero((draw(FRAME, finding) != draw(FRAME, NOTHING)).any(axis=2))
    extent = columns.min(), rows.min(), columns.max(), rows.max()
    np.testing.assert_allclose(extent, np.array(lesion.box) / 2, atol=4)
    assert (FRAME.pixels == FRAME.pixels[0, 0]).all()


def test_the_rendering_stands_beside_white_light_and_says_if_uncalibrated():
    page = draw(enhanced(calibrated=True), NOTHING)
    assert page[300, [400, 1200]].tolist() == [[200, 150, 140], [40, 120, 110]]
    assert (page != draw(enhanced(calibrated=False), NOTHING)).any()


def test_the_heat_map_is_stretched_over_the_frame():
    heat = np.array([[0, 255], [0, 0]], np.uint8)
    panel = draw(FRAME, Detection(origin=ORIGIN, status="ok", heat_map=heat))[:, -800:].sum(axis=2)
    assert panel[100, 700] > panel[100, 100] + 200
