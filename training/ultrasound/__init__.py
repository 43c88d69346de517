"""Trains and judges classifiers of ultrasound scans."""

from typing import get_args

from dermaflow.models.ultrasound_card import Architecture
from dermaflow.training.ultrasound.evaluation import evaluate
from dermaflow.training.ultrasound.pipeline import train

__all__ = ["ARCHITECTURES", "evaluate", "train"]

ARCHITECTURES: tuple[str, ...] = get_args(Architecture)
