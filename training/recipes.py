"""The architectures that `train` offers, and how each of their networks is trained and served."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dermaflow.models.card import Framing, Pass, Tier, TierName

Precision = Literal["float32", "float16", "int8"]


@dataclass(frozen=True)
class Recipe:
    """One network."""

    kind: str
    """Its class in `networks`."""
    backbone: str
    """Its pretrained weights, by their name in timm."""
    sides: tuple[int, ...]
    """A classifier trains at each of these sizes. The finder's are its width and height."""
    epochs: int
    rate: float
    """The learning rate of the top pretrained layer."""
    head_rate: float = 1e-3
    layer_decay: float = 1
    frozen: int = 0
    """How many of the lowest layers stay as they were pretrained."""
    batch: int = 16
    precision: Precision = "float32"
    """int8 makes matrix products smaller and faster. float16 only halves the file."""
    teachers: tuple[str, ...] = ()
    """Networks of the same run whose answers it learns, in place of the labels."""
    student_side: int | None = None
    """The size at which it sees what its teachers see at `sides`, if that is smaller."""
    options: dict[str, Any] = field(default_factory=dict)


RECIPES = {
    "finder": Recipe(
        "Finder", "mobilenetv3_large_100.ra_in1k", (192, 128), epochs=18, rate=8e-4, head_rate=3e-3
    ),
    "dinov2": Recipe(
        "Transformer",
        "vit_small_patch14_dinov2.lvd142m",
        (168, 182, 196, 224),
        epochs=16,
        rate=3e-5,
        head_rate=1e-3,
        layer_decay=0.9,
        frozen=3,
        batch=32,
        precision="int8",
        options={"img_size": 224, "drop_path_rate": 0.1},
    ),
    "convnext": Recipe(
        "ConvNeXt",
        "convnext_tiny.fb_in22k",
        (160, 192),
        epochs=18,
        rate=3e-4,
        layer_decay=0.92,
        frozen=9,
        batch=32,
        precision="int8",
        options={"drop_path_rate": 0.1},
    ),
    "mobilenet": Recipe("Classifier", "mobilenetv3_large_100.ra_in1k", (224,), epochs=8, rate=4e-4),
}
"""Short enough for a CPU."""

_LIVE = replace(RECIPES["mobilenet"], sides=(192,), epochs=24, rate=7e-4, precision="float16")
_TEACHERS = {
    "teacher-dinov2": replace(
        RECIPES["dinov2"],
        backbone="vit_base_patch14_dinov2.lvd142m",
        sides=(224, 252, 280),
        epochs=14,
        rate=2e-5,
        frozen=0,
    ),
    "teacher-efficientnet": Recipe(
        "Classifier",
        "tf_efficientnetv2_s.in21k",
        (320,),
        epochs=18,
        rate=5e-4,
        batch=64,
        options={"drop_path_rate": 0.2},
    ),
    "teacher-convnext": replace(RECIPES["convnext"], sides=(224, 256, 288), epochs=24, frozen=0),
}
"""Of three kinds, so that they make different mistakes. Together they are too large to ship."""


def _student(name: str, **changes: Any) -> Recipe:
    lessons = replace(RECIPES[name], sides=(280, 308, 336), epochs=66, batch=64, frozen=0)
    return replace(lessons, teachers=tuple(_TEACHERS), **changes)


_DISTILLED = _TEACHERS | {
    "finder": replace(RECIPES["finder"], epochs=80, batch=64, rate=1.5e-3, precision="float16"),
    "convnext": _student("convnext"),
    "mobilenet": _student(
        "mobilenet", rate=1.5e-3, head_rate=3e-3, student_side=224, precision="float16"
    ),
}
"""Meant for a GPU."""
_RECIPES_OF = {"duo": RECIPES | {"mobilenet": _LIVE}, "ensemble": _DISTILLED}


def _tiers(live: Pass, *more: Pass) -> dict[TierName, Tier]:
    """The capture tier starts with the live tier's pass, so one measure of novelty serves both."""
    return {"live": Tier(passes=(live,)), "capture": Tier(finder_views=4, passes=(live, *more))}


_TIGHT = Framing(margin=1.15, least=0.25)
_WIDE = Framing(margin=1.6, least=0.5)

ARCHITECTURES = {
    "ensemble": _tiers(
        Pass(file="mobilenet.onnx", side=224),
        Pass(file="convnext.onnx", side=320, views=(6,), weight=7),
        Pass(file="mobilenet.onnx", side=224, views=(3,), framing=_TIGHT),
        # Last, for the heat map: a ConvNeXt's often peaks beside the lesion.
        Pass(file="mobilenet.onnx", side=256, views=(6,)),
    ),
    "duo": _tiers(
        Pass(file="mobilenet.onnx", side=224, weight=0.6),
        Pass(file="convnext.onnx", side=192, views=(4,), framing=_TIGHT),
        Pass(file="convnext.onnx", side=224, views=(1,), weight=1.3),
        Pass(file="mobilenet.onnx", side=224, views=(3, 6), weight=1.1),
    ),
    "dinov2": _tiers(
        Pass(file="dinov2.onnx", side=168, weight=0.5),
        Pass(file="dinov2.onnx", side=224, views=(1, 6, 7)),
    ),
    "convnext": _tiers(
        Pass(file="convnext.onnx", side=160, framing=_TIGHT, weight=0.5),
        Pass(file="convnext.onnx", side=256, views=(6,), framing=_WIDE),
        Pass(file="convnext.onnx", side=192, views=(3, 4), framing=_TIGHT, weight=1.5),
        Pass(file="convnext.onnx", side=224, views=(1, 7), weight=2),
    ),
    "mobilenet": _tiers(
        Pass(file="mobilenet.onnx", side=224),
        Pass(file="mobilenet.onnx", side=224, views=(1, 6, 7), framing=_WIDE, weight=3),
    ),
}


def served_by(architecture: str, own_finder: bool) -> set[str]:
    """The networks that are trained and then exported."""
    files = {step.file for step in ARCHITECTURES[architecture]["capture"].passes}
    return {file.removesuffix(".onnx") for file in files} | ({"finder"} if own_finder else set())


def recipes_of(architecture: str, own_finder: bool) -> dict[str, Recipe]:
    """The networks to train, each after its teachers."""
    recipes, served = _RECIPES_OF.get(architecture, RECIPES), served_by(architecture, own_finder)
    wanted = served.union(*(recipes[name].teachers for name in served))
    return {name: recipe for name, recipe in recipes.items() if name in wanted}
