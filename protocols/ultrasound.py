"""Messages of the probe's branch: probe, B-mode, sonogram."""

from typing import Annotated, Any, Literal

from numpy.typing import NDArray
from pydantic import PositiveFloat

from dermaflow.protocols.arrays import Axes, GreyImage
from dermaflow.protocols.messages import Finding, Message, Record

SAMPLE_TYPES = ("uint8", "int16", "uint16", "int32", "float32", "complex64")
Samples = Annotated[NDArray[Any], Axes(("sample", "line"), SAMPLE_TYPES)]
Points = Annotated[NDArray[Any], Axes(("point", "XY"), ("int32",))]
"""A curve through a scan: x counts lines, and y samples."""


class Acquisition(Record):
    """How a scan was made. What neither the scanner nor the user has stated is None."""

    sample_mm: PositiveFloat | None = None
    line_mm: PositiveFloat | None = None
    frequency_mhz: PositiveFloat | None = None
    sound_speed_m_s: PositiveFloat | None = None
    """The speed behind `sample_mm`, or None if the scanner chose it and did not say."""
    fault: str | None = None
    """Why the scanner itself disowns this frame."""


class Scan(Message):
    """One ultrasound frame as the scanner delivered it, with the probe at the top."""

    modality = "ultrasound"

    samples: Samples
    signal: Literal["rf", "iq", "envelope", "brightness"] = "rf"
    """`envelope` is linear; `brightness` is already compressed for display."""
    acquisition: Acquisition = Acquisition()


class BMode(Message):
    """The brightness picture of one scan: a pixel for each sample of each line."""

    modality = "ultrasound"

    pixels: GreyImage
    acquisition: Acquisition = Acquisition()
    range_db: PositiveFloat | None = None
    """From black to white, or None if the scanner compressed the picture."""
    gain_db: float = 0
    """Depth gain added at the last sample, rising evenly from none at the first."""


class MeasuredLesion(Record):
    """One echo-poor region of the skin. Its thickness is by ultrasound, not Breslow depth."""

    depth_mm: float
    """From the skin's surface to the lesion's top."""
    thickness_mm: float
    width_mm: float | None
    """None if the spacing of the lines is unknown."""
    floor_seen: bool = True
    """If False, the floor is out of reach and the lesion is at least `thickness_mm` thick."""
    sides_seen: bool = True
    """If False, the lesion runs out of the frame and is at least `width_mm` wide."""
    caliper: tuple[int, int, int] = (0, 0, 0)
    """Where the thickness was taken: line, first sample, last sample."""


class Sonogram(Finding):
    """What was found in one scan."""

    modality = "ultrasound"

    shape: tuple[int, int]
    """Samples, lines."""
    lesions: tuple[MeasuredLesion, ...] = ()
    """Thickest first."""
    sweep_thickness_mm: float | None = None
    """The greatest thickness since the probe was put on the skin, or since the file began."""
    sweep_floor_seen: bool | None = None
    """If False, `sweep_thickness_mm` is a lower bound."""
    sound_speed_m_s: float | None = None
    caveat: str | None = None
    """What must be shown beside the measurements."""
    block: int | None = None
    """The side of a block in pixels."""
    blocks: GreyImage | None = None
    """255 for each suspicious block and 0 for the rest, counted from the top left."""
    surface: Points | None = None
    outlines: GreyImage | None = None
    """Non-zero inside lesions: stretch it over the whole frame."""
