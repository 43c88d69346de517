"""How each detector is trained: briefly, on a CPU, or as the paper did."""

from dataclasses import dataclass, replace

from dermaflow.models.card import BoxNetwork
from dermaflow.training.recipes import Recipe

YOLO_LICENCE = "AGPL-3.0, as a model made with ultralytics."
CONFIDENCE, YOLO_OVERLAP = 0.25, 0.7
"""As ultralytics predicts by default."""
LEAST_CONFIDENCE = 0.05
PUBLISHED_CONFIDENCE = 0.6


@dataclass(frozen=True)
class DetectorRecipe(Recipe):
    overlap: float = YOLO_OVERLAP
    """The library's own limit for non-maximum suppression."""
    published_side: int = 640
    as_published: bool = False
    """Flips are the only augmentation, and classes are not balanced."""

    @property
    def is_yolo(self) -> bool:
        return self.kind == "Yolo"

    @property
    def end_to_end(self) -> bool:
        """Short runs serve YOLOv10's other head, as ultralytics does unless told otherwise."""
        return self.as_published and self.backbone.startswith("yolov10")

    def served(self, file: str, licence: str) -> BoxNetwork:
        (side,) = self.sides
        return BoxNetwork(
            file=file,
            width=side,
            height=side,
            licence=licence,
            fit="pad-to-stride" if self.is_yolo and not self.as_published else "stretch",
            output="rows" if self.end_to_end else "anchors",
            confidence=PUBLISHED_CONFIDENCE if self.as_published else CONFIDENCE,
            least_confidence=PUBLISHED_CONFIDENCE if self.as_published else LEAST_CONFIDENCE,
            overlap=self.overlap,
        )


def _yolo(name: str) -> DetectorRecipe:
    # The class counts for four times the library's share of the loss: it is the slower to learn.
    return DetectorRecipe(
        "Yolo", f"{name}n.yaml", (128,), epochs=48, rate=2e-3, options={"cls": 2.0}
    )


DETECTORS = {
    "yolov8": _yolo("yolov8"),
    "yolov10": _yolo("yolov10"),
    "yolo11": _yolo("yolo11"),
    "ssd": DetectorRecipe(
        "SsdVgg",
        "vgg16.tv_in1k",
        (128,),
        epochs=5,
        rate=5e-5,
        head_rate=1.5e-4,
        frozen=4,
        overlap=0.45,
        published_side=300,
    ),
    "ssdlite": DetectorRecipe(
        "SsdLite",
        "mobilenetv3_large_100.ra_in1k",
        (160,),
        epochs=8,
        rate=6e-4,
        head_rate=3e-3,
        frozen=5,
        overlap=0.55,
        published_side=320,
    ),
}


def published(recipe: DetectorRecipe) -> DetectorRecipe:
    """The paper's protocol, but for the optimiser. torchvision freezes one stage of VGG."""
    return replace(
        recipe,
        sides=(recipe.published_side,),
        epochs=500,
        batch=32,
        frozen=int(recipe.kind == "SsdVgg"),
        as_published=True,
    )
