"""Messages of the dermatoscope's branch: camera, quality, SAVE, detector."""

from typing import Any, Self

from dermaflow.protocols.arrays import Bytes, GreyImage, RgbImage
from dermaflow.protocols.messages import Command, Finding, Message, Record

Box = tuple[int, int, int, int]
"""x0, y0, x1, y1 in pixels of the upright picture; x1 and y1 are exclusive."""


class Quality(Record):
    """Whether a frame is fit to be scored."""

    problem: str | None = None
    """What is wrong and what the operator should do, or None for a fit frame."""
    sharpness: float
    glare: float


class Frame(Message):
    """One white-light picture."""

    modality = "dermoscopy"

    pixels: RgbImage
    encoded: Bytes | None = None
    """The compressed picture as the device delivered it. The recorder stores this instead."""
    mm_per_pixel: float | None = None
    quality: Quality | None = None

    @classmethod
    def of(cls, frame: "Frame", **fields: Any) -> Self:
        """`frame` with `fields` added or changed. Its pixels go along by handle, uncopied."""
        kept = {name: getattr(frame, name) for name in Frame.model_fields}
        return cls(**kept | ({"encoded": None} if "pixels" in fields else {}) | fields)


class EncodedFrame(Message):
    """A `Frame` as a session keeps it when its device delivered it compressed."""

    modality = "dermoscopy"

    encoded: Bytes
    mm_per_pixel: float | None = None
    quality: Quality | None = None
    pixels_digest: str
    """XXH3 of the pixels that the graph saw, which shows that decoding gives the same again."""


class EnhancedFrame(Frame):
    """A white-light picture with its SAVE rendering beside it."""

    enhanced: RgbImage
    mode: str
    rendering: str
    """Names the exact colour table: equal for two frames only if they were rendered alike."""
    calibrated: bool


class SetMode(Command):
    """Changes the rendering that the operator sees."""

    mode: str


class Lesion(Record):
    """One lesion in a frame."""

    box: Box
    outline: tuple[tuple[int, int], ...]
    """Empty from a model that gives only boxes."""
    probabilities: dict[str, float] | None = None
    malignancy: float | None = None

    @property
    def corners(self) -> tuple[tuple[int, int], ...]:
        """The box's four corner pixels."""
        x0, y0, x1, y1 = self.box
        return (x0, y0), (x1 - 1, y0), (x1 - 1, y1 - 1), (x0, y1 - 1)


class Detection(Finding):
    """The lesions in one frame. The top-level scores and box are those of the most suspicious."""

    modality = "dermoscopy"

    box: Box | None = None
    detections: tuple[Lesion, ...] = ()
    heat_map: GreyImage | None = None
    """What drove the answer, coarsely: stretch it over the whole frame."""


class GaborDetection(Detection):
    """The Gabor-CNN's finding."""

    gabor: GreyImage | None = None
    """The strongest Gabor magnitude at each place: stretch it over the whole frame."""
