"""Copies a large array on two cores, since one alone cannot keep the memory busy."""

import threading
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from numpy.typing import NDArray

LEAST_SPLIT_BYTES = 2 << 20
"""A smaller copy is over before a thread has woken."""
OWN_SHARE = 0.55
"""Over half, since the helper starts late."""

Piece = tuple[NDArray[Any], NDArray[Any], SimpleQueue[None]]


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """The two have the same shape and dtype."""
    if source.nbytes < LEAST_SPLIT_BYTES:
        target[...] = source
        return
    cut, offered = round(len(source) * OWN_SHARE), _helper()
    done: SimpleQueue[None] = SimpleQueue()
    offered.put((target[cut:], source[cut:], done))
    target[:cut] = source[:cut]
    with suppress(Empty):
        _copy(*offered.get_nowait())  # No core was free for the helper.
    done.get()


@cache
def _helper() -> SimpleQueue[Piece]:
    def work() -> None:
        while True:
            _copy(*offered.get())

    offered: SimpleQueue[Piece] = SimpleQueue()
    threading.Thread(target=work, name="copier", daemon=True).start()
    return offered


def _copy(target: NDArray[Any], source: NDArray[Any], done: SimpleQueue[None]) -> None:
    target[...] = source
    done.put(None)
