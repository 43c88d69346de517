"""Builds the graph that a command runs, from files, options and, for a replay, the session."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dermaflow import config
from dermaflow.protocols import Command, Finding
from dermaflow.runtime import Output, Source
from dermaflow.runtime.catalog import find_type, unknown
from dermaflow.runtime.draft import Draft, Entry, GraphError
from dermaflow.runtime.graph import Graph, type_of

SHIPPED = Path(config.__file__).parent


def find_yaml(name: str, what: str, shipped_in: Path) -> Path:
    """The user's file of that name or, failing that, the shipped one."""
    shipped = {path.stem: path for path in sorted(shipped_in.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name.lower() in shipped:
        return shipped[name.lower()]
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise GraphError(f"there is no {what} file {name}")
    raise GraphError(unknown(what, name, shipped))


def read_graph(name: str) -> Draft:
    return Draft.read(find_yaml(name, "graph", SHIPPED))


def adjust(
    draft: Draft, profiles: list[str] | None, assignments: list[str] | None, pictures: bool = False
) -> Draft:
    for profile in [*(profiles or []), *(["pictures"] if pictures else [])]:
        draft.apply_profile(find_yaml(profile, "profile", SHIPPED / "profiles"))
    for assignment in assignments or []:
        draft.assign(assignment)
    return draft


def add_recorder(draft: Draft, path: Path, assignments: list[str] | None) -> None:
    """Records what cannot be computed again (captures and commands) and what was shown."""
    streams = [
        f"{name}.{port}"
        for name, spec in Graph(draft).nodes.items()
        for port, kind in spec.outputs.items()
        if spec.is_source or issubclass(kind, Command | Finding)
    ]
    body = {"type": "session.recorder", "path": path, "inputs": {"streams": streams}}
    draft.add("recorder", body, "--record")
    adjust(draft, None, assignments)


def sources(draft: Draft) -> dict[str, type[Source]]:
    found = {}
    for name, node in draft.nodes.items():
        try:
            cls = find_type(type_of(node))
        except ValueError:
            continue  # `Graph` will report it, with the rest.
        if issubclass(cls, Source):
            found[name] = cls
    return found


def rewire(draft: Draft, new_feed: Callable[[str], str | None]) -> None:
    """Gives each input the feed that `new_feed` names in place of its own, if it names one."""
    for node in draft.nodes.values():
        for port, entry in node.inputs.items():
            feeds: list[Any] = entry.value if isinstance(entry.value, list) else [entry.value]
            rewired = [new_feed(str(feed)) or feed for feed in feeds if feed is not None]
            node.inputs[port] = Entry(rewired, entry.where)


def replace_sources(draft: Draft, by_kind: dict[type, str], keep: str) -> None:
    """Feeds the graph from the outputs in `by_kind`, and takes out every source but `keep`."""
    replaced = {name: cls for name, cls in sources(draft).items() if name != keep}
    feeds = {
        f"{name}.{port}": by_kind.get(output.kind)
        for name, cls in replaced.items()
        for port, output in cls.ports(Output).items()
    }
    rewire(draft, feeds.get)
    for name in replaced:
        draft.remove(name)


def remove_recorders(draft: Draft) -> None:
    for name, node in list(draft.nodes.items()):
        if node.type and node.type.value == "session.recorder":
            draft.remove(name)
