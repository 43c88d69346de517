import inspect
from typing import TYPE_CHECKING, Annotated

from typer import Argument

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo
    from rich.table import Table

    from dermaflow.runtime import Node


def nodes(
    type_name: Annotated[
        str | None, Argument(metavar="[TYPE]", help="Show this type's ports and settings in full.")
    ] = None,
) -> None:
    """List the node types and their settings.

    \b
    dermaflow nodes
    dermaflow nodes camera.folder
    dermaflow nodes my_nodes.py:Mirror
    """
    from rich.console import Console

    from dermaflow.runtime import Settings
    from dermaflow.runtime.catalog import find_type, known_types

    console = Console(markup=False, highlight=False)
    if type_name:
        node = find_type(type_name)
        console.print(inspect.getdoc(node), _ports(node), _settings(node), sep="\n")
        return
    table = _table("type", "what it does", "settings")
    for name, node in known_types().items():
        settings = [key for key in _fields(node) if key not in Settings.model_fields]
        table.add_row(name, (inspect.getdoc(node) or "").partition("\n")[0], ", ".join(settings))
    console.print(table, "`dermaflow nodes TYPE` explains a type's ports and settings.")


def _ports(node: "type[Node]") -> "Table":
    from dermaflow.runtime import Control, Output

    table = _table("port", "direction", "message", "delivery")
    for name, port in node.inputs().items():
        direction = "control" if isinstance(port, Control) else "input"
        delivery = port.delivery + (", optional" if port.optional else "")
        table.add_row(name, direction, port.kind.__name__, delivery)
    for name, output in node.ports(Output).items():
        table.add_row(name, "output", output.kind.__name__)
    return table


def _settings(node: "type[Node]") -> "Table":
    from pydantic_core import to_json

    from dermaflow.runtime import Settings

    table = _table("setting", "default", "meaning")
    fields, meanings = _fields(node), node.Config.field_help()
    for name in sorted(fields, key=Settings.model_fields.__contains__):
        field = fields[name]
        default = field.get_default(call_default_factory=True)
        shown = "(required)" if field.is_required() else to_json(default).decode().strip('"')
        table.add_row(name, shown, " ".join(meanings[name].split()))
    return table


def _fields(node: "type[Node]") -> "dict[str, FieldInfo]":
    """Those that a graph may set: the rest are a command's own way to talk to a node."""
    return {name: field for name, field in node.Config.model_fields.items() if not field.exclude}


def _table(*headings: str) -> "Table":
    from rich import box
    from rich.table import Table

    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[0].no_wrap = True
    return table
