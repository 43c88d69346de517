"""Finds the class that a node's `type` names."""

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from dermaflow.runtime.node import Node

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = "dermaflow.nodes"
"""The package of the built-in nodes, and the entry-point group for others."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Words for a name that is not among `known`, with the nearest that is."""
    known = list(known)
    if nearest := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5):
        return f"unknown {what} {name!r}: did you mean {nearest[0]!r}?"
    return f"unknown {what} {name!r}: " + (f"choose from {', '.join(known)}" if known else "none")


def is_file_type(name: str) -> bool:
    return ".py:" in name


def is_built_in(name: str) -> bool:
    return name in _module_names()


def find_type(name: str, code: bytes | None = None) -> type[Node]:
    """The class for a built-in `family.kind`, another package's entry point or `file.py:Class`."""
    if is_file_type(name):
        file, _, class_name = name.rpartition(":")
        classes = _node_classes(_load_file(Path(file), code or read_code(name) or b""))
        if class_name not in classes:
            raise ValueError(unknown("node class", class_name, classes))
        return classes[class_name]
    if is_built_in(name) and (node := _built_in(name)):
        return node
    if name in (installed := _entry_points()):
        try:
            loaded = installed[name].load()
        except Exception as error:
            raise ValueError(f"{installed[name].value} cannot be imported: {error!r}") from error
        if not (isinstance(loaded, type) and issubclass(loaded, Node)):
            raise ValueError(f"{installed[name].value} is not a Node")
        return loaded
    raise ValueError(unknown("node type", name, [*built_in_types(), *installed]))


def read_code(name: str) -> bytes | None:
    """The file of a `file.py:Class` as it is now, so that a restart or a rollback runs the same."""
    if not is_file_type(name):
        return None
    if not (file := Path(name.rpartition(":")[0])).is_file():
        raise ValueError(f"there is no file {file}")
    return file.read_bytes()


def known_types() -> dict[str, type[Node]]:
    """The built-in types, and those of other packages that can be imported."""
    types = built_in_types()
    for name in _entry_points():
        with suppress(ValueError):
            types[name] = find_type(name)
    return types


def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=BUILT_IN)}


def built_in_types() -> dict[str, type[Node]]:
    return {name: node for name in _module_names() if (node := _built_in(name))}


def _built_in(name: str) -> type[Node] | None:
    classes = _node_classes(importlib.import_module(f"{BUILT_IN}.{name}"))
    return next(reversed(classes.values()), None)


@cache
def _module_names() -> list[str]:
    [root] = importlib.import_module(BUILT_IN).__path__
    return [
        f"{family.name}.{kind.name}"
        for family in pkgutil.iter_modules([root])
        for kind in pkgutil.iter_modules([str(Path(root, family.name))])
    ]


def _node_classes(module: ModuleType) -> dict[str, type[Node]]:
    return {
        name: member
        for name, member in vars(module).items()
        if isinstance(member, type)
        and issubclass(member, Node)
        and member.__module__ == module.__name__
    }


@cache
def _load_file(file: Path, code: bytes) -> ModuleType:
    module = ModuleType(f"dermaflow_plugin_{file.stem}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    sys.path.append(str(file.parent))  # For the modules beside it.
    try:
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        raise ValueError(f"{file} cannot be imported: {type(error).__name__}: {error}") from error
    return module
