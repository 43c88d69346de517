"""The quality gate's network: a frozen ImageNet backbone, and two small heads that are fitted."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn

from dermaflow.training.backbones import create_backbone

BACKBONE = "mobilenetv3_small_100.lamb_in1k"


class Features(nn.Module):
    """From a thumbnail, the mean and spread of every stage: texture as well as objects."""

    def __init__(self) -> None:
        super().__init__()
        backbone = create_backbone(BACKBONE, pretrained=True)
        self.stem = nn.Sequential(
            backbone.get_submodule("conv_stem"), backbone.get_submodule("bn1")
        )
        self.stages = nn.ModuleList(backbone.get_submodule("blocks").children())
        self.mean = nn.Buffer(255 * torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN)[:, None, None])
        self.std = nn.Buffer(255 * torch.tensor(timm.data.IMAGENET_DEFAULT_STD)[:, None, None])
        self.eval().requires_grad_(False)

    def forward(self, thumbnail: Tensor) -> Tensor:
        maps = self.stem((thumbnail.float().permute(0, 3, 1, 2) - self.mean) / self.std)
        pooled = []
        for stage in self.stages:
            mean = maps.mean((2, 3), keepdim=True)
            pooled += [mean.flatten(1), ((maps - mean).abs().mean((2, 3)) + 0.01).log()]
            maps = stage(maps)
        return torch.cat([*pooled, maps.mean((2, 3))], dim=1)


class Head(nn.Module):
    """Scores one fault. Above zero, the frame is rejected."""

    def __init__(self, inputs: Tensor, width: int, dropout: float) -> None:
        super().__init__()
        self.mean = nn.Buffer(inputs.mean(0))
        self.std = nn.Buffer(inputs.std(0) + 0.02)
        self.threshold = nn.Buffer(torch.zeros(()))
        self.layers = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(inputs.shape[1], width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        scores: Tensor = self.layers((inputs - self.mean) / self.std)
        return scores[:, 0] - self.threshold


def fit_head(inputs: Tensor, faulty: Tensor, *, width: int, dropout: float, epochs: int) -> Head:
    head = Head(inputs, width, dropout)
    orders = [torch.randperm(len(inputs)) for _ in range(epochs)]
    batches = [batch for order in orders for batch in torch.split(order, 256)]
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=len(batches))
    targets = 0.002 + 0.996 * faulty.float()  # A few "real" pictures are truly unfit.
    for batch in batches:
        optimiser.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(head(inputs[batch]), targets[batch])
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    return head.eval().requires_grad_(False)


class Network(nn.Module):
    def __init__(self, features: Features, not_skin: Head, blurred: Head) -> None:
        super().__init__()
        self.features, self.not_skin, self.blurred = features, not_skin, blurred
        self.eval()

    def forward(self, thumbnail: Tensor, detail: Tensor) -> Tensor:
        both = torch.cat([self.features(thumbnail), detail], dim=1)
        return torch.cat([self.not_skin(both), self.blurred(detail)])

    def export(self, path: Path, thumbnail: Tensor, detail: Tensor, about: dict[str, str]) -> None:
        program = torch.onnx.export(
            self, (thumbnail, detail), output_names=["scores"], dynamo=True, verbose=False
        )
        if program is None:
            raise RuntimeError("PyTorch exported no model")
        for node in program.model.graph:  # Each names the source file that it came from.
            node.metadata_props.clear()
        program.model.metadata_props.update(about)
        program.save(path, external_data=False)
