"""Finds the 24-patch chart in a photograph, and reads its patches.

On the chart, x and y count patches: their centres run from (0.5, 0.5) to (5.5, 3.5).
"""

from collections.abc import Iterator

import cv2
import numpy as np

from dermaflow.imaging.save import srgb
from dermaflow.imaging.save.calibrating import LEAST_LIKENESS, Reading, likeness
from dermaflow.imaging.save.srgb import Floats, Pixels

CENTRES = np.array([(x + 0.5, y + 0.5) for y in range(4) for x in range(6)])
_CORNERS = np.array([(0, 0), (6, 0), (6, 4), (0, 4)], np.float32)
_SAMPLED = 0.22
"""Half the side of the square that is read, in patches."""
_PITCH = 48
"""Pixels a patch when the chart is seen square on."""
_SMALLEST_PITCH = 6
_SEARCH_SIZES = (1000, 500, 1600)


def read(
    photo: Pixels,
    corners: Floats | None = None,
    dark: Pixels | None = None,
    flat: Pixels | None = None,
) -> Reading:
    """`corners` are the chart's four, roughly and in any order, for when it is not found.

    `dark` is a frame taken with the lens covered and `flat` one of a plain grey card. With them the
    patches are read as if each lay in the middle of the frame.
    """
    for name, frame in (("dark", dark), ("flat", flat)):
        if frame is not None and frame.shape != photo.shape:
            raise ValueError(
                f"the {name} frame is {frame.shape[1]} x {frame.shape[0]}, but the chart's photo "
                f"is {photo.shape[1]} x {photo.shape[0]}"
            )
    placement = locate(photo, corners)
    samples = _sample(photo, placement)
    levels, black = _even_out(np.median(samples, axis=(1, 2)), placement, dark, flat)
    return Reading(levels, _faults(samples), black, _marked(photo, placement))


def read_in_order(photo: Pixels, corners: Floats) -> Reading:
    """For a chart in false colour. The corners go round it, from patch 1 to patch 6 and on."""
    _around(corners)
    rough = cv2.getPerspectiveTransform(_CORNERS, corners.astype(np.float32))
    placement = _snap(photo, np.asarray(rough, np.float64))
    _require_in_view(photo, placement)
    return Reading(np.median(_sample(photo, placement), axis=(1, 2)))


def locate(photo: Pixels, corners: Floats | None = None) -> Floats:
    """The homography from the chart to the photo."""
    outlines = _detect(photo) if corners is None else [_around(corners)]
    placements = [_snap(photo, _orient(photo, outline)) for outline in outlines]
    best = max(placements, key=lambda placement: _likeness(photo, placement), default=None)
    if corners is not None and best is not None:
        _require_in_view(photo, best)
    if best is None or _likeness(photo, best) < LEAST_LIKENESS:
        raise ValueError(
            "no 24-patch chart was found. Show all of it, sharp and evenly lit, or give its corners"
            if corners is None
            else "no 24-patch chart lies within these corners: the colours are not a ColorChecker's"
        )
    _require_in_view(photo, best)
    pitch = np.linalg.norm(np.diff(project(best, CENTRES).reshape(4, 6, 2), axis=0), axis=-1).min()
    if pitch < _SMALLEST_PITCH:
        raise ValueError(
            f"the chart cannot calibrate: its patches are {pitch:.0f} pixels apart, "
            f"and {_SMALLEST_PITCH} are needed. Move closer"
        )
    return best


def project(placement: Floats, points: Floats) -> Floats:
    flat = points.reshape(1, -1, 2).astype(np.float64)
    return np.asarray(cv2.perspectiveTransform(flat, placement), np.float64).reshape(points.shape)


def _detect(photo: Pixels) -> Iterator[Floats]:
    """Rough outlines. The detector misses at one size what it finds at another."""
    # It also needs light, and room around a chart that fills the frame.
    gain = 230 / max(float(np.percentile(photo[::4, ::4], 99)), 30)
    for size in _SEARCH_SIZES:
        scale, margin = size / max(photo.shape), size // 10
        shape = [max(round(side * scale), 1) for side in photo.shape[1::-1]]
        small = cv2.resize(photo, shape, interpolation=cv2.INTER_AREA)
        small = cv2.convertScaleAbs(cv2.cvtColor(small, cv2.COLOR_RGB2BGR), alpha=max(gain, 1))
        small = np.pad(small, [(margin, margin), (margin, margin), (0, 0)], constant_values=25)
        detector = cv2.mcc.CCheckerDetector.create()
        try:
            found = detector.process(small, 2)
        except cv2.error:  # It asserts on some pictures in which there is no chart.
            continue
        for checker in detector.getListColorChecker() if found else ():
            yield (np.array(checker.getBox()) - margin) / scale


def _around(corners: Floats) -> Floats:
    hull = cv2.convexHull(np.asarray(corners, np.float32).reshape(-1, 1, 2))
    if len(hull) != 4 or not np.isfinite(corners).all():
        raise ValueError("the four corners must make a convex outline around the chart")
    return np.asarray(hull, np.float64).reshape(4, 2)


def _orient(photo: Pixels, outline: Floats) -> Floats:
    """The chart may be turned any way, and a camera may mirror it."""
    turns = (np.roll(way, turn, axis=0) for way in (outline, outline[::-1]) for turn in range(4))
    placements = [cv2.getPerspectiveTransform(_CORNERS, turn.astype(np.float32)) for turn in turns]
    return np.asarray(max(placements, key=lambda p: _likeness(photo, np.asarray(p))), np.float64)


def _snap(photo: Pixels, placement: Floats) -> Floats:
    """Moves a rough placement on to the centres of the patches themselves."""
    for _ in range(3):
        square_on = np.asarray(cv2.medianBlur(_square_on(photo, placement, margin=1), 5), np.uint8)
        found = [_centre_of_patch(square_on, centre + 1) for centre in CENTRES]
        seen = [index for index, centre in enumerate(found) if centre is not None]
        if len(seen) < 10:
            break
        centres = np.array([found[index] for index in seen]) - 1
        shift, _ = cv2.findHomography(CENTRES[seen], centres, cv2.RANSAC, 0.08)
        if shift is None:
            break
        placement = placement @ shift
    return placement


def _centre_of_patch(square_on: Pixels, near: Floats) -> Floats | None:
    x, y = (near * _PITCH).astype(int)
    window = square_on[y - _PITCH : y + _PITCH, x - _PITCH : x + _PITCH].astype(np.float32)
    colour = window[_PITCH, _PITCH]
    alike = np.linalg.norm(window - colour, axis=-1) < 4 + 0.15 * np.linalg.norm(colour)
    _, labels, stats, centroids = cv2.connectedComponentsWithStats(alike.astype(np.uint8))
    own = labels[_PITCH, _PITCH]
    width, height, area = stats[own, 2:] / np.array([_PITCH, _PITCH, _PITCH**2])
    if not (0.5 < width < 1.1 and 0.5 < height < 1.1 and area > 0.75 * width * height):
        return None
    return np.asarray(near + centroids[own] / _PITCH - 1)


def _square_on(photo: Pixels, placement: Floats, margin: float) -> Pixels:
    to_chart = np.array([[1 / _PITCH, 0, -margin], [0, 1 / _PITCH, -margin], [0, 0, 1]])
    size = [round((side + 2 * margin) * _PITCH) for side in (6, 4)]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(photo, placement @ to_chart, size, flags=flags), np.uint8)


def _sample_points(placement: Floats) -> Floats:
    offsets = np.stack(np.meshgrid(*[np.linspace(-_SAMPLED, _SAMPLED, 24)] * 2), axis=-1)
    return project(placement, CENTRES[:, None, None] + offsets).round()


def _sample(photo: Pixels, placement: Floats) -> Floats:
    """[patch, y, x, RGB]."""
    points = _sample_points(placement).clip(0, np.array(photo.shape[1::-1]) - 1).astype(np.intp)
    return photo[points[..., 1], points[..., 0]].astype(np.float64)


def _require_in_view(photo: Pixels, placement: Floats) -> None:
    points = _sample_points(placement)
    if outside := ((points < 0) | (points >= photo.shape[1::-1])).any(axis=(1, 2, 3)).sum():
        raise ValueError(
            f"the chart cannot calibrate: it runs out of the picture ({outside} of 24 patches). "
            "Take it again with every patch in view"
        )


def _likeness(photo: Pixels, placement: Floats) -> float:
    return likeness(np.median(_sample(photo, placement), axis=(1, 2)))


def _faults(samples: Floats) -> dict[int, str]:
    # Ninths of a patch are large enough for noise to average out, and for a shadow's edge to show.
    ninths = np.median(samples.mean(axis=-1).reshape(24, 3, 8, 3, 8), axis=(2, 4)).reshape(24, 9)
    tests = {
        "uneven: a shadow, glare or dirt crosses it": np.ptp(ninths, axis=1)
        > 8 + 0.12 * ninths.mean(axis=1),
        "clipped at black": (samples == 0).mean(axis=(1, 2)).max(axis=1) > 0.4,
        "clipped at white": (samples >= 254).mean(axis=(1, 2)).max(axis=1) > 0.4,
    }
    return {int(patch): why for why, failed in tests.items() for patch in np.flatnonzero(failed)}


def _even_out(
    levels: Floats, placement: Floats, dark: Pixels | None, flat: Pixels | None
) -> tuple[Floats, Floats]:
    """The levels without the sensor's pattern and the lamp's fall-off, and the level of black."""

    def light(frame: Pixels) -> tuple[Floats, Floats]:
        """Behind each patch, and in the middle of the frame."""
        height, width = frame.shape[:2]
        middle = frame[
            height * 9 // 20 : height * 11 // 20 + 1, width * 9 // 20 : width * 11 // 20 + 1
        ]
        behind = np.median(_sample(frame, placement), axis=(1, 2))
        return srgb.decode(behind), srgb.decode(np.median(middle, axis=(0, 1)))

    offsets, offset = light(dark) if dark is not None else (np.zeros((24, 3)), np.zeros(3))
    if offsets.max() > 0.06:
        raise ValueError("the dark frame is not dark: take it with the lens covered")
    signal = srgb.decode(levels) - offsets
    if flat is not None:
        field, middle = light(flat)
        if max(field.max(), middle.max()) > 0.99:
            raise ValueError("the flat frame is clipped: take it of a darker card")
        if min((field - offsets).min(), (middle - offset).min()) < 0.02:
            raise ValueError("the flat frame is too dark: take it of a plain, light grey card")
        gains = (middle - offset) / (field - offsets)
        if (gains.max(axis=1) / gains.min(axis=1)).max() > 1.6:
            raise ValueError("the flat frame is not of one colour: take it of a plain grey card")
        signal *= gains
    return srgb.encode(signal + offset), srgb.encode(offset)


def _marked(photo: Pixels, placement: Floats) -> Pixels:
    picture = _square_on(photo, placement, margin=0.25)
    for centre in CENTRES + 0.25:
        first, last = (
            ((centre + _SAMPLED * np.array([[-1], [1]])) * _PITCH).round().astype(int).tolist()
        )
        cv2.rectangle(picture, first, last, (255, 255, 255))
    return picture
