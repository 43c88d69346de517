"""The paper's two-branch network, and the plain one that it is compared with."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from dermaflow.imaging.glcm import FEATURES


@dataclass(frozen=True)
class Widths:
    higher: int
    """Of both convolutions of the branch for higher features."""
    dense: tuple[int, int]


PUBLISHED = Widths(512, (4096, 512))
COMPACT = Widths(64, (256, 64))


def _stage(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2),
        nn.ReLU(),
    )


class GaborCnn(nn.Module):
    """Takes uint8 planes and GLCM features. Gives the two logits, and the log-odds of lesion.

    The paper leaves the strides open: these bring one branch to an eighth of the picture's side,
    and the other to a thirty-second. It names no method of segmentation either: ours is a small
    head on the same two maps. A `plain` network has the four convolutions in one row, all 3x3.
    """

    def __init__(self, planes: int, side: int, widths: Widths, dropout: float, plain: bool) -> None:
        super().__init__()
        wide, (first, second), self.plain = widths.higher, widths.dense, plain
        texture = _stage(planes, 32, 3, 2), _stage(32, 64, 3 if plain else 5, 1)
        if plain:
            higher = _stage(64, wide, 3, 1), _stage(wide, wide, 3, 1)
        else:
            higher = _stage(planes, wide, 5, 4), _stage(wide, wide, 7, 2)
        self.texture, self.higher = nn.Sequential(*texture), nn.Sequential(*higher)
        self.scale = nn.BatchNorm1d(len(FEATURES))
        joined = (wide + 64 * (not plain)) * (side // 32) ** 2 + len(FEATURES)
        self.dense = nn.Sequential(
            *(nn.Linear(joined, first), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(first, second), nn.ReLU(), nn.Dropout(dropout)),
            nn.Linear(second, 2),
        )
        self.context = nn.Conv2d(wide, 64, 1)
        self.outliner = nn.Sequential(
            nn.Conv2d(64, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 16, 1), nn.PixelShuffle(4)
        )

    @property
    def body(self) -> nn.Module:
        return self

    def layers(self) -> list[nn.Module]:
        return [self]

    def forward(self, pictures: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        x = (pictures.float() / 64 - 1.5).permute(0, 3, 1, 2)
        fine = self.texture(x)
        coarse = self.higher(fine if self.plain else x)
        maps = [coarse] if self.plain else [functional.max_pool2d(fine, 4), coarse]
        # The features span five orders of magnitude.
        joined = [*(each.flatten(1) for each in maps), self.scale(texture.asinh())]
        context = functional.interpolate(self.context(coarse), scale_factor=4.0, mode="bilinear")
        return self.dense(torch.cat(joined, 1)), self.outliner(fine + context)[:, 0]
