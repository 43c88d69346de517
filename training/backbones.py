"""Pretrained backbones. Fetching one that is not here is the only connection training makes."""

import os
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError

FOLDER_VARIABLE = "DERMAFLOW_BACKBONES"
"""Names a folder of NAME.safetensors files. While it is set, nothing is downloaded."""
HUB_FILE = "model.safetensors"


def create_backbone(name: str, pretrained: bool, **options: Any) -> Any:
    """As `timm.create_model`, which would ask the hub for news even of weights that it has."""
    if not pretrained:
        return timm.create_model(name, **options)
    if (file := _local_weights(name)) is None:
        try:
            return timm.create_model(name, pretrained=True, **options)
        except Exception as error:  # The hub's client has many ways to say that it is offline.
            raise OSError(
                f"the backbone {name} could not be downloaded ({type(error).__name__}). Without a "
                f"connection, set {FOLDER_VARIABLE} to a folder that holds {name}.safetensors"
            ) from error
    try:
        overlay = {"file": str(file)}
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise ValueError(f"{file} is damaged, or does not hold the weights of {name}") from error


def fetch_backbone(name: str) -> None:
    """Downloads its weights, unless they are here."""
    if _local_weights(name) is None:
        create_backbone(name, pretrained=True, num_classes=0)


def _local_weights(name: str) -> Path | None:
    if folder := os.environ.get(FOLDER_VARIABLE):
        file = Path(folder, f"{name}.safetensors")
        if not file.is_file():
            raise ValueError(
                f"{FOLDER_VARIABLE} is set, and there is no {file}: "
                f"save {HUB_FILE} of timm/{name} on Hugging Face under that name"
            )
        return file
    cached = try_to_load_from_cache(f"timm/{name}", HUB_FILE)
    return Path(cached) if isinstance(cached, str) else None
