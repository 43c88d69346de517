"""Messages of the probe's branch: probe, B-mode, sonogram."""

from typing import Annotated, Any

from numpy.typing import NDArray

from dermaflow.protocols.arrays import Axes, GreyImage
from dermaflow.protocols.messages import Finding, Message

Samples = Annotated[
    NDArray[Any], Axes(("sample", "line"), ("uint8", "int16", "uint16", "int32", "float32"))
]


class Scan(Message):
    """One ultrasound frame as the scanner delivered it."""

    modality = "ultrasound"

    samples: Samples


class BMode(Message):
    """The brightness picture of one scan."""

    modality = "ultrasound"

    pixels: GreyImage


class Sonogram(Finding):
    """What was found in one scan."""

    modality = "ultrasound"

    shape: tuple[int, int]
