"""What a running graph looks like in a terminal."""

import time
from collections import deque
from typing import Self

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from dermaflow.protocols.messages import Event
from dermaflow.runtime.board import STATUSES
from dermaflow.runtime.member import Member
from dermaflow.runtime.supervisor import Supervisor

REFRESH_S = 0.5
LOG_EVERY_S = 10.0
"""How often progress is written where the output is a file or a pipe."""
STYLES = {
    **dict.fromkeys(["starting", "restarting", "warning"], "yellow"),
    **dict.fromkeys(["troubled", "failed", "alarm"], "bold red"),
    "running": "green",
}


class StatusDisplay:
    """A table of the nodes for a live run, and a progress bar for any other."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._console = Console(highlight=False, markup=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._progress = Progress(*Progress.get_default_columns(), MofNCompleteColumn())
        self._task = self._progress.add_task("Frames", total=None)
        self._history: deque[tuple[float, list[_Reading]]] = deque(maxlen=5)
        self._next_refresh = 0.0
        self._told_of_stop = False

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def conclude(self) -> None:
        if not self._supervisor.graph.live:
            self._console.print(self._bar())
        self._console.print(_summary(self._supervisor))

    def update(self, events: list[Event]) -> None:
        for event in events:
            line = Text(f"{event.node}: {event.text}", STYLES.get(event.kind, ""))
            self._console.print(line, soft_wrap=True)
        if self._supervisor.interruptions and not self._told_of_stop:
            self._told_of_stop = True
            self._console.print("Finishing the frames in flight. Ctrl-C again stops at once.")
        if (now := time.monotonic()) < self._next_refresh:
            return
        view = self._table(now) if self._supervisor.graph.live else self._bar()
        if self._console.is_terminal:
            self._live.update(view, refresh=True)
        elif self._next_refresh:
            self._console.print(view)
        self._next_refresh = now + (REFRESH_S if self._console.is_terminal else LOG_EVERY_S)

    def _bar(self) -> RenderableType:
        vitals = [member.vitals for member in self._supervisor.members]
        total = max(node.steps_expected for node in vitals) or None
        self._progress.update(self._task, total=total, completed=min(node.steps for node in vitals))
        return self._progress.get_renderable()

    def _table(self, now: float) -> RenderableType:
        members = self._supervisor.members
        self._history.append((now, [_Reading(member) for member in members]))
        (then, before), (_, after) = self._history[0], self._history[-1]
        table = _table("per s", "ms each", "dropped", "queue", "restarts", "CPU", "MB")
        for member, old, new in zip(members, before, after, strict=True):
            handled, elapsed_s = new.handled - old.handled, max(now - then, 1e-9)
            tallies = [t for link, t in self._supervisor.links if link.reader == member.spec.name]
            table.add_row(
                *_name_and_state(member),
                f"{handled / elapsed_s:.1f}",
                _milliseconds((new.busy_s - old.busy_s) / handled if handled else None),
                str(sum(tally.dropped for tally in tallies)),
                str(sum(tally.depth for tally in tallies)),
                str(member.restarts),
                f"{max(new.cpu_s - old.cpu_s, 0) / elapsed_s:.0%}",
                f"{(member.memory_bytes or 0) / 1e6:.0f}",
            )
        return Group(table, *_findings(self._supervisor))


class _Reading:
    def __init__(self, member: Member) -> None:
        self.handled: int = member.vitals.handled
        self.busy_s: float = member.vitals.processing.total_s
        self.cpu_s = member.cpu_s or 0.0


def _summary(supervisor: Supervisor) -> RenderableType:
    table = _table("messages", "ms each", "dropped", "errors", "restarts")
    for member in supervisor.members:
        vitals = member.vitals
        dropped = sum(t.dropped for link, t in supervisor.links if link.reader == member.spec.name)
        counts = map(str, (dropped, vitals.errors, member.restarts))
        table.add_row(
            *_name_and_state(member),
            str(vitals.handled),
            _milliseconds(vitals.processing.mean_s),
            *counts,
        )
    lines = _findings(supervisor)
    for link, tally in supervisor.links:
        if tally.dropped:
            expected = link.delivery == "latest"
            verb = "skipped, to keep up," if expected else "LOST"
            text = f"{link}: {verb} {tally.dropped} of {tally.sent}"
            lines.append(Text(text, "" if expected else STYLES["alarm"]))
    if supervisor.errors:
        text = f"Errors: {supervisor.errors}. Each has an `error` line that gives the cause."
        lines.append(Text(text, STYLES["warning"]))
    last_alarms = {alarm.node: alarm.text for alarm in supervisor.alarms}
    lines += [Text(f"{node}: {text}", STYLES["alarm"]) for node, text in last_alarms.items()]
    return Group(table, *lines)


def _findings(supervisor: Supervisor) -> list[Text]:
    lines = []
    for member in supervisor.members:
        counts = zip(member.vitals.findings, STATUSES, strict=True)
        if tally := ", ".join(f"{count} {status}" for count, status in counts if count):
            line = Text(f"{member.spec.name}: {tally}")
            if latency_s := member.vitals.latency.mean_s:
                line.append(f"; {latency_s * 1000:.0f} ms from capture on average")
            if member.vitals.simulated:
                line.append(" SIMULATED", "bold magenta")
            lines.append(line)
    return lines


def _table(*numbers: str) -> Table:
    table = Table("node", "state", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table


def _name_and_state(member: Member) -> tuple[str, Text]:
    return member.spec.name, Text(member.state, STYLES.get(member.state, ""))


def _milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1000:.1f}"
