"""A message as JSON with its arrays beside it: the form it has on links and in sessions."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from dermaflow.protocols.messages import Message


def split(message: Message) -> tuple[bytes, list[NDArray[Any]]]:
    """The message's JSON, in which each array field is a position in the returned list."""
    arrays: list[NDArray[Any]] = []
    return message.model_dump_json(context=arrays).encode(), arrays


def combine(kind: str, text: bytes, arrays: Sequence[NDArray[Any]]) -> Message:
    """Undoes `split`, validating everything."""
    if kind not in Message.kinds:
        raise ValueError(f"unknown kind of message {kind!r}")
    return Message.kinds[kind].model_validate_json(text, context=arrays)
