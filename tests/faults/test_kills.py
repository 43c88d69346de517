"""Random SIGKILLs and SIGSTOPs, several at once, over every node of a graph under load."""

import json
import os
import random
import re
import signal
import statistics
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import httpx

from dermaflow.clinic import read_session
from dermaflow.clinic.store import ExamStore
from dermaflow.protocols.exams import MOST_PER_LESION

BACK_WITHIN_S = 3
CAPTURE_EVERY = 10
CALM_EVERY = 25


@dataclass
class Strike:
    pid: int
    signal: signal.Signals
    at: float
    in_a_row: int
    ready_at_beat: int | None = None


class Striker:
    """A node is back when a new process has started it and is serving its links."""

    def __init__(self, program, inside, seed):
        self.program, self.inside, self.chance = program, inside, random.Random(seed)
        self.down = {}
        self.struck = Counter()
        self.back_s = {signal.SIGKILL: [], signal.SIGSTOP: []}
        self.worst_s = Counter()
        self.between = lambda: None

    def strike(self, count, mean_gap_s, most_down):
        self.calm()
        turns = []
        for number in range(1, count + 1):
            self.wait(self.chance.expovariate(1 / mean_gap_s))
            turns = turns or self.chance.sample(list(self.inside.nodes), len(self.inside.nodes))
            kind = signal.SIGSTOP if self.chance.random() < 0.3 else signal.SIGKILL
            while not self._try(turns[-1], kind, most_down):
                self.wait(0.01)
            turns.pop()
            if number % CALM_EVERY == 0:
                self.calm()
        self.calm()

    def calm(self):
        """Waits until every node is back and handles messages again."""
        self.program.until(lambda: self.wait(0) or not self.down)
        before = {name: vitals.handled for name, vitals in self.inside.nodes.items()}
        nodes = self.inside.nodes
        self.program.until(lambda: all(nodes[name].handled > before[name] + 3 for name in nodes))

    def wait(self, seconds):
        until = time.monotonic() + seconds
        while True:
            self.between()
            for name, strike in list(self.down.items()):
                self._follow(name, strike)
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.01))

    def report(self):
        parts = []
        for kind, times in self.back_s.items():
            parts += [f"{kind.name} back in {statistics.median(times):.2f} s (median)"]
            parts += [f"{max(times):.2f} s (worst)"]
        parts += [f"{name} {seconds:.1f} s" for name, seconds in self.worst_s.most_common()]
        parts += [f"load average {os.getloadavg()[0]:.0f}"]
        return f"{self.struck.total()} strikes on {len(self.struck)} nodes: {', '.join(parts)}"

    def _follow(self, name, strike):
        vitals = self.inside.nodes[name]
        assert time.monotonic() - strike.at < 60, f"{name} is not back\n{self.program.output}"
        if vitals.pid not in (0, strike.pid) and vitals.ready:
            if strike.ready_at_beat is None:
                strike.ready_at_beat = vitals.heartbeats
            elif vitals.heartbeats > strike.ready_at_beat:
                self.back_s[strike.signal].append(took_s := time.monotonic() - strike.at)
                self.worst_s[name] = max(self.worst_s[name], took_s)
                del self.down[name]

    def _try(self, name, kind, most_down):
        """A node may be struck again while it starts, but not so often as to be given up on."""
        pid, last = self.inside.nodes[name].pid, self.down.get(name)
        if last and (pid == last.pid or last.in_a_row == 2):
            return False
        if not pid or (not last and len(self.down) >= most_down):
            return False
        os.kill(pid, kind)
        self.down[name] = Strike(pid, kind, time.monotonic(), last.in_a_row + 1 if last else 1)
        self.struck[name] += 1
        return True


def closing(program, striker):
    """Stops the graph, and checks that the strikes cost nothing but counted frames."""
    status = program.interrupt()
    said = [json.loads(line) for line in program.output.splitlines()]
    [summary] = [line for line in said if "nodes" in line]
    assert {name: node["restarts"] for name, node in summary["nodes"].items()} == striker.struck
    assert {node["state"] for node in summary["nodes"].values()} == {"finished"}
    alarms = [line["message"] for line in said if line["level"] == "alarm" and line["node"]]
    assert [alarm for alarm in alarms if not alarm.startswith("has lost")] == []
    assert status == bool(alarms)
    assert "Traceback" not in program.output
    return summary["links"]


def reading(feed, node_type, **settings):
    return {"type": node_type, "inputs": {"frames": feed}, **settings}


def test_strikes_tear_no_frame_leak_nothing_and_lose_nothing_uncounted(
    run, insides, lines, tmp_path, full, seed, figure
):
    camera = {"count": 10**9, "fps": 30, "side": 1440 if full else 300}
    witnesses = {
        "every": reading("camera.frames", "Witness", delay_s=0.004),
        "newest": reading("camera.frames", "Newest", delay_s=0.05),
        "patient": reading("camera.frames", "Patient", delay_s=0.004),
        "far_every": reading("relay.out", "Witness", delay_s=0.01),
        "far_newest": reading("copier.out", "Newest", delay_s=0.05),
        "far_patient": reading("copier.out", "Patient", delay_s=0.004),
    }
    program = run(
        "--log=json",
        camera={"type": "Counter", "capture_every": CAPTURE_EVERY, **camera},
        relay=reading("camera.frames", "Relay", delay_s=0.005),
        copier=reading("relay.out", "Copier"),
        **witnesses,
    )
    inside = insides(program)
    striker = Striker(program, inside, seed)
    striker.calm()
    descriptors = program.process.num_fds()
    striker.strike(500 if full else 27, mean_gap_s=0.1, most_down=4)

    (tmp_path / "out/pause").touch()
    links = inside.links.values()
    program.until(lambda: all(t.sent == t.received + t.missed and not t.depth for t in links))
    program.until(lambda: not any(inside.holds.cells))
    program.until(lambda: not list(inside.folder.glob("outbox-*/[0-9]*")))
    program.until(lambda: program.process.num_fds() <= descriptors)
    counts = closing(program, striker)

    captures, frames = {}, 0
    for name, node in witnesses.items():
        log = lines(f"{name}.log")
        link = counts[f"{node['inputs']['frames']} -> {name}.frames"]
        came = [(e["life"], e.get("seq", e.get("failed"))) for e in log if "life" in e]
        frames += len(came)
        captures[name] = {(life, seq) for life, seq in came if seq % CAPTURE_EVERY == 0}
        assert all(entry.get("whole", True) for entry in log)
        # What the witness wrote down agrees with the counters. It repeats what it died with.
        repeats = striker.struck[name]
        assert 0 <= len(came) - link["received"] <= repeats
        assert sum(entry.get("gap", 0) for entry in log) >= link["dropped"]
        if node["inputs"]["frames"] == "camera.frames":
            assert len(set(came)) + link["dropped"] == link["sent"]
    taken = captures["every"]
    assert all(seen == taken for seen in captures.values())
    assert all((life, seq - CAPTURE_EVERY) in taken for life, seq in taken if seq)
    figure(striker.report())
    figure(f"{frames} frames checked, none torn; all {len(taken)} captures reached all 6 readers")
    assert not full or max(striker.worst_s.values()) < BACK_WITHIN_S


class Operator:
    """Asks the console for a capture every two seconds."""

    def __init__(self, program, client):
        found = program.until(lambda: re.search(r"(http\S+)/\?token=([\w-]+)", program.output))
        self.client, self.next_at, self.tries = client, 0, Counter()
        client.base_url, client.headers = f"{found[1]}/api", {"Authorization": f"Bearer {found[2]}"}

    def command(self, kind, **fields):
        assert self.succeeds(kind, **fields)

    def succeeds(self, kind, timeout_s=90, **fields):
        return self.client.post(f"commands/{kind}", json=fields, timeout=timeout_s).is_success

    def capture(self, exam, lesion):
        """It does not wait for the answer, since nodes are to be struck meanwhile."""
        if time.monotonic() > self.next_at and self.tries[lesion] < MOST_PER_LESION - 1:
            self.next_at = time.monotonic() + 2
            self.tries[lesion] += 1
            modality = ["dermoscopy", "ultrasound"][self.tries[lesion] % 2]
            with suppress(httpx.TransportError):
                self.succeeds("TakeCapture", 0.05, exam=exam, lesion=lesion, of=modality)


def test_strikes_on_the_default_graph_cost_no_capture(
    launch, insides, lines, tmp_path, full, seed, figure
):
    light = [] if full else ["camera.width=640", "camera.height=360", "camera.fps=4", "probe.fps=3"]
    settings = [f"--set={setting}" for setting in ("console.port=0", *light)]
    program = launch("run", "--log=json", "--out=out", "--metrics-port=0", *settings)
    striker, store = (
        Striker(program, insides(program), seed),
        ExamStore(tmp_path / "recordings/exams"),
    )
    nodes = len(striker.inside.nodes)
    with httpx.Client(trust_env=False) as client:
        operator = Operator(program, client)
        striker.calm()
        operator.command("StartExam", operator="Test Operator", patient={"id": "TEST-1"})
        [exam] = program.until(store.ids)
        for lesion in range(1, 11 if full else 2):
            operator.command("AddLesion", exam=exam, body_site="Back")
            striker.between = lambda lesion=lesion: operator.capture(exam, lesion)
            striker.strike(50 if full else nodes, mean_gap_s=0.3, most_down=2 if full else 4)
        program.until(lambda: operator.succeeds("TakeCapture", exam=exam, lesion=lesion))
        operator.command("EndExam", exam=exam)
    program.until(lambda: store.record(exam).settled)
    closing(program, striker)

    record = store.record(exam)
    kept = {capture.number for capture in record.exam.captures if not capture.discarded}
    void = len(record.exam.captures) - len(kept)
    assert kept <= set(record.saved)
    assert void <= striker.struck["exam"]
    stored = read_session(store.session_path(exam), ["exam.frames", "exam.scans"])
    assert {message.origin.subject.capture for _, message in stored} == set(record.saved)
    errors = [line["reason"] for line in lines("results.jsonl") if line["status"] == "error"]
    assert all(reason.startswith("skipped:") for reason in errors)
    figure(striker.report())
    figure(
        f"{len(kept)} captures saved and in a verdict, {void} void; {len(errors)} frames skipped"
    )
    assert not full or max(striker.worst_s.values()) < BACK_WITHIN_S
