"""Help for a model's fields, from the docstring under each."""

import ast
import inspect
from contextlib import suppress
from functools import cache
from itertools import pairwise

from pydantic import BaseModel, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


class Explained(BaseModel, defer_build=True):
    """As `use_attribute_docstrings`, which would parse each class's source at every start."""

    @classmethod
    def field_help(cls) -> dict[str, str]:
        texts = {name: text for base in cls.__mro__[::-1] for name, text in _docs(base).items()}
        fields = cls.model_fields.items()
        return {name: field.description or texts.get(name, "") for name, field in fields}

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        described = handler(schema)
        properties = handler.resolve_ref_schema(described)["properties"]
        for name, text in cls.field_help().items():
            if text and (key := cls.model_fields[name].alias or name) in properties:
                properties[key]["description"] = text
        return described


@cache
def _docs(model: type) -> dict[str, str]:
    found = {}
    if issubclass(model, BaseModel) and model is not BaseModel:
        with suppress(OSError, TypeError, SyntaxError):  # A class need not have source.
            source = inspect.getsource(model)
            tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
            definition = next(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found
