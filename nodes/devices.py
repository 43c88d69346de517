"""What the sources of live devices share: telling a sound stream from a lost or frozen one."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dermaflow.protocols import Origin, Record
from dermaflow.runtime import Source

MOST_BAD_IN_A_ROW = 5


class Scaled(Record):
    """The shape of frame that the scale in the settings is taken to be of."""

    scale: tuple[float | None, ...]
    shape: tuple[int, ...]


class FrozenError(OSError):
    """A device keeps sending one frame."""


class Vigil:
    """Keeps its source `troubled` from when a device fails until it sends a sound frame."""

    def __init__(self, source: Source, device: str, frozen_s: float | None) -> None:
        self._source = source
        self._device = device
        self._frozen_s = frozen_s
        self._outage: str | None = None
        self._previous: NDArray[Any] | None = None
        self._still_since = 0.0
        self._bad_in_a_row = 0
        self._scaled = source.recall(Scaled)
        self._warned_of: tuple[int, ...] | None = None

    def is_news(self, error: OSError) -> bool:
        """Notes an outage. False if it is the one that was noted last."""
        news, self._outage = str(error) != self._outage, str(error)
        self._source.set_trouble(f"{error}; trying again")
        return news

    def is_fresh(self, data: NDArray[Any]) -> bool:
        """Whether to pass a frame on. Raises FrozenError once it has been the same for too long."""
        now = time.monotonic()
        if not self._frozen_s or self._previous is None or not _same(data, self._previous):
            self._previous, self._outage, self._still_since = data, None, now
        elif now - self._still_since > self._frozen_s:
            problem = "is frozen or covered: it sends one frame over and over"
            raise FrozenError(f"the {self._device} {problem}")
        return not self._outage  # Reconnecting does not make an old frame new.

    def note_sound(self) -> None:
        self._bad_in_a_row = 0
        self._source.set_trouble(None)

    def report_bad(self, origin: Origin, error: Exception) -> None:
        self._bad_in_a_row += 1
        if self._bad_in_a_row >= MOST_BAD_IN_A_ROW:
            self._source.set_trouble(f"the {self._device} sends nothing but bad frames")
        self._source.fail(origin, error)

    def scale_holds(self, shape: tuple[int, ...], *scale: float | None) -> bool:
        """A stated scale is of the first frame's size. Another may be a crop, or a resampling."""
        if not self._scaled or self._scaled.scale != scale:  # A swap may have stated another.
            self._scaled = Scaled(scale=scale, shape=shape)
            self._source.remember(self._scaled)
        if shape not in (self._scaled.shape, self._warned_of):
            self._warned_of = shape
            text = "the %s's frames have changed size, so the scale in its settings is not used"
            self._source.log.warning(text, self._device)
        return shape == self._scaled.shape


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    middle = len(first) // 2  # One row nearly always settles it.
    return (
        first.shape == second.shape
        and np.array_equal(first[middle], second[middle])
        and np.array_equal(first, second)
    )
