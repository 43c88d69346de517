import errno

import pytest

from dermaflow.clinic import backlog
from dermaflow.protocols import Origin, SetMode

COMMAND = SetMode(origin=Origin(source="console", seq=0, time_ns=0), mode="save")


def refuse(*_):
    raise OSError(errno.ENOSPC, "full")


@pytest.mark.parametrize("has_room", [True, False])
def test_what_waits_reaches_a_successor_or_is_counted(tmp_path, monkeypatch, caplog, has_room):
    monkeypatch.setattr(backlog, "has_room", lambda *_: has_room)
    killed, written, gaps = backlog.Backlog(tmp_path, "keeper", int), [], []
    killed.hold("console.modes", COMMAND)
    with pytest.raises(OSError, match="full"):
        killed.write_messages(refuse)
    successor = backlog.Backlog(tmp_path, "keeper", int)
    successor.write_messages(lambda _, message: written.append(message))
    successor.write_events(lambda gap: gaps.append(gap.facts["count"]))
    assert (written, gaps) == (([COMMAND], []) if has_room else ([], [1]))
    assert ("a restart would lose" in caplog.text) != has_room
    assert list(tmp_path.iterdir()) == []
