"""What a running graph looks like to a log collector: one JSON object a line."""

import json
import time
from datetime import UTC, datetime

from dermaflow.protocols.messages import Event
from dermaflow.runtime.supervisor import Supervisor


class JsonLog:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def say(self, text: str) -> None:
        _write(time.time_ns(), "info", None, text)

    def update(self, events: list[Event]) -> None:
        for event in events:
            _write(event.time_ns, event.kind, event.node, event.text)

    def conclude(self) -> None:
        supervisor = self._supervisor
        nodes = {
            member.spec.name: {
                "state": member.state,
                "messages": member.vitals.handled,
                "errors": member.vitals.errors,
                "restarts": member.restarts,
            }
            for member in supervisor.members
        }
        links = {
            str(link): {"sent": tally.sent, "received": tally.received, "dropped": tally.dropped}
            for link, tally in supervisor.links
        }
        level, text = ("info", "finished") if supervisor.succeeded else ("alarm", "failed")
        _write(time.time_ns(), level, None, text, nodes=nodes, links=links)


def _write(time_ns: int, level: str, node: str | None, text: str, **fields: object) -> None:
    when = datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat()
    line = {"time": when, "level": level, "node": node, "message": text, **fields}
    print(json.dumps(line), flush=True)
