"""Builds the graph that a command runs, from files, options and, for a replay, the session."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dermaflow import config
from dermaflow.protocols import Command, Finding
from dermaflow.runtime import Node
from dermaflow.runtime.catalog import find_type, unknown
from dermaflow.runtime.draft import Draft, Entry, GraphError, NodeDraft
from dermaflow.runtime.graph import Graph, type_of

SHIPPED = Path(config.__file__).parent


def find_yaml(name: str, what: str, shipped_in: Path) -> Path:
    """The user's file of that name or, failing that, the shipped one."""
    shipped = {path.stem: path for path in sorted(shipped_in.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name.lower() in shipped:
        return shipped[name.lower()]
    if Path(name).is_dir():
        raise GraphError(f"{name} is a folder, not a {what} file")
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise GraphError(f"there is no {what} file {name}")
    raise GraphError(unknown(what, name, shipped))


def read_graph(name: str) -> Draft:
    return Draft.read(find_yaml(name, "graph", SHIPPED))


def adjust(
    draft: Draft,
    profiles: Sequence[str] | None,
    assignments: Sequence[str] | None,
    pictures: bool = False,
    folder: Path = Path(),
) -> Draft:
    wanted = pictures and "pictures" not in draft.nodes
    for profile in [*(profiles or []), *(["pictures"] if wanted else [])]:
        name = str(folder / profile) if (folder / profile).is_file() else profile
        draft.apply_profile(find_yaml(name, "profile", SHIPPED / "profiles"))
    for assignment in assignments or []:
        draft.assign(assignment, folder)
    return draft


def add_recorder(draft: Draft, path: Path, assignments: list[str] | None) -> None:
    """Records what cannot be computed again, such as captures and commands, and the findings."""
    graph = Graph(draft)
    replayed = {link.stream for link in graph.links if not graph.nodes[link.reader].cls.live_only}
    streams = [
        f"{name}.{port}"
        for name, spec in graph.nodes.items()
        for port, kind in spec.outputs.items()
        if spec.is_source
        or issubclass(kind, Command | Finding)
        or (spec.cls.live_only and f"{name}.{port}" in replayed)
    ]
    body = {"type": "session.recorder", "path": path, "inputs": {"streams": streams}}
    draft.add("recorder", body, "--record")
    adjust(draft, None, assignments)


def take_out_live_nodes(draft: Draft) -> dict[str, tuple[type[Node], NodeDraft]]:
    """Removes the devices and whatever else deals with the outside, and returns them."""
    taken = {}
    for name, node in list(draft.nodes.items()):
        with suppress(ValueError):  # `Graph` will report an unknown type, with any other fault.
            if (cls := find_type(type_of(node))).live_only:
                taken[name] = cls, node
                draft.remove(name)
    return taken


def rewire(draft: Draft, new_feeds: Mapping[str, Sequence[str]]) -> set[str]:
    """Puts new feeds in place of old, and returns the old ones that some input had."""
    replaced = set()
    for node in draft.nodes.values():
        for port, entry in node.inputs.items():
            replaced |= new_feeds.keys() & set(entry.as_names())
            rewired = [new for feed in entry.as_names() for new in new_feeds.get(feed, [feed])]
            node.inputs[port] = Entry(rewired, entry.where)
    return replaced
