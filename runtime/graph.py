"""A checked graph: every type found, every setting valid, every port rightly wired."""

import graphlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dermaflow.protocols import Message
from dermaflow.protocols.messages import Delivery
from dermaflow.runtime.catalog import find_type, is_file_type, read_code, unknown
from dermaflow.runtime.draft import Draft, Entry, GraphError, NodeDraft
from dermaflow.runtime.node import Feed, Node, SettingError, Settings, Source
from dermaflow.runtime.ports import Control, Output


@dataclass(frozen=True)
class NodeSpec:
    name: str
    type_name: str
    cls: type[Node]
    config: Settings
    settings: dict[str, Any]
    """The plain values that `config` is made from."""
    outputs: dict[str, type[Message]]
    draft: NodeDraft
    code: bytes | None

    def differs(self, other: "NodeSpec") -> bool:
        essence = attrgetter("type_name", "settings", "code")
        return bool(essence(self) != essence(other))

    @property
    def is_source(self) -> bool:
        return issubclass(self.cls, Source)

    def fault(self, key: str, problem: str) -> str:
        return _fault(self.name, self.draft, key, problem)


@dataclass(frozen=True)
class Link:
    sender: str
    output: str
    reader: str
    input: str
    kind: str
    delivery: Delivery
    keep: int
    control: bool
    """Stands outside the rules on cycles, readiness and end of stream."""

    @cached_property
    def stream(self) -> str:
        return f"{self.sender}.{self.output}"

    def __str__(self) -> str:
        return f"{self.stream} -> {self.reader}.{self.input}"


class Graph:
    """Raises `GraphError` with every fault found. `nodes` run from upstream to downstream.

    The nodes named in `unchecked` are not asked to look at their files and devices.
    """

    def __init__(self, draft: Draft, *, live: bool = True, unchecked: Collection[str] = ()) -> None:
        self.live = live
        self.whole = self
        """The graph that this is one host's part of."""
        self._faults: list[str] = []
        self._removed = set(draft.removed)
        specs = {name: self._resolve(name, node) for name, node in draft.nodes.items()}
        self._refuse_faults()
        self.nodes = {name: spec for name, spec in specs.items() if spec}
        self._prune()
        self.links = [link for spec in self.nodes.values() for link in self._wire(spec)]
        self._sort()
        self._refuse_faults()
        for spec in self.nodes.values():
            if spec.name not in unchecked:
                self._ask(spec)
        if not any(spec.is_source for spec in self.nodes.values()):
            self._faults.append("the graph has no source, so nothing would flow")
        self._refuse_faults()

    def as_written(self) -> dict[str, Any]:
        """The graph as plain values, with its profiles applied and any secrets masked."""
        nodes: dict[str, Any] = {
            name: {"type": spec.type_name, "inputs": {}}
            | spec.config.model_dump(mode="json", exclude_unset=True)
            for name, spec in self.nodes.items()
        }
        for link in self.links:
            nodes[link.reader]["inputs"].setdefault(link.input, []).append(link.stream)
        live_only = [name for name, spec in self.nodes.items() if spec.cls.live_only]
        return {"nodes": nodes, "live_only": live_only, "removed": sorted(self._removed)}

    def message_makers(self) -> dict[str, bytes | None]:
        """Each type, with its code, that defines messages which any reader may meet."""
        return {
            spec.type_name: spec.code
            for spec in self.whole.nodes.values()
            if any(not kind.__module__.startswith("dermaflow.") for kind in spec.outputs.values())
        }

    def _refuse_faults(self) -> None:
        if self._faults:
            raise GraphError("\n".join(self._faults))

    def _resolve(self, name: str, draft: NodeDraft) -> NodeSpec | None:
        try:
            type_name = type_of(draft)
            code = read_code(type_name)
            cls = find_type(type_name, code)
        except ValueError as error:
            self._faults.append(_fault(name, draft, "type", str(error)))
            return None
        try:
            settings = _settings(cls.Config, draft.settings)
            config = cls.Config(**settings)
            return NodeSpec(
                name,
                type_name,
                cls,
                config,
                settings,
                cls.outputs(config),
                draft,
                code,
            )
        except SettingError as error:
            self._faults.append(_fault(name, draft, error.key, error.problem))
        except ValidationError as error:
            for key, problem in _problems(error, name, cls.Config):
                self._faults.append(_fault(name, draft, key, problem))
        return None

    def _feeds(self, entry: Entry | None) -> list[str]:
        feeds = entry.as_names() if entry else []
        return [feed for feed in feeds if self._removed.isdisjoint([feed, feed.split(".")[0]])]

    def _prune(self) -> None:
        """Takes out the nodes that have lost what they work on to a removed node."""
        while (
            starved := {name for spec in self.nodes.values() for name in self._starved(spec)}
            - self._removed
        ):
            self._removed |= starved
            self.nodes = {name: spec for name, spec in self.nodes.items() if name not in starved}

    def _starved(self, spec: NodeSpec) -> list[str]:
        """The node's name if it has nothing left to do, or else those of its idle outputs."""
        entries = spec.draft.inputs
        wired = [
            port
            for name, port in spec.cls.inputs().items()
            if name in entries and entries[name].value and not isinstance(port, Control)
        ]
        lost = [port for port in wired if not self._feeds(entries[port.name])]
        if lost and (lost == wired or not all(port.optional for port in lost)):
            return [spec.name]
        outputs = spec.cls.ports(Output).values()
        return [f"{spec.name}.{output.name}" for output in outputs if output.needs in lost]

    def _wire(self, spec: NodeSpec) -> Iterator[Link]:
        ports = spec.cls.inputs()
        joined = {
            port.name: join.name for join in spec.cls.joins().values() for port in join.inputs
        }
        for name in [name for name in spec.draft.inputs if name not in ports]:
            self._faults.append(spec.fault(f"inputs.{name}", unknown("input", name, ports)))
        for name, port in ports.items():
            feeds = self._feeds(spec.draft.inputs.get(name))
            problems = [self._mismatch(feed, port.kind) for feed in feeds]
            if not feeds and not port.optional:
                problems.append(f"missing: wire it to an output of {port.kind.__name__}")
            if not hasattr(spec.cls, handler := f"on_{joined.get(name, name)}"):
                problems.append(f"{spec.cls.__name__} has no method {handler}")
            if any(problems):
                self._faults += [spec.fault(f"inputs.{name}", text) for text in problems if text]
                continue
            for feed in feeds:
                sender, _, output = feed.partition(".")
                from_source, control = self.nodes[sender].is_source, isinstance(port, Control)
                delivery = port.delivery
                if not self.live and (from_source or not control):
                    # A replayed command takes its recorded place among the frames.
                    delivery, control = "lossless", False
                elif delivery == "lossless" and from_source:
                    delivery = "buffered"  # No reader delays a live source.
                kind = self.nodes[sender].outputs[output].__name__
                yield Link(sender, output, spec.name, name, kind, delivery, port.keep, control)

    def _mismatch(self, feed: str, wanted: type[Message]) -> str | None:
        sender, _, output = feed.partition(".")
        kind = self.nodes[sender].outputs.get(output) if sender in self.nodes else None
        if kind is None:
            known = [f"{name}.{port}" for name, spec in self.nodes.items() for port in spec.outputs]
            return unknown("output", feed, known)
        if not issubclass(kind, wanted):
            return f"takes {wanted.__name__}, but {feed} sends {kind.__name__}"
        return None

    def _sort(self) -> None:
        data = [link for link in self.links if not link.control]
        upstream = {name: [k.sender for k in data if k.reader == name] for name in self.nodes}
        try:
            order = list(graphlib.TopologicalSorter(upstream).static_order())
        except graphlib.CycleError as error:
            cycle = error.args[1]
            link = next(k for k in data if [k.sender, k.reader] == cycle[-2:])
            problem = f"a cycle: {' -> '.join(cycle)}. Only a control port may point upstream"
            self._faults.append(self.nodes[link.reader].fault(f"inputs.{link.input}", problem))
        else:
            self.nodes = {name: self.nodes[name] for name in order}

    def _ask(self, spec: NodeSpec) -> None:
        feeds: dict[str, list[Feed]] = {port: [] for port in spec.cls.inputs()}
        for link in self.links:
            if link.reader == spec.name:
                sender = self.nodes[link.sender]
                kind = sender.outputs[link.output]
                feeds[link.input].append(Feed(sender.cls, sender.config, link.output, kind))
        try:
            spec.cls.check(spec.config, feeds)
        except SettingError as error:
            self._faults.append(spec.fault(error.key, error.problem))
        except (OSError, RuntimeError) as error:  # What pathlib makes of a path it cannot follow.
            self._faults.append(spec.fault("", str(error)))


def type_of(draft: NodeDraft) -> str:
    """The node's type, with the file of a `file.py:Class` made absolute."""
    if draft.type is None:
        raise ValueError("missing: `dermaflow nodes` lists the types")
    name = str(draft.type.value)
    return str(_absolute(Path(name), draft.type.folder)) if is_file_type(name) else name


def _fault(name: str, draft: NodeDraft, key: str, problem: str) -> str:
    head, _, rest = key.partition(".")
    entry = draft.inputs.get(rest) if head == "inputs" else draft.settings.get(head)
    path = f"nodes.{name}.{key}".rstrip(".")
    return f"{entry.where if entry else draft.where}: {path}: {problem}"


def _settings(model: type[Settings], entries: dict[str, Entry]) -> dict[str, Any]:
    """Plain values for `model`, with each path made absolute from where it was written."""
    values = {key: entry.value for key, entry in entries.items()}
    try:
        config = model(**values)
    except ValidationError as error:
        for problem in error.errors():
            key = str(problem["loc"][0]) if problem["loc"] else ""
            if values.get(key) is not None and (text := entries[key].text) is not None:
                meant = {"literal_error": text.strip().lower(), "tuple_type": [text]}
                values[key] = meant.get(problem["type"], text)
        config = model(**values)
    for key, entry in entries.items():
        if isinstance(path := getattr(config, key, None), Path):
            values[key] = _absolute(path, entry.folder)
    return values


def _absolute(path: Path, folder: Path) -> Path:
    # Path.expanduser would raise for ~name, where there is no such user.
    return (folder / os.path.expanduser(path)).absolute()  # noqa: PTH111


def _problems(
    error: ValidationError, node: str, model: type[Settings]
) -> Iterator[tuple[str, str]]:
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            yield key, unknown("setting", key, [*model.model_fields, "inputs", "type"])
        elif problem["type"] == "missing":
            yield key, f"missing: give it in the file, or with --set {node}.{key}=..."
        else:
            yield key, problem["msg"].removeprefix("Value error, ")
