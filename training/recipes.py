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
    """Networks of the same model whose answers it learns, in place of the labels."""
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
    "mobilenet": Recipe("MobileNet", "mobilenetv3_large_100.ra_in1k", (224,), epochs=8, rate=4e-4),
}
"""Short enough for a CPU."""

_LIVE = replace(RECIPES["mobilenet"], sides=(192,), epochs=24, rate=7e-4, precision="float16")
_THOROUGH = {
    "finder": replace(RECIPES["finder"], epochs=60, batch=64, rate=1.5e-3, precision="float16"),
    "convnext": replace(RECIPES["convnext"], sides=(224, 256, 288), epochs=30, frozen=0),
    "dinov2": replace(RECIPES["dinov2"], sides=(224, 252, 280), epochs=30, frozen=0),
    "mobilenet": replace(
        RECIPES["mobilenet"],
        epochs=120,
        rate=1.5e-3,
        head_rate=3e-3,
        batch=128,
        precision="float16",
        teachers=("convnext", "dinov2"),
    ),
}
"""Meant for a GPU."""
_RECIPES_OF = {"duo": RECIPES | {"mobilenet": _LIVE}, "ensemble": _THOROUGH}


def _tiers(live: Pass, *more: Pass) -> dict[TierName, Tier]:
    """The capture tier starts with the live tier's pass, so one measure of novelty serves both."""
    return {"live": Tier(passes=(live,)), "capture": Tier(finder_views=4, passes=(live, *more))}


_TIGHT = Framing(margin=1.15, least=0.25)
_WIDE = Framing(margin=1.6, least=0.5)

ARCHITECTURES = {
    "ensemble": _tiers(
        Pass(file="mobilenet.onnx", side=224, weight=0.5),
        Pass(file="dinov2.onnx", side=252, views=(6,)),
        Pass(file="convnext.onnx", side=256, views=(1,)),
    ),
    "duo": _tiers(
        Pass(file="mobilenet.onnx", side=224, weight=0.6),
        Pass(file="convnext.onnx", side=192, views=(4,), framing=_TIGHT),
        Pass(file="convnext.onnx", side=224, views=(1,), weight=1.3),
        # Last, for the heat map: a ConvNeXt's often peaks beside the lesion.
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


def recipes_of(architecture: str, own_finder: bool) -> dict[str, Recipe]:
    """The networks to train, each after its teachers."""
    files = {step.file for step in ARCHITECTURES[architecture]["capture"].passes}
    wanted = {file.removesuffix(".onnx") for file in files} | ({"finder"} if own_finder else set())
    recipes = _RECIPES_OF.get(architecture, RECIPES)
    return {name: recipe for name, recipe in recipes.items() if name in wanted}
