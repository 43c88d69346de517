"""Finds the class that a node's `type` names."""

import difflib
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType

from dermaflow.runtime.node import Node

BUILT_IN = "dermaflow.nodes"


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


def find_type(name: str) -> type[Node]:
    """The class for a built-in `family.kind`, or for `path/to/file.py:Class`."""
    if is_file_type(name):
        file, _, class_name = name.rpartition(":")
        classes = _node_classes(_load_file(Path(file)))
        if class_name not in classes:
            raise ValueError(unknown("node class", class_name, classes))
        return classes[class_name]
    if is_built_in(name) and (node := _built_in(name)):
        return node
    raise ValueError(unknown("node type", name, built_in_types()))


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
def _load_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"dermaflow_plugin_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"there is no file {file}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"{file} cannot be imported: {type(error).__name__}: {error}") from error
    return module
