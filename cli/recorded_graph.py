"""The graph that a session holds. It may come from anyone, so it runs no code and picks no file."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import JsonValue

from dermaflow.models.card import Card, ShippedName, model_folder
from dermaflow.protocols.session import Session
from dermaflow.runtime.catalog import find_type, is_built_in
from dermaflow.runtime.draft import Draft, Entry, NodeDraft

MOST_NODES = 32
"""Each is a process."""
Facts = dict[str, JsonValue]


def read_recorded_graph(session: Session) -> Draft:
    graph, path = session.manifest.graph, session.path
    if not graph:
        raise ValueError(f"{path} holds no graph: name one with --graph")
    draft = Draft(removed=set(graph["removed"]))
    for name, body in graph["nodes"].items():
        if name in graph["live_only"]:
            draft.remove(name)
        elif is_built_in(body["type"]) and not find_type(body["type"]).runs_code:
            draft.add(name, body, _where(session))
        else:
            raise ValueError(
                f"{path} was recorded with the node {body['type']!r}, whose code is not built in. "
                "Code is never run on a session's word: name a graph with --graph"
            )
    if len(draft.nodes) > MOST_NODES:
        raise ValueError(f"{path} has a graph of over {MOST_NODES} nodes: name one with --graph")
    return draft


def vet_files(draft: Draft, session: Session, scratch: Path) -> Iterator[str]:
    """Deals with each file that the session names, and the user has not. Yields what to tell them.

    A calibration comes from the session's own copy. A model or rendering is used only if it has the
    fingerprint that was recorded, and nothing is told of one that has not.
    """
    for name, node in draft.nodes.items():
        facts = session.facts.get(name, {})
        ever = [each.facts for each in session.events if (each.node, each.kind) == (name, "facts")]
        recorded = {k: e.value for k, e in node.settings.items() if e.where == _where(session)}
        if isinstance(threads := recorded.get("threads"), int):
            node.put("threads", Entry(min(threads, os.cpu_count() or 1), _where(session)))
        for key, value in recorded.items():
            if not value or not _names_a_file(node, key, value):
                continue
            if key == "calibration" and facts.get(key):
                (copy := scratch / f"{name}.json").write_text(json.dumps(facts[key]))
                node.put(key, Entry(copy, _where(session)))
            elif key == "renderings":
                del node.settings[key]
                yield f"The view's own renderings are left out: --set {name}.{key}=[...] adds them."
            elif not any(_has_fingerprint(node, key, value, each) for each in ever):
                raise ValueError(
                    f"{session.path} was recorded with {name}.{key}={value!r}, which is not here "
                    "as it was then. No other file is used on a session's word: name one with "
                    f"--set {name}.{key}=..."
                )


def _where(session: Session) -> str:
    return f"{session.path} (its recorded graph; --graph gives another)"


def _type_of(node: NodeDraft) -> str:
    return str(node.type and node.type.value)


def _names_a_file(node: NodeDraft, key: str, value: object) -> bool:
    def has_path(annotation: Any) -> bool:
        return annotation is Path or any(map(has_path, get_args(annotation)))

    if (_type_of(node), key) == ("dermoscopy.save", "mode"):
        from dermaflow.imaging.save.modes import is_file

        return is_file(str(value))
    field = find_type(_type_of(node)).Config.model_fields.get(key)
    is_shipped = key == "model" and value in get_args(ShippedName)
    return field is not None and has_path(field.annotation) and not is_shipped


def _has_fingerprint(node: NodeDraft, key: str, value: object, facts: Facts) -> bool:
    with suppress(OSError, ValueError, RuntimeError):
        path = Path(str(value)).expanduser()
        match _type_of(node), key:
            case "dermoscopy.detector" | "dermoscopy.melanoma", "model" if "model" in facts:
                card = Card.read(model_folder(path))
                return facts["model"] in [card.name(tier) for tier in card.tiers]
            case "ultrasound.sonogram", "model" if "model" in facts:
                from dermaflow.models.ultrasound_card import UltrasoundCard

                return facts["model"] == UltrasoundCard.read(path).name
            case "dermoscopy.save", "mode" if "rendering" in facts and path.is_file():
                from dermaflow.imaging.save import Enhancer

                basis = node.settings["basis"].value if "basis" in node.settings else None
                uncalibrated = Enhancer(str(path), None, basis).rendering
                return uncalibrated in (whole := str(facts["rendering"]), whole.rpartition("+")[0])
    return False
