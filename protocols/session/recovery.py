"""Finds the damage in a session, and makes one plain, closed file of what is whole."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dermaflow.protocols.messages import Event
from dermaflow.protocols.session.layout import EVENTS, SessionError, part_number
from dermaflow.protocols.session.reader import Session
from dermaflow.protocols.session.writer import SessionWriter

RECOVER = "recover"
"""The node of the events that say what could not be recovered."""


def find_faults(session: Session) -> Iterator[str]:
    for number in session.missing_parts:
        yield str(session.ruined.get(number, f"part {number} is missing"))
    for entry in session.entries():
        try:
            entry.checked()
        except SessionError as error:
            yield str(error)


def recover_session(path: Path, out: Path) -> tuple[int, int]:
    """Returns how many rows were copied, and how many were damaged. Each loss is put on record."""
    if out.parent.resolve() == path.parent.resolve() and part_number(path, out.name):
        raise ValueError(f"{out} would be taken for a part of {path}: choose another name")
    copied = 0
    damaged: Counter[str | None] = Counter()
    with (
        Session(path, lazy=False) as session,
        SessionWriter(out, session.manifest, sealed=True) as writer,
    ):
        for entry in session.entries():
            try:
                stored, data = entry.checked()
            except SessionError:
                is_known = entry.part.sound[entry.number] and entry.stream != EVENTS
                damaged[session.streams[entry.stream] if is_known else None] += 1
                continue
            ends_a_part = entry.stream == EVENTS and not Event.model_validate_json(stored).node
            if not ends_a_part:
                writer.append(entry.stream, entry.time_ns, stored, [data])
                copied += 1
        losses = [f"part {number} was missing" for number in session.missing_parts]
        losses += [f"{damaged.total()} rows were damaged"] if damaged else []
        for text in losses:
            writer.note(Event(time_ns=session.start_ns, node=RECOVER, kind="alarm", text=text))
        for stream, count in damaged.items():
            if stream:
                writer.note(Event.gap(session.start_ns, RECOVER, stream, count))
    return copied, damaged.total()


def has_losses(session: Session) -> bool:
    """Whether a part or a row is known to be lost, now or before the session was recovered."""
    recovered_in_part = any(event.node == RECOVER for event in session.events)
    return bool(session.missing_parts or session.unsound_rows or recovered_in_part)
