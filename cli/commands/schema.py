import json
from typing import Annotated, Any, Literal

from typer import Argument, echo


def schema(
    of: Annotated[Literal["graph", "messages"], Argument(help="What to describe.")] = "graph",
) -> None:
    """Print the JSON Schema of graph files, for editors, or of the messages.

    \b
    dermaflow schema > graph.schema.json
    Then begin a graph with: # yaml-language-server: $schema=graph.schema.json
    """
    from pydantic import TypeAdapter

    from dermaflow.protocols import Message
    from dermaflow.protocols.parcels import HEADER
    from dermaflow.runtime.catalog import known_types

    types = known_types()  # Which also defines their kinds of message.
    if of == "graph":
        described = _graph_schema(types)
    else:
        adapters: list[TypeAdapter[Any]] = [HEADER, *map(TypeAdapter, Message.kinds.values())]
        for adapter in adapters:
            adapter.rebuild()
        _, described = TypeAdapter.json_schemas([(each, "validation", each) for each in adapters])
    echo(
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema"} | described, indent=1
        )
    )


def _graph_schema(types: dict[str, Any]) -> dict[str, Any]:
    from dermaflow.runtime.draft import REMOVE_SIMULATOR
    from dermaflow.runtime.hosts import HostEntry

    feeds = {"type": ["string", "array", "null"], "items": {"type": "string"}}
    definitions: dict[str, Any] = {}
    cases = []
    for name, node in types.items():
        settings = node.Config.model_json_schema(ref_template=f"#/$defs/{name}.{{model}}")
        definitions |= {f"{name}.{key}": value for key, value in settings.pop("$defs", {}).items()}
        # A profile or --set may give what the file does not.
        settings.pop("required", None)
        settings["description"] = node.__doc__
        settings["properties"] |= {
            "type": {"const": name},
            "inputs": _closed(dict.fromkeys(node.inputs(), feeds)),
        }
        named = {"type": "object", "properties": {"type": {"const": name}}, "required": ["type"]}
        cases.append({"if": named, "then": settings})
    type_name = {"anyOf": [{"enum": list(types)}, {"type": "string", "pattern": r"\.py:\w+$"}]}
    body = {"type": "object", "properties": {"type": type_name}, "allOf": cases}
    node = {"anyOf": [body, {"enum": [None, REMOVE_SIMULATOR]}]}
    top = {
        "nodes": {"type": "object", "additionalProperties": node},
        "hosts": {"type": "object", "additionalProperties": HostEntry.model_json_schema()},
    }
    return {"title": "dermaflow graph or profile", **_closed(top), "$defs": definitions}


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}
