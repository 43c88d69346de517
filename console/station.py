"""Everything that the node gives the server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dermaflow.clinic.peer import Peer
from dermaflow.console.bedside import Bedside, Refusal
from dermaflow.protocols import Command


@dataclass(frozen=True)
class Station:
    bedside: Bedside
    send: Callable[[Command], Refusal]
    """Puts a command into the graph with a new origin. Any thread may call it."""
    modes: Mapping[str, str]
    """The renderings that the view may be switched to, and what each shows."""
    models: Mapping[str, Path]
    """The models that an exam may be run again with. The page knows their names only."""
    worklist: Peer | None = None
