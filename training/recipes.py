"""The architectures that `train` offers, and how each of their networks is trained and served."""

from dataclasses import dataclass, field
from typing import Any

from dermaflow.models.card import Framing, Pass, Tier, TierName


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
    int8: bool = False
    """Whether it is mostly matrix products, which is what int8 makes smaller and faster."""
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
        int8=True,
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
        int8=True,
        options={"drop_path_rate": 0.1},
    ),
    "mobilenet": Recipe("MobileNet", "mobilenetv3_large_100.ra_in1k", (224,), epochs=8, rate=4e-4),
}


def _tiers(live: Pass, *more: Pass) -> dict[TierName, Tier]:
    """The capture tier starts with the live tier's pass, so one measure of novelty serves both."""
    return {"live": Tier(passes=(live,)), "capture": Tier(finder_views=4, passes=(live, *more))}


_TIGHT = Framing(margin=1.15, least=0.25)
_WIDE = Framing(margin=1.6, least=0.5)

ARCHITECTURES = {
    "ensemble": _tiers(
        Pass(file="convnext.onnx", side=160, framing=_TIGHT, weight=0.6),
        Pass(file="dinov2.onnx", side=196, views=(3,), framing=_TIGHT),
        Pass(file="dinov2.onnx", side=224, views=(6,)),
        Pass(file="convnext.onnx", side=224, views=(1, 7), weight=1.6),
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


def classifiers(architecture: str) -> list[str]:
    """The names of the architecture's recipes."""
    passes = ARCHITECTURES[architecture]["capture"].passes
    return list(dict.fromkeys(step.file.removesuffix(".onnx") for step in passes))
