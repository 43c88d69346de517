"""One sender and its readers, in each system. `with_NAME.py` is the whole program for one."""

import json
import os
import sys
import timeit
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from programs import seconds_for
from tables import advantage, number, spread, table

from dermaflow.protocols import Frame, Origin, wire
from links.trial import SIZES, Phase

SYSTEMS = "dermaflow", "dora", "ezmsg", "pyzmq", "iceoryx2"
RIVALS = "dora", "ezmsg"
LENDERS = "dermaflow", "dora", "iceoryx2"
READERS = 1, 2, 3
WAYS = "copied", "borrowed"
SMALL, LARGE = ["200 B"], ["4K", "1080p", "RF frame"]
"""The sizes that share a launch. The largest is first, so that its backlog delays nothing paced."""


def launch(system, sizes, readers, scratch):
    """Yields each phase, its latencies in µs, its rate, and its CPU µs a message."""
    ways = WAYS if system in LENDERS and sizes != SMALL else WAYS[:1]
    phases = [Phase(*each, paced) for paced in (False, True) for each in product(sizes, ways)]
    with TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        (folder / "plan.json").write_text(json.dumps({"readers": readers, "phases": phases}))
        program = Path(__file__).with_name(f"with_{system}.py")
        seconds_for([sys.executable, program], cwd=folder, env=os.environ | {"TRIAL": name})
        logs = [dict(np.load(path)) for path in folder.glob("reader-*.npz")]
        sent = [json.loads((folder / f"sent-{n}.json").read_text()) for n in range(len(phases))]
    rows, spent = (np.concatenate([log[key] for log in logs]) for key in ("rows", "cpu_s"))
    for index, (phase, (count, cpu_s)) in enumerate(zip(phases, sent, strict=True)):
        _, _, left, arrived = rows[rows[:, 0] == index].T
        assert len(left) == count * readers or system == "dora", f"{system} lost messages"
        cpu_s += spent[spent[:, 0] == index, 1].sum()
        rate = len(left) / readers * 1e9 / (arrived.max() - left.min())
        yield phase, (arrived - left) / 1e3, rate, 1e6 * cpu_s / count


def typed_message_us():
    """The least that one takes to be made, written out and checked again, with no link at all."""

    def there_and_back():
        frame = Frame(origin=Origin(source="sender", seq=1, time_ns=1), pixels=pixels)
        wire.combine("Frame", *wire.split(frame))

    pixels = np.zeros((8, 8, 3), np.uint8)
    return min(timeit.repeat(there_and_back, number=1000, repeat=10)) * 1000


def measure(rounds, scratch):
    latency, rate, cpu = (defaultdict(lambda: defaultdict(list)) for _ in range(3))
    for _, readers, sizes, system in product(range(rounds), READERS, (SMALL, LARGE), SYSTEMS):
        for phase, latencies, per_second, cpu_us in launch(system, sizes, readers, scratch):
            case = phase.size, phase.way, readers
            if phase.paced:
                latency[case][system].append(latencies)
            else:
                rate[case][system].append(per_second)
                cpu[case][system].append(cpu_us)

    def percentiles(rounds):
        return " / ".join(map(number, np.percentile(np.concatenate(rounds), [50, 99])))

    ours, theirs = latency["1080p", "borrowed", 1]["dermaflow"], latency["1080p", "copied", 1]
    gains = [
        f"{advantage(np.concatenate(ours), np.concatenate(theirs[rival]))} against {rival}"
        for rival in RIVALS
    ]
    return "\n\n".join(
        [
            "Messages a second, with none lost:",
            _table(rate, spread, higher_is_better=True),
            "Latency in µs, as median / 99th percentile over all rounds:",
            _table(latency, percentiles, pooled=np.concatenate),
            f"Beside their ordinary send, a borrowed 1080p frame is {' and '.join(gains)}.",
            "CPU µs a message at the full rate, sender and readers together:",
            _table(cpu, spread),
            f"A typed message alone, with no link, takes {number(typed_message_us())} µs.",
        ]
    )


def _table(figures, show, pooled=list, higher_is_better=False):
    rows = []
    for case in filter(figures.__contains__, product(SIZES, WAYS, READERS)):
        of = figures[case]
        ours = pooled(of["dermaflow"])
        cells = [show(of[system]) if system in of else "" for system in SYSTEMS]
        ratios = [
            advantage(ours, pooled(of[r]), higher_is_better) if r in of else "" for r in RIVALS
        ]
        rows.append([*case, *cells, *ratios])
    header = ["Size", "Sent", "Readers", *SYSTEMS, *(f"Against {rival}" for rival in RIVALS)]
    return table(header, rows, labels=2)
