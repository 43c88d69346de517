"""A run's batches. Each depends only on the seed and its step, whichever process draws it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from dermaflow.training.tasks import Task


class Batches(Dataset[tuple[int, Any]]):
    def __init__(self, task: Task, seed: int) -> None:
        self._task = task
        self._seed = seed
        self.per_epoch = math.ceil(len(task.pool.samples) / task.recipe.batch)

    def __getitem__(self, step: int) -> tuple[int, Any]:
        """A seed for the step's own randomness, and its batch."""
        size, (epoch, index) = self._task.recipe.batch, divmod(step, self.per_epoch)
        order = self._task.pool.epoch(np.random.default_rng([self._seed, 0, epoch]))
        samples = [order[(index * size + i) % len(order)] for i in range(size)]
        rng = np.random.default_rng([self._seed, 1, step])
        return int(rng.integers(2**62)), self._task.batch(samples, rng)

    def load(self, steps: range, device: str) -> Iterable[tuple[int, Any]]:
        """A GPU leaves the cores free to draw ahead. Forked, they share the pictures in memory."""
        if device == "cpu":
            return map(self.__getitem__, steps)
        return DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=torch.get_num_threads(),
            pin_memory=True,
            multiprocessing_context="fork",
        )
