"""The networks. Each takes uint8 pictures, N x H x W x C, so that its ONNX file does too."""

import logging
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dermaflow.training.backbones import create_backbone

# timm would warn that ImageNet's own head goes unused.
logging.getLogger("timm").setLevel(logging.ERROR)


def normalise(pictures: Tensor) -> Tensor:
    """To ImageNet's mean and deviation, channels first (in shape; still last in memory)."""
    repeats = pictures.shape[3] // 3
    mean = torch.tensor([123.7, 116.3, 103.5] * repeats, device=pictures.device)
    deviation = torch.tensor([58.4, 57.1, 57.4] * repeats, device=pictures.device)
    # ONNX Runtime is far quicker at this over planes than over pixels of three values.
    return (pictures.float().permute(0, 3, 1, 2) - mean[:, None, None]) / deviation[:, None, None]


class Finder(nn.Module):
    """Gives the log-odds of lesion at each place of a frame, at half its resolution."""

    def __init__(self, backbone: str, pretrained: bool) -> None:
        super().__init__()
        body: Any = create_backbone(backbone, pretrained=pretrained, features_only=True)
        # The last block only widens the features for ImageNet's thousand classes.
        body.blocks = body.blocks[:-1]
        self.body = body
        self.taps = 1, 2, 4, 5
        widths = 24, 40, 112, 160
        self.sides = nn.ModuleList(nn.Conv2d(width, 32, 1) for width in widths)
        self.merges = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU()
            )
            for _ in widths[1:]
        )
        self.head = nn.Sequential(nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))

    def layers(self) -> list[nn.Module]:
        return [self.body]

    def forward(self, pictures: Tensor) -> Tensor:
        x = self.body.act1(self.body.bn1(self.body.conv_stem(normalise(pictures))))
        stages = [x := stage(x) for stage in self.body.blocks]
        *finer, x = (side(stages[tap]) for side, tap in zip(self.sides, self.taps, strict=True))
        for merge, detail in zip(self.merges, finer[::-1], strict=True):
            x = merge(functional.interpolate(x, scale_factor=2.0) + detail)
        odds: Tensor = self.head(x)[:, 0]
        return odds


class Classifier(nn.Module):
    """Gives each place's evidence for each class and, last, for there being a lesion at all.

    The logits are the mean of the evidence, so the heat map is the answer itself, unsummed.
    """

    def __init__(self, body: Any, classes: int) -> None:
        super().__init__()
        self.body = body
        self.norm = nn.LayerNorm(body.num_features)
        self.head = nn.Linear(body.num_features, classes + 1)
        nn.init.zeros_(self.head.weight)

    def layers(self) -> list[nn.Module]:
        """The pretrained layers from the input up: the lower, the less training moves them."""
        return [self.body]

    def places(self, x: Tensor) -> Tensor:
        """Features as N x places x channels, row by row."""
        features: Tensor = self.body.forward_features(x).permute(0, 2, 3, 1).flatten(1, 2)
        return features

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        features = self.norm(self.places(normalise(pictures)).float())
        return self.head(features), features.mean(1)


class ConvNeXt(Classifier):
    def layers(self) -> list[nn.Module]:
        stages = self.body.stages
        return [self.body.stem, *(m for s in stages for m in (s.downsample, *s.blocks))]


class Transformer(Classifier):
    """A vision transformer for square pictures of any size that is a whole number of patches."""

    PATCHES_IN_TRAINING = 0.7
    """Training sees this share of the patches, at random: it costs less, and regularises."""

    def __init__(self, body: Any, classes: int) -> None:
        super().__init__(body, classes)
        body.pos_embed.requires_grad_(False)

    def layers(self) -> list[nn.Module]:
        return [self.body.patch_embed, *self.body.blocks]

    def places(self, x: Tensor) -> Tensor:
        body = self.body
        patches = body.patch_embed.proj(x)
        grid = body.pos_embed[:, 1:].unflatten(1, body.patch_embed.grid_size).permute(0, 3, 1, 2)
        positions = functional.interpolate(grid, patches.shape[2:], mode="bilinear")
        tokens = (patches + positions).flatten(2).transpose(1, 2)
        if self.training:
            order = torch.rand(tokens.shape[:2], device=x.device).argsort(1)
            kept = round(self.PATCHES_IN_TRAINING * order.shape[1])
            tokens = tokens.take_along_dim(order[:, :kept, None], 1)
        summary = (body.cls_token + body.pos_embed[:, :1]).expand(x.shape[0], -1, -1)
        tokens = body.norm(body.blocks(torch.cat([summary, tokens], 1)))
        features: Tensor = tokens[:, 1:] + tokens[:, :1]
        return features
