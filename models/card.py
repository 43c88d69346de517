"""The model card: what a model is, how it must be fed, and how far it can be trusted.

`dermaflow check` reads cards, so this module imports nothing heavy.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

SHIPPED = Path(__file__).parent / "dermoscopy"
ShippedName = Literal["shipped:ssdlite-save", "shipped:gabor-cnn"]
"""The papers' models whose weights ship."""
NOT_SHIPPED = {
    "paper-ssd": "ssd --preset paper --input save --classes AK,BCC,SK",
    "paper-ultrasound": "ultrasound-svd",
}
"""The folders that the papers' graphs look for, and how each is trained."""
CARD = "card.json"
MAX_CARD_BYTES = 20_000_000
MAX_FILE_BYTES = 2**31

CLASSES = ("AK", "BCC", "SK", "MEL", "NV", "SCC", "DF", "VASC")
CANCERS = ("MEL", "SCC", "BCC", "AK")
"""The malignant classes, the gravest first."""
MALIGNANT = (*CANCERS, "MALIGNANT")
BENIGN = ("SK", "NV", "DF", "VASC", "BENIGN")
OTHER = "OTHER"
"""Anything else, to a model that looks for one class: the Gabor-CNN, for one."""

InputKind = Literal["rgb", "save", "both"]
TierName = Literal["live", "capture"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Probability = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(gt=0, le=4096)]
C = TypeVar("C", bound=BaseModel)


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Finder(Entry):
    """The network that outlines lesions. It always sees white light, stretched to its size."""

    file: FileName
    width: Side
    height: Side
    licence: str


class BoxNetwork(Finder):
    """A network that gives boxes and their classes at once."""

    fit: Literal["stretch", "pad", "pad-to-stride"]
    """How a frame is brought to its size. The last pads only to a multiple of `stride`."""
    stride: Side = 32
    output: Literal["anchors", "rows"] = "anchors"
    """A column (centre, size, each class's score) an anchor, or rows of (corners, score, class)."""
    confidence: Probability
    """A box is reported if its best class scores more than this."""
    least_confidence: Probability
    """Where none is, a score above this makes the frame `uncertain` and not `no_lesion`."""
    overlap: Probability
    """Of two boxes that overlap by more than this, the weaker is dropped."""
    one_class: bool = False
    """Whether it scores one class only. The rest of the probability is then `OTHER`'s."""


class GaborNetwork(Finder):
    """A network that tells melanoma from the rest, and outlines the lesion."""

    gabor: bool
    """Whether it reads the Gabor magnitudes, or the equalised picture itself."""


class Framing(Entry):
    """The crop that a classifier sees, as in `framing.surround`."""

    margin: float = Field(1.3, gt=0, le=10)
    least: float = Field(0.35, ge=0, le=10)


class Pass(Entry):
    """One classifier at one size, run on some of the eight flips and turns of the crop."""

    file: FileName
    side: Side
    views: tuple[Annotated[int, Field(ge=0, le=7)], ...] = Field((0,), min_length=1, max_length=8)
    framing: Framing = Framing()
    weight: float = Field(1, gt=0)


class Tier(Entry):
    finder_views: int = Field(1, ge=1, le=4)
    passes: tuple[Pass, ...] = Field((), max_length=16)
    """Their logits are averaged. The first view of the first also gives the features."""
    temperature: float = Field(1, gt=0)
    offsets: dict[str, float] = {}
    """Added to each class's logit, after the temperature."""
    threshold: Probability = 0
    """A lesion whose malignancy is this or more is referred."""
    scores: dict[str, JsonValue] = {}


class Novelty(Entry):
    """The features of the training pictures, and how far from them a lesion may lie."""

    file: FileName
    limit: float


class Card(Entry):
    version: Literal[1] = 1
    modality: Literal["dermoscopy"] = "dermoscopy"
    kind: Literal["find-and-classify", "detector", "gabor-cnn"] = "find-and-classify"
    architecture: str
    classes: tuple[str, ...] = Field(min_length=2)
    input: InputKind
    rendering: str | None = None
    """The SAVE rendering that the classifiers were trained on."""
    finder: Finder
    tiers: dict[TierName, Tier] = Field(min_length=2)
    novelty: Novelty | None = None
    training: dict[str, JsonValue] = {}
    licence: str
    limits: tuple[str, ...] = ()
    sha256: dict[FileName, str]

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.input == "rgb") != (self.rendering is None):
            raise ValueError("a model names a rendering if, and only if, it reads SAVE")
        for tier, entry in self.tiers.items():
            if bool(entry.passes) != (self.kind == "find-and-classify"):
                raise ValueError("a tier has passes if, and only if, the kind is find-and-classify")
            if unhashed := set(self.files(tier)) - set(self.sha256):
                raise ValueError(f"sha256 lacks {', '.join(sorted(unhashed))}")
        return self

    @staticmethod
    def read(folder: Path) -> "Card":
        """The folder's card, as the class that its kind calls for."""
        kinds: dict[str, type[Card]] = {"detector": DetectorCard, "gabor-cnn": GaborCard}
        kind = read_card(_Kind, folder, "dermoscopy").kind
        return read_card(kinds.get(kind, Card), folder, "dermoscopy")

    def write(self, folder: Path) -> None:
        (folder / CARD).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def files(self, tier: TierName) -> list[str]:
        parts = self.finder, *self.tiers[tier].passes, self.novelty
        return list(dict.fromkeys(part.file for part in parts if part))

    def verify(self, folder: Path, files: Iterable[str]) -> None:
        """Raises ValueError unless `files` are the ones that the card was written for."""
        for name in files:
            if not (folder / name).is_file():
                raise ValueError(f"{folder / name} is missing")
            if sha256(folder / name) != self.sha256.get(name):
                raise ValueError(f"{folder / name} is damaged, or not the file that its card names")

    def check_rendering(self, rendering: str | None) -> None:
        """Raises ValueError if the model cannot read frames that come with this SAVE rendering."""
        if self.rendering in (None, rendering):
            return
        if rendering is None:
            raise ValueError("this model reads SAVE, but its frames are white light (RGB) only")
        raise ValueError(
            f"this model was trained on SAVE rendering {self.rendering}, but is given {rendering}"
        )

    def name(self, tier: TierName) -> str:
        """Changes with anything that changes the answers: weights, framing or thresholds."""
        prose = {"training": True, "licence": True, "limits": True}
        text = self.model_dump_json(exclude={**prose, "tiers": {"__all__": {"scores"}}})
        return f"{self.architecture}-{tier}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


class DetectorCard(Card):
    kind: Literal["detector"] = "detector"
    finder: BoxNetwork


class GaborCard(Card):
    kind: Literal["gabor-cnn"] = "gabor-cnn"
    finder: GaborNetwork


class _Kind(BaseModel, defer_build=True):
    kind: str = ""


def model_folder(name: Path | str) -> Path:
    """The folder of a `ShippedName`, or of a path to a model or its card."""
    if name in get_args(ShippedName):
        return SHIPPED.with_name(str(name).removeprefix("shipped:"))
    path = Path(name).expanduser()
    return path.parent if path.name == CARD else path


def read_card(kind: type[C], folder: Path, modality: str) -> C:
    path = folder / CARD
    if not folder.exists() and (options := NOT_SHIPPED.get(folder.name)):
        command = f"dermaflow train {options} --data DIR --out {folder}"
        raise ValueError(f"these weights do not ship. Make them with: {command}")
    if not path.is_file():
        raise ValueError(f"{folder} has no {CARD}: give a folder that `dermaflow train` wrote")
    if path.stat().st_size > MAX_CARD_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_CARD_BYTES // 10**6} MB")
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        # A wrong version or modality explains every other fault, so it is the one to name.
        first = min(error.errors(), key=lambda each: each["type"] != "literal_error")
        key = "".join(f"{part}: " for part in first["loc"])
        raise ValueError(f"{path} is no {modality} model card: {key}{first['msg']}") from None


def sha256(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
