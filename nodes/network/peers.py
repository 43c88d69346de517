"""What both ends of a link between hosts need: their keys, and one clock."""

from pathlib import Path

from dermaflow.protocols import Record
from dermaflow.protocols.curve import Keys
from dermaflow.runtime import SettingError, Settings
from dermaflow.runtime.node import Run

CLOCK_SLACK_NS = 1_000_000


class PeerSettings(Settings):
    host: str
    """This host."""
    hosts: tuple[str, ...]
    """Every host. Each keeps the time of those before it."""
    keys: Path
    """This host's folder from `dermaflow keys`."""
    address: str
    """ADDRESS:PORT of the sender."""

    def load_keys(self) -> Keys:
        try:
            return Keys(self.keys, self.host, self.hosts)
        except (ValueError, OSError) as error:
            raise SettingError("keys", str(error)) from error

    def leads(self, other: str) -> bool:
        return self.hosts.index(self.host) < self.hosts.index(other)


class Ping(Record):
    """A receiver sends it a few times a second, and the sender returns it with its clock."""

    sent_ns: int
    """By the receiver's own clock, unshifted."""
    your_shift_ns: int | None = None
    """From a leading host: what the sender's host must add to its clock."""
    answered_ns: int = 0
    shift_ns: int = 0
    """What the sender's host had added to `answered_ns`."""


def follow(run: Run, shift_ns: int) -> None:
    if abs(run.shift_ns.value - shift_ns) > CLOCK_SLACK_NS:
        run.shift_ns.value = shift_ns
