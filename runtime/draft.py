"""A graph as it was written: a YAML file, with profiles and `--set` laid over it.

Every value remembers where it came from, so that `Graph` can name the file and the key of a fault.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from dermaflow.runtime.catalog import find_type, is_built_in, unknown

MOST_BYTES = 1 << 20
MOST_DEPTH = 16
REMOVE_SIMULATOR = "remove-simulator"
NODE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_NO_BREAK = "\N{NO-BREAK SPACE}".encode()
_LAYOUT = re.compile(rb"(?:^|:)(?: |%b)+" % _NO_BREAK, re.MULTILINE)


class GraphError(ValueError):
    """One or more faults in a graph, each on a line as `where: key: problem`."""


@dataclass(frozen=True)
class Entry:
    value: Any
    where: str
    text: str | None = None
    """A scalar as it was typed: a folder named 2024 or 007 is no number."""
    folder: Path = Path()
    """What a relative path starts from."""

    def as_names(self) -> list[str]:
        """One name, a list of them, or none."""
        values = self.value if isinstance(self.value, list) else [self.value]
        return list(dict.fromkeys(str(value) for value in values if value is not None))


@dataclass
class NodeDraft:
    where: str
    type: Entry | None = None
    inputs: dict[str, Entry] = field(default_factory=dict)
    settings: dict[str, Entry] = field(default_factory=dict)

    def put(self, key: str, entry: Entry) -> None:
        if key != "type":
            self.settings[key] = entry
            return
        if self.type and self.type.value != entry.value:
            self.settings.clear()
        self.type, self.where = entry, entry.where


@dataclass
class Draft:
    nodes: dict[str, NodeDraft] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    """Nodes that were taken out. Whatever cannot run without them goes too."""
    hosts: Entry | None = None
    keep_simulators: bool = False
    """For when every source is about to be replaced, and its branch is still wanted."""

    @classmethod
    def read(cls, file: Path) -> Self:
        draft = cls()
        draft._overlay(file, is_profile=False)
        return draft

    def apply_profile(self, file: Path) -> None:
        """A node with a `type` is replaced, one without is adjusted, and `null` removes it."""
        self._overlay(file, is_profile=True)

    def add(self, name: str, body: Mapping[str, Any], where: str) -> None:
        """Adds a node that is given as plain values."""
        if name in self.nodes or not NODE_NAME.fullmatch(name):
            raise GraphError(f"{where}: cannot add a node named {name!r}: the name is taken or bad")
        node = self.nodes[name] = NodeDraft(where)
        self.removed.discard(name)
        for key, value in body.items():
            if key == "inputs":
                node.inputs = {port: Entry(feeds, where) for port, feeds in value.items()}
            else:
                node.put(key, Entry(value, where))

    def remove(self, name: str) -> None:
        self.nodes.pop(name, None)
        self.removed.add(name)

    def assign(self, assignment: str, folder: Path = Path()) -> None:
        """Applies one `--set`: `node.key=value`, `node.inputs.port=other.port` or `node=null`."""
        target, equals, text = assignment.partition("=")
        where = f"--set {target}"
        name, *keys = target.strip().split(".")
        if not equals or not (keys or text == "null"):
            raise GraphError(f"{where}: write it as node.key=value")
        if not text:  # As an unset shell variable leaves it, which must not mean the default.
            raise GraphError(f"{where}: the value is empty; write null to unset it")
        if keys == ["inputs"]:
            raise GraphError(f"{where}: write it as node.inputs.port=other.port")
        if keys == ["type"] and NODE_NAME.fullmatch(name) and name not in self.nodes:
            self.add(name, {}, where)
        if name not in self.nodes:
            raise GraphError(f"{where}: {unknown('node', name, self.nodes)}")
        node, value = self.nodes[name], _typed(text)
        match keys:
            case []:
                self.remove(name)
            case ["inputs", port]:
                node.inputs[port] = Entry(value, where)
            case [key]:
                node.put(key, Entry(value, where, text, folder))
            case [key, inner]:
                outer = node.settings[key].value if key in node.settings else {}
                merged = (outer if isinstance(outer, dict) else {}) | {inner: value}
                node.put(key, Entry(merged, where))
            case _:
                raise GraphError(f"{where}: give a setting this deep as {{key: value}}")

    def _remove_by(self, name: str, word: str, where: str) -> None:
        if word == REMOVE_SIMULATOR:
            kind = self.nodes[name].type if name in self.nodes else None
            simulated = kind and is_built_in(str(kind.value)) and find_type(kind.value).simulated
            if simulated and not self.keep_simulators:
                self.remove(name)
        elif word.lower() not in ("null", "~"):
            problem = f"give its settings or, to take it out, null or {REMOVE_SIMULATOR}"
            raise GraphError(f"{where}: nodes.{name}: {problem}")
        elif name in self.nodes or name in self.removed:
            self.remove(name)
        else:
            raise GraphError(f"{where}: nodes.{name}: {unknown('node', name, self.nodes)}")

    def _overlay(self, file: Path, *, is_profile: bool) -> None:
        document = _Document(file)
        top = document.top()
        if "hosts" in top:
            self.hosts = document.entry(top["hosts"])
        for name, body in document.items(top["nodes"], "nodes") if "nodes" in top else ():
            where = document.where(body)
            if not NODE_NAME.fullmatch(name):
                raise GraphError(f"{where}: nodes.{name}: a name is letters, digits, _ and -")
            if is_profile and isinstance(body, yaml.ScalarNode):
                self._remove_by(name, body.value, where)
                continue
            keys = dict(document.items(body, f"nodes.{name}"))
            node = self.nodes.setdefault(name, NodeDraft(where))
            self.removed.discard(name)
            if "type" in keys:
                node.settings.clear()
                node.put("type", document.entry(keys.pop("type")))
            if "inputs" in keys:
                feeds = document.items(keys.pop("inputs"), f"nodes.{name}.inputs")
                node.inputs |= {port: document.entry(feed) for port, feed in feeds}
            node.settings |= {key: document.entry(value) for key, value in keys.items()}


class _Loader(yaml.SafeLoader):
    """Refuses the two ways in which a small file becomes a huge structure."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        alias = self.check_event(yaml.AliasEvent)
        if alias or self.depth >= MOST_DEPTH:
            problem = "aliases are not supported" if alias else f"nested over {MOST_DEPTH} deep"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":int"):
            if len(node.value) > 100:
                raise _refusal(node, "the number is too long")
            if node.value.isdecimal():  # YAML 1.1 would take the 0104 of a padded port for octal.
                return int(node.value)
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:
            raise _refusal(node, f"{node.value!r} is no {node.tag.rpartition(':')[2]}") from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise _refusal(node, "a key is given twice")
        return mapping


def _refusal(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Document:
    """A YAML file, with its line numbers."""

    def __init__(self, file: Path) -> None:
        self._file = file
        if file.stat().st_size > MOST_BYTES:
            raise GraphError(f"{file}: a graph or profile may be {MOST_BYTES >> 20} MiB at most")
        # Text from a web page is laid out with no-break spaces, which YAML takes for letters.
        text = _LAYOUT.sub(lambda gap: gap[0].replace(_NO_BREAK, b" "), file.read_bytes())
        try:
            self._loader = _Loader(text)
            self._root = self._loader.get_single_node()
        except yaml.YAMLError as error:
            raise self._invalid(error) from error

    def top(self) -> dict[str, yaml.Node]:
        top = dict(self.items(self._root, "the file")) if self._root else {}
        for key in top.keys() - {"nodes", "hosts"}:
            raise GraphError(f"{self.where(top[key])}: {unknown('key', key, ['nodes', 'hosts'])}")
        if not top:
            raise GraphError(f"{self._file}: there is no `nodes:` in it")
        return top

    def items(self, mapping: yaml.Node, name: str) -> Iterator[tuple[str, yaml.Node]]:
        if not isinstance(mapping, yaml.MappingNode):
            raise GraphError(f"{self.where(mapping)}: {name}: expected `key: value` pairs")
        seen = set()
        for key, value in mapping.value:
            if not isinstance(key, yaml.ScalarNode):
                raise GraphError(f"{self.where(key)}: {name}: a key is a plain name")
            if str(key.value) in seen:
                raise GraphError(f"{self.where(key)}: {name}.{key.value}: given twice")
            seen.add(str(key.value))
            yield str(key.value), value

    def entry(self, node: yaml.Node) -> Entry:
        try:
            value = self._loader.construct_document(node)
        except (yaml.YAMLError, ValueError) as error:
            raise self._invalid(error) from error
        text = node.value if isinstance(node, yaml.ScalarNode) else None
        return Entry(value, self.where(node), text, self._file.parent)

    def where(self, node: yaml.Node) -> str:
        return f"{self._file}:{node.start_mark.line + 1}"

    def _invalid(self, error: Exception) -> GraphError:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            line = error.problem_mark.line + 1
            problem = (
                "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
            )
            return GraphError(f"{self._file}:{line}: not valid YAML: {problem}")
        return GraphError(f"{self._file}: not valid YAML: {str(error).splitlines()[0]}")


def _typed(text: str) -> Any:
    """A number, truth value, null or bracketed collection as such, and anything else as typed."""
    with suppress(yaml.YAMLError, ValueError):
        value = yaml.load(text, _Loader)
        if text.startswith(("[", "{")) or (" " not in text and not isinstance(value, str | dict)):
            return value
    return text
