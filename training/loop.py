"""The training loop. A step depends only on the seed and its number, so resuming is exact."""

import time
from collections import defaultdict
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from dermaflow.training.batches import Batches
from dermaflow.training.recipes import Recipe
from dermaflow.training.tasks import Task

CHECKPOINT_VERSION = 2
CHECKPOINT_EVERY_S = 120
WARM_UP_STEPS = 60
COOL_DOWN_SHARE = 0.5
AVERAGED_STEPS = 100


class DivergedError(RuntimeError):
    pass


def fit(
    task: Task,
    checkpoint: Path,
    *,
    epochs: int,
    seed: int,
    device: str,
    compiled: bool = False,
    decay: float = 0.05,
) -> tuple[Any, float]:
    """Trains, or goes on from `checkpoint`. Returns the averaged network, and its epochs."""
    torch.manual_seed(seed)
    network = task.network(pretrained=not checkpoint.exists())
    for module in (network, *task.teachers):
        module.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(_parameter_groups(network, task.recipe, decay), fused=True)
    average = deepcopy(network).requires_grad_(False)
    parts = {"network": network, "average": average, "optimiser": optimiser}
    done = _restore(checkpoint, parts) if checkpoint.exists() else 0
    if compiled:
        # Blocks differ in their rate of stochastic depth, so each is compiled by itself.
        torch.compiler.config.recompile_limit = 64
        for layer in network.layers()[1:]:
            layer.compile(dynamic=False)

    batches = Batches(task, seed)
    per_epoch = batches.per_epoch
    steps = epochs * per_epoch
    bfloat16 = _has_bfloat16(device)
    means, values = _floats(average), _floats(network)
    console = Console(stderr=True)
    losses, saved_at, saving_s = [], time.monotonic(), 0.0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(checkpoint.stem, total=steps, completed=done)
        for step, (step_seed, batch) in enumerate(batches.load(range(done, steps), device), done):
            epoch, index = divmod(step, per_epoch)
            torch.manual_seed(step_seed)
            inputs, targets = tree_map(lambda part: part.to(device, non_blocking=True), batch)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate_share(step, steps)
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                output, targets = network(*tree_leaves(inputs)), task.teach(targets)
            loss = task.loss(output, targets)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            if not nn.utils.clip_grad_norm_(network.parameters(), 1).isfinite():
                raise DivergedError(f"training diverged in epoch {epoch + 1}")
            optimiser.step()
            torch._foreach_lerp_(means, values, max(1 / AVERAGED_STEPS, 8 / (8 + step)))

            losses.append(loss.item())
            progress.advance(bar)
            unsaved_s = time.monotonic() - saved_at
            # On a GPU an epoch can take less time than saving it.
            worth_saving = index + 1 == per_epoch and unsaved_s > 20 * saving_s
            if worth_saving or unsaved_s > CHECKPOINT_EVERY_S or step + 1 == steps:
                _store(checkpoint, parts, step + 1)
                saving_s = time.monotonic() - saved_at - unsaved_s
                console.print(
                    f"{checkpoint.stem}: epoch {(step + 1) / per_epoch:.1f} of {epochs},"
                    f" loss {np.mean(losses):.3f}"
                )
                losses, saved_at = [], time.monotonic()
    return average.cpu().eval(), round(max(done, steps) / per_epoch, 1)


def find_device(choice: str) -> str:
    if choice == "cuda" and not torch.cuda.is_available():
        raise ValueError("--device cuda: torch finds no CUDA device on this computer")
    return "cuda" if choice != "cpu" and torch.cuda.is_available() else "cpu"


def rate_share(step: int, steps: int) -> float:
    """Rises, holds, then falls to nothing. While it holds, the number of epochs may be changed."""
    rising = (step + 1) / min(WARM_UP_STEPS, steps / 4)
    return min(rising, 1, (steps - step) / (COOL_DOWN_SHARE * steps))


def _parameter_groups(network: Any, recipe: Recipe, decay: float) -> list[dict[str, Any]]:
    layers = network.layers()
    rates = dict.fromkeys(network.parameters(), recipe.head_rate)
    rates |= dict.fromkeys(network.body.parameters(), recipe.rate)
    for depth, layer in enumerate(layers):
        rate = recipe.rate * recipe.layer_decay ** (len(layers) - 1 - depth)
        rates |= dict.fromkeys(layer.parameters(), rate)
    if recipe.frozen:
        # Tokens that enter below the frozen layers would pull gradients through all of them.
        for parameter in network.body.parameters(recurse=False):
            parameter.requires_grad_(False)
        for layer in layers[: recipe.frozen]:
            layer.requires_grad_(False)
    groups = defaultdict(list)
    for parameter, rate in rates.items():
        if parameter.requires_grad:
            groups[rate, decay * (parameter.ndim > 1)].append(parameter)
    return [
        {"params": parameters, "peak": rate, "weight_decay": weight_decay}
        for (rate, weight_decay), parameters in groups.items()
    ]


def _has_bfloat16(device: str) -> bool:
    """Whether the hardware has it: where it is emulated, it is far slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _floats(network: nn.Module) -> list[Tensor]:
    return [value for value in network.state_dict().values() if value.is_floating_point()]


def _store(checkpoint: Path, parts: dict[str, Any], steps: int) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    unfinished = checkpoint.with_suffix(".part")
    torch.save(state | {"version": CHECKPOINT_VERSION, "steps": steps}, unfinished)
    unfinished.replace(checkpoint)


def _restore(checkpoint: Path, parts: dict[str, Any]) -> int:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    if state["version"] != CHECKPOINT_VERSION:
        raise ValueError(
            f"{checkpoint} is from another version of dermaflow: train in a new folder"
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return int(state["steps"])
