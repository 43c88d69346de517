"""Cuts one host's part out of a graph that is spread over several.

A node elsewhere that feeds this host is replaced, under its own name, by a receiver. One sender
serves whatever this host feeds to others. Nothing else in the runtime knows of hosts.
"""

from copy import deepcopy
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from dermaflow.protocols import Record
from dermaflow.runtime.catalog import unknown
from dermaflow.runtime.draft import Draft, GraphError
from dermaflow.runtime.graph import Graph


class HostEntry(Record):
    address: Annotated[str, Field(pattern=r"^[\w.-]+:[0-9]{1,5}$")]
    """Where it listens, and where the others find it, as ADDRESS:PORT."""
    nodes: tuple[str, ...] = ()
    """The nodes that run there. Any that no host lists run on the first."""


def read_hosts(draft: Draft) -> dict[str, HostEntry]:
    if draft.hosts is None:
        return {}
    where = draft.hosts.where
    try:
        hosts = TypeAdapter(dict[str, HostEntry]).validate_python(draft.hosts.value)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, ["hosts", *first["loc"]]))
        raise GraphError(f"{where}: {key}: {first['msg']}") from None
    placed: set[str] = set()
    for host, entry in hosts.items():
        for node in entry.nodes:
            if node in placed or node not in {*draft.nodes, *draft.removed}:
                problem = unknown("node", node, draft.nodes)
                problem = f"{node} is on two hosts" if node in placed else problem
                raise GraphError(f"{where}: hosts.{host}.nodes: {problem}")
            placed.add(node)
    return hosts


def part_for(draft: Draft, host: str, keys: Path) -> tuple[Draft, Graph]:
    """The draft of what `host` runs, and the whole graph."""
    hosts = read_hosts(draft)
    if host not in hosts:
        problem = unknown("host", host, hosts) if hosts else "the graph has no `hosts:`"
        raise GraphError(f"--host: {problem}")
    place = dict.fromkeys(draft.nodes, next(iter(hosts)))
    place |= {node: name for name, entry in hosts.items() for node in entry.nodes}
    # Another host's files and devices cannot be checked from here.
    whole = Graph(draft, unchecked={node for node in place if place[node] != host})
    crossing = [link for link in whole.links if place[link.sender] != place[link.reader]]
    part = deepcopy(draft)
    for node in draft.nodes:
        if place[node] != host or node not in whole.nodes:
            part.remove(node)
    shared = {"host": host, "hosts": list(hosts), "keys": keys}

    incoming = [link for link in crossing if place[link.reader] == host]
    for node in dict.fromkeys(link.sender for link in incoming):
        ports = {link.output: link.kind for link in incoming if link.sender == node}
        peer = {"peer": place[node], "address": hosts[place[node]].address}
        part.add(node, {"type": "network.receiver", "ports": ports, **peer, **shared}, "--host")

    routes: dict[str, dict[str, str]] = {}
    for link in crossing:
        if place[link.sender] == host:
            to = routes.setdefault(link.stream, {})
            if link.delivery != "latest" or place[link.reader] not in to:
                to[place[link.reader]] = "latest" if link.delivery == "latest" else "buffered"
    if routes:
        body = {"address": hosts[host].address, "routes": routes, "inputs": {"streams": [*routes]}}
        part.add("network", {"type": "network.sender", **body, **shared}, "--host")
    return part, whole
