"""Writes each architecture's encoder as ONNX. Training and serving both run that file."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dermaflow.models.ultrasound import DINO_SIDE, PAPER_SHAPE
from dermaflow.models.ultrasound_card import Architecture

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
BLOCKS = 4
"""The first blocks describe texture, which carries over to ultrasound better than objects do."""


def write_encoder(architecture: Architecture, path: Path) -> None:
    by_gram = architecture == "ultrasound-svd"
    for name in ("onnx",) if by_gram else ("torch", "timm", "onnxscript"):
        if not find_spec(name):
            raise ValueError(f"training needs {name}: install dermaflow with its `train` extra")
    (_write_gram if by_gram else _write_dino)(path)


def _write_gram(path: Path) -> None:
    import onnx

    samples, lines = PAPER_SHAPE
    text = f"""
        <ir_version: 9, opset_import: ["": 17]>
        gram (uint8[{lines}, {samples}] lines, uint8[{samples}, {lines}] pixels)
            => (float[{lines}, {lines}] gram) {{
            exact = MatMulInteger(lines, pixels)
            gram = Cast<to = 1>(exact)
        }}
    """
    onnx.save(onnx.parser.parse_model(text), path)


def _write_dino(path: Path) -> None:
    import torch

    from dermaflow.training.backbones import create_backbone
    from dermaflow.training.export import write_network
    from dermaflow.training.networks import normalise

    body: Any = create_backbone(BACKBONE, pretrained=True, img_size=DINO_SIDE)
    body.blocks = body.blocks[:BLOCKS]

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.body = body

        def forward(self, pictures: torch.Tensor) -> Any:
            return self.body.forward_features(normalise(pictures[..., None].expand(-1, -1, -1, 3)))

    speckle = np.random.default_rng(0).integers(256, size=(DINO_SIDE, DINO_SIDE), dtype=np.uint8)
    write_network(Encoder().eval(), path, speckle, ["tokens"], None)
