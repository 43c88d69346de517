"""The YOLOs of ultralytics. No other module imports that library."""

import math
import os
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

# Read once, on import: no analytics, downloads, fonts, pip or banners, and restricted loading.
os.environ.update(
    YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", ULTRALYTICS_SAFE_LOAD="1"
)

import torch

# Importing ultralytics would otherwise hold torch to one thread.
os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))

from torch import Tensor, nn
from torch.utils._pytree import tree_map
from torchvision.ops import box_convert
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, torch_safe_load
from ultralytics.utils import loss

from dermaflow.training.detectors.recipes import DetectorRecipe


class Yolo(nn.Module):
    """Takes uint8 pictures. Training, it gives the head's outputs; otherwise, its boxes."""

    def __init__(self, body: Any, end_to_end: bool = False) -> None:
        super().__init__()
        self.body = body
        body.end2end = end_to_end
        self.end_to_end = body.end2end  # A model that was fused may have no other head.
        body.model[-1].dynamic = True

    def layers(self) -> list[nn.Module]:
        return [self.body]

    def forward(self, pictures: Tensor) -> Any:
        output = self.body((pictures.float() / 255).permute(0, 3, 1, 2))
        return (output, pictures.shape[1:3]) if self.training else output[0]

    def loss(self, output: Any, targets: Tensor) -> Tensor:
        """`targets` has a row for each box: its picture's number, its class, its corners."""
        heads, (height, width) = output
        boxes = box_convert(targets[:, 2:], "xyxy", "cxcywh") / targets.new_tensor(
            [width, height] * 2
        )
        batch = {"batch_idx": targets[:, 0], "cls": targets[:, 1], "bboxes": boxes}
        criterion = loss.E2EDetectLoss if "one2one" in heads else loss.v8DetectionLoss
        parts, _ = criterion(self.body)(tree_map(Tensor.float, heads), batch)
        return parts.sum() / len(heads.get("one2one", heads)["scores"])


def yolo(recipe: DetectorRecipe, classes: int, start: Any = None) -> Yolo:
    """Untrained, or with the size and all the fitting weights of the model `start`."""
    body = _like(start, recipe, classes) if start else _build(recipe.backbone, classes)
    body.args = get_cfg(overrides={} if recipe.as_published else recipe.options)
    head = body.model[-1]
    if not recipe.as_published:
        # The library's prior is five objects in 640 pixels; ours is one in the picture.
        for branch in (*head.cv3, *getattr(head, "one2one_cv3", ())):
            branch[-1].bias.data += math.log((640 / recipe.sides[0]) ** 2 / 5)
    if start:
        body.load(start, verbose=False)
    return Yolo(body, recipe.end_to_end)


def _build(name: str, classes: int) -> Any:
    return DetectionModel(name, nc=classes, verbose=False)


def _like(start: Any, recipe: DetectorRecipe, classes: int) -> Any:
    """Tries the library's sizes in turn: a file's own description could name any layer."""

    def shapes(model: Any) -> list[torch.Size]:
        return [weight.shape for weight in model.model[:-1].parameters()]

    family = recipe.backbone.removesuffix("n.yaml")
    for size in "nsmlx" + "b" * (family == "yolov10"):
        if shapes(body := _build(f"{family}{size}.yaml", classes)) == shapes(start):
            return body
    raise ValueError(f"--weights holds no {family} of a standard size, with its layers unfused")


def read_checkpoint(path: Path, trust: bool) -> tuple[Any, dict[str, Any]]:
    """The model in a .pt file, and what it was trained with."""
    # A real file only restores layers. One that built them could, for one, fetch their weights.
    no_building = patch.object(nn.Module, "__init__", side_effect=TypeError)
    try:
        with TemporaryDirectory() as scratch, nullcontext() if trust else no_building:
            # ultralytics rewrites some names, and then looks for them on GitHub.
            (link := Path(scratch, "model.pt")).symlink_to(path.resolve(strict=True))
            checkpoint, _ = torch_safe_load(link, safe_only=not trust)
    except (TypeError, RuntimeError, ImportError, AttributeError) as error:
        advice = "" if trust else ". If it has layers of its own and you trust it, pass --trust"
        raise ValueError(f"{path} cannot be read as an ultralytics model{advice}") from error
    model: Any = checkpoint.get("ema") or checkpoint.get("model")
    if type(model).__name__ != DetectionModel.__name__:
        raise ValueError(f"{path} holds no YOLO detection model, but {type(model).__name__}")
    if model.yaml.get("channels", 3) != 3:
        raise ValueError(f"{path} does not read RGB pictures")
    return model.float(), checkpoint.get("train_args") or {}
