"""Makes one plain, closed file of a session that is in parts, was killed, or is damaged."""

from pathlib import Path

from dermaflow.protocols.messages import Event
from dermaflow.protocols.session.layout import EVENTS, SessionError
from dermaflow.protocols.session.reader import Session
from dermaflow.protocols.session.writer import SessionWriter


def recover_session(path: Path, out: Path) -> tuple[int, int]:
    """Returns how many rows were copied, and how many were damaged. Each loss is put on record."""
    copied = damaged = 0
    with Session(path) as session, SessionWriter(out, session.manifest) as writer:
        for number in session.missing_parts:
            text = f"part {number} was missing"
            writer.note(Event(time_ns=session.start_ns, node="recover", kind="alarm", text=text))
        for entry in session.entries():
            try:
                stored, data = entry.stored()
            except SessionError:
                damaged += 1
                if 0 <= entry.stream < len(session.streams):
                    stream = session.streams[entry.stream]
                    writer.note(Event.gap(entry.time_ns, "recover", stream, 1))
                continue
            ends_a_part = entry.stream == EVENTS and not Event.model_validate_json(stored).node
            if not ends_a_part:
                writer.append(entry.stream, entry.time_ns, stored, [data])
                copied += 1
    return copied, damaged
