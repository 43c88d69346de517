import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat

from dermaflow.clinic.encoding import as_sent
from dermaflow.protocols import Command, ExamState, Failure, Message, Origin
from dermaflow.runtime import SettingError, Settings, Source

if TYPE_CHECKING:
    from dermaflow.protocols.session import Session
    from dermaflow.protocols.session.reader import Entry


class Replay(Source):
    """Plays a session. Each stream is an output under its recorded name, such as camera.frames."""

    class Config(Settings):
        path: Path
        """The session's first file."""
        streams: tuple[str, ...] | None = None
        """The streams to play; all of them by default."""
        speed: PositiveFloat | Literal["max"] = 1
        """A multiple of the recorded pace, or max."""
        from_s: float = Field(0, ge=0)
        """Seconds from the session's first message."""
        to_s: PositiveFloat | None = None
        """Where to stop, in the same seconds."""
        loop: bool = False
        """Play again and again. Each lap counts as a restart of the source, later in time."""

    config: Config

    @classmethod
    def outputs(cls, config: Config) -> dict[str, type[Message]]:
        from dermaflow.protocols.session import Session, SessionError

        try:
            with Session(config.path) as session:
                session.require_streams(config.streams)
                kinds = session.manifest.streams
        except SessionError as error:
            raise SettingError("path", str(error)) from error
        return {name: Message.kinds.get(kinds[name], Message) for name in config.streams or kinds}

    def acquire(self) -> None:
        from dermaflow.protocols.session import Session

        config = self.config
        with Session(config.path) as session:
            positions = session.select(config.streams, config.from_s, config.to_s)
            if not len(positions):
                problem = f"nothing to play then: the session lasts {session.duration_s:.1f} s"
                raise SettingError("from_s", problem)
            # What was set before the range, such as the lesion or the mode, still holds in it.
            lasting = {*session.streams_of(ExamState), *session.streams_of(Command)}
            earlier = session.select(lasting & set(config.streams or lasting), 0, config.from_s)
            if not config.loop:
                self.expect(len(earlier) + len(positions))
            for entry in map(session.entry, earlier):
                self.host.send(session.streams[entry.stream], read_entry(session, entry))
            first_ns = session.entry(positions[0]).time_ns
            span_ns = session.entry(positions[-1]).time_ns - first_ns
            lap_ns = span_ns + (span_ns // max(len(positions) - 1, 1) or 10**9)
            began = time.monotonic()
            for lap in itertools.count() if config.loop else [0]:
                for entry in map(session.entry, positions):
                    message = _in_lap(read_entry(session, entry), lap, lap_ns)
                    if config.speed != "max":
                        due_s = (message.origin.time_ns - first_ns) / 1e9 / config.speed
                        self.sleep(began + due_s - time.monotonic())
                    self.host.send(session.streams[entry.stream], message)


def read_entry(session: "Session", entry: "Entry") -> Message:
    """The message as it was sent or, if it is damaged, a `Failure` in its place."""
    try:
        return as_sent(entry.message())
    except ValueError as error:
        stream = session.streams[entry.stream]
        kind = Message.kinds.get(session.manifest.streams[stream], Message)
        return Failure(
            origin=Origin(source=stream.partition(".")[0], seq=-1, time_ns=entry.time_ns),
            node="replay",
            reason=str(error),
            failed_modality=kind.modality,
        )


def _in_lap(message: Message, lap: int, lap_ns: int) -> Message:
    origin = message.origin
    later = {"restarts": origin.restarts + lap, "time_ns": origin.time_ns + lap * lap_ns}
    return message.model_copy(update={"origin": origin.model_copy(update=later)})
