"""Changes to a checked graph that make `analyze` quicker, and leave its results as they are."""

import os
from copy import deepcopy

from dermaflow.cli.graphs import rewire
from dermaflow.models.card import SHIPPED, Card, model_folder
from dermaflow.nodes.dermoscopy.detector import Detector, Turn
from dermaflow.runtime.catalog import is_built_in
from dermaflow.runtime.draft import Draft, Entry
from dermaflow.runtime.graph import Graph, NodeSpec

WHERE = "analyze"
MOST_THREADS = 8
LEAST_TO_SHARE = 8
"""With fewer files, a second detector would take longer to load than it saves."""


def skip_unseen_renderings(draft: Draft, graph: Graph) -> None:
    """Takes out a SAVE node if only models of white light read it."""
    for name in _of_type(graph, "dermoscopy.save"):
        readers = [graph.nodes[link.reader] for link in graph.links if link.sender == name]
        if all(map(_reads_white_light, readers)):
            inputs = [link for link in graph.links if (link.reader, link.input) == (name, "frames")]
            feeds = [link.stream for link in inputs]
            rewire(draft, {f"{name}.{port}": feeds for port in graph.nodes[name].outputs})
            draft.remove(name)


def use_every_core(draft: Draft, graph: Graph, files: int) -> None:
    """Two detectors that take turns do much more than one with twice the threads."""
    cores = min(os.cpu_count() or 1, MOST_THREADS)
    # Another's node may ask who sent a finding. Or it may make several frames of one, and their
    # findings would then come one detector's after the other's.
    is_stock = all(is_built_in(spec.type_name) for spec in graph.nodes.values())
    may_share = is_stock and cores > 1 and files >= LEAST_TO_SHARE
    for name in _of_type(graph, "dermoscopy.detector"):
        node, twin = draft.nodes[name], f"{name}-2"
        if "threads" in node.settings:
            continue
        is_shared = may_share and twin not in draft.nodes
        node.put("threads", Entry(cores // 2 if is_shared else cores, WHERE))
        if is_shared:
            draft.nodes[twin] = deepcopy(node)
            for place, each in enumerate([name, twin]):
                draft.nodes[each].put("turn", Entry(Turn(place, 2), WHERE))
            rewire(draft, {f"{name}.findings": [f"{name}.findings", f"{twin}.findings"]})


def _of_type(graph: Graph, type_name: str) -> list[str]:
    return [name for name, spec in graph.nodes.items() if spec.type_name == type_name]


def _reads_white_light(spec: NodeSpec) -> bool:
    if spec.cls is not Detector or not isinstance(config := spec.config, Detector.Config):
        return False
    return Card.read(model_folder(config.model or SHIPPED)).input == "rgb"
