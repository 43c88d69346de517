"""What every message has in common, and the messages that belong to no one modality."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Modality = Literal["dermoscopy", "ultrasound"]
Delivery = Literal["latest", "buffered", "lossless"]
Status = Literal["ok", "no_lesion", "uncertain", "rejected", "error"]
EXAM_ID = r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}"
ExamId = Annotated[str, Field(pattern=f"^{EXAM_ID}$")]


class Record(BaseModel):
    """A frozen value: a message, or a part of one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Subject(Record):
    """Whose a frame is. It names an exam and never a patient, so results may carry it."""

    exam: ExamId
    lesion: int | None = None
    capture: int | None = None


class Origin(Record):
    """Which capture a message came from. A derived message inherits it unchanged."""

    source: str
    """The node that captured it or, under `analyze`, the file."""
    restarts: int = 0
    seq: int
    time_ns: int
    """Capture time since the Unix epoch, on a clock that does not jump during a run."""
    simulated: bool = False
    file: str | None = None
    """The file it was read from, if any."""
    subject: Subject | None = None
    """Set on a capture. Any other frame's subject is found from its time: see `Timeline`."""

    @property
    def is_capture(self) -> bool:
        return bool(self.subject and self.subject.capture)


class Event(Record):
    """Something that happened in a run, as the terminal shows it and the session keeps it."""

    time_ns: int
    node: str
    kind: Literal["facts", "info", "warning", "alarm", "refusal", "gap", "continued", "end"]
    text: str = ""
    facts: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def gap(cls, time_ns: int, node: str, stream: str, count: int) -> Self:
        """`count` messages of `stream` are missing from a session at this point."""
        return cls(time_ns=time_ns, node=node, kind="gap", facts={"stream": stream, "count": count})

    @classmethod
    def restart(cls, time_ns: int, node: str, text: str, status: int) -> Self:
        """`node` has died with that exit status, and is being started again."""
        return cls(time_ns=time_ns, node=node, kind="warning", text=text, facts={"died": status})

    @property
    def is_restart(self) -> bool:
        return self.kind == "warning" and "died" in self.facts


class Message(Record):
    """Anything that crosses a link. The class name is its name on the wire and in sessions."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}
    modality: ClassVar[Modality | None] = None

    origin: Origin

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        known = Message.kinds.get(cls.__name__, cls)
        if known.__module__ != cls.__module__:
            raise TypeError(f"{known.__module__} already has a message named {cls.__name__}")
        Message.kinds[cls.__name__] = cls

    @property
    def essential(self) -> bool:
        """Whether every link must deliver this message, whatever its delivery."""
        return self.origin.is_capture


class Command(Message):
    """An instruction for a control port."""

    @property
    def essential(self) -> bool:
        return True


class Failure(Message):
    """Stands in for a message that could not be made, so that sinks can say why.

    Any data link may carry one. Nodes pass it on without their handlers seeing it.
    """

    node: str
    reason: str
    failed_modality: Modality | None = None

    @property
    def essential(self) -> bool:
        return True


class Finding(Message):
    """What was made of one frame. Its fields, less any arrays, are a line of results.jsonl."""

    status: Status
    reason: str | None = None
    probabilities: dict[str, float] | None = None
    malignancy: float | None = None
    refer: bool | None = None
    model: str | None = None
