"""torchvision's SSD and SSDLite, at any size, with backbones pretrained in timm."""

from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import models, ops
from torchvision.models.detection import ssd, ssdlite
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList

from dermaflow.training.backbones import create_backbone
from dermaflow.training.detectors.recipes import DetectorRecipe
from dermaflow.training.networks import normalise


class Ssd(nn.Module):
    """Takes uint8 pictures. Training, it gives the head's outputs; otherwise, anchors' columns."""

    anchors: Tensor
    end_to_end = False

    def __init__(self, detector: Any, stages: list[nn.Module], side: int) -> None:
        super().__init__()
        self.detector = detector
        self._lite = isinstance(detector.head, ssdlite.SSDLiteHead)
        # A plain attribute: as a submodule, its weights would be in each checkpoint twice.
        self.__dict__["body"] = nn.ModuleList(stages)
        blank = torch.zeros(1, 3, side, side)
        with torch.no_grad():
            maps = list(detector.eval().backbone(blank).values())
        # Over a single place a stride changes nothing, but oneDNN's bfloat16 gradients are garbage.
        for block, below in zip(detector.backbone.extra[::-1], maps[-2::-1], strict=False):
            for layer in block.modules():
                if isinstance(layer, nn.Conv2d) and below.shape[-1] == 1:
                    layer.stride = 1, 1
        (anchors,) = detector.train().anchor_generator(ImageList(blank, [(side, side)]), maps)
        self.register_buffer("anchors", anchors, persistent=False)

    def layers(self) -> list[nn.Module]:
        return list(self.__dict__["body"])

    def forward(self, pictures: Tensor) -> Any:
        # A CPU is slower in bfloat16 at the gradients of depthwise layers.
        with torch.autocast("cpu", enabled=False) if self._lite else nullcontext():
            head = self.detector.head(list(self.detector.backbone(normalise(pictures)).values()))
        if self.training:
            return head
        anchors = ops.box_convert(self.anchors, "xyxy", "cxcywh")
        steps = head["bbox_regression"] / anchors.new_tensor(self.detector.box_coder.weights)
        centres = anchors[:, :2] + steps[..., :2] * anchors[:, 2:]
        sizes = steps[..., 2:].clamp(max=self.detector.box_coder.bbox_xform_clip).exp()
        scores = head["cls_logits"].softmax(2)[..., 1:]
        return torch.cat([centres, sizes * anchors[:, 2:], scores], 2).transpose(1, 2)

    def loss(self, head: dict[str, Tensor], targets: Tensor) -> Tensor:
        """`targets` has a row for each box: its picture's number, its class, its corners."""
        count = len(head["cls_logits"])
        wanted, matches = [], []
        for rows in (targets[targets[:, 0] == number] for number in range(count)):
            wanted.append({"labels": rows[:, 1].long() + 1, "boxes": rows[:, 2:]})
            if len(rows):
                overlaps = ops.box_iou(rows[:, 2:], self.anchors)
                matches.append(self.detector.proposal_matcher(overlaps))
            else:
                matches.append(torch.full_like(self.anchors[:, 0], -1, dtype=torch.long))
        head = {name: output.float() for name, output in head.items()}
        losses = self.detector.compute_loss(wanted, head, [self.anchors] * count, matches)
        total: Tensor = sum(losses.values()) + _background_loss(head["cls_logits"], matches)
        return total


def _background_loss(logits: Tensor, matches: list[Tensor]) -> Tensor:
    """torchvision mines negatives in proportion to positives, and so none from plain skin."""
    empty = torch.stack(matches).amax(1) < 0
    hardest = (-logits[empty].log_softmax(2)[..., 0]).topk(3).values
    return hardest.sum() / (3 * len(logits))


def ssd_vgg(recipe: DetectorRecipe, classes: int, pretrained: bool) -> Ssd:
    (side,) = recipe.sides
    with torch.device("meta"):
        features = models.vgg16().features  # Its classifier, which is not needed, is 0.5 GB.
    _load(features.to_empty(device="cpu"), recipe.backbone, pretrained)
    backbone = ssd.SSDFeatureExtractorVGG(features, highres=False)
    if side < 300:
        # The last two blocks are unpadded, and a smaller picture has run out by then.
        for block in backbone.extra[-2:]:
            block[2].padding, block[2].stride = (1, 1), (2, 2)
    if not recipe.as_published:
        # The library's start halves the signal at each new layer: a short run never recovers.
        for layer in nn.ModuleList([backbone.extra[0][-1], *backbone.extra[1:]]).modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    anchors = DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        # In pixels they are SSD300's at any size, as is what each layer can see.
        scales=[share * (300 / side) for share in (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)],
        steps=[8, 16, 32, 64, 100, 300] if side == 300 else None,
    )
    detector = ssd.SSD(backbone, anchors, (side, side), classes + 1, nms_thresh=recipe.overlap)
    pools = [i for i, layer in enumerate(features) if isinstance(layer, nn.MaxPool2d)]
    return Ssd(detector, [features[start:end] for start, end in pairwise([0, *pools])], side)


def ssd_lite(recipe: DetectorRecipe, classes: int, pretrained: bool) -> Ssd:
    (side,) = recipe.sides
    features = models.mobilenet_v3_large(norm_layer=nn.BatchNorm2d).features
    _load(features, recipe.backbone, pretrained)
    if not recipe.as_published:
        # On a CPU the gradients of the depthwise filters are a third of the cost.
        for layer in features.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)
    norm = partial(nn.BatchNorm2d, eps=0.001, momentum=0.03)
    backbone = ssdlite.SSDLiteFeatureExtractorMobileNet(features, 13, norm)
    anchors = DefaultBoxGenerator([[2, 3]] * 6, min_ratio=0.2, max_ratio=0.95)
    widths = [672, 960, 512, 256, 256, 128]
    head = ssdlite.SSDLiteHead(widths, anchors.num_anchors_per_location(), classes + 1, norm)
    detector = ssd.SSD(
        backbone, anchors, (side, side), classes + 1, head=head, nms_thresh=recipe.overlap
    )
    return Ssd(detector, list(features), side)


def _load(features: nn.Module, name: str, pretrained: bool) -> None:
    """The two libraries name the layers differently, but hold them in the same order."""
    source = create_backbone(name, pretrained, features_only=True)
    features.load_state_dict(
        dict(zip(features.state_dict(), source.state_dict().values(), strict=True))
    )
