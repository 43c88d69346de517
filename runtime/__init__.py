"""Nodes, graphs, and the supervisor that runs them."""

from dermaflow.runtime.harness import Harness
from dermaflow.runtime.node import Feed, Node, SettingError, Settings, Source
from dermaflow.runtime.ports import Control, Input, Join, Output

__all__ = [
    "Control",
    "Feed",
    "Harness",
    "Input",
    "Join",
    "Node",
    "Output",
    "SettingError",
    "Settings",
    "Source",
]
