"""One sender and its readers, in each system. `with_NAME.py` is the whole program for one."""

import json
import os
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from programs import seconds_for
from tables import advantage, number, spread, table

from links.trial import SIZES

SYSTEMS = "dermaflow", "dora", "ezmsg", "pyzmq", "iceoryx2"
RIVALS = "dora", "ezmsg"
LENDERS = "dermaflow", "dora", "iceoryx2"
READERS = 1, 3


def launch(system, size, readers, paced, scratch):
    """Yields, for each way of sending, the latencies in µs, the rate, and the CPU µs a message."""
    ways = ["copied", "borrowed"] if system in LENDERS and SIZES[size] > 4096 else ["copied"]
    plan = {"readers": readers, "paced": paced, "seconds": 0.7 if paced else 0.4}
    with TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        (folder / "plan.json").write_text(json.dumps(plan | {"phases": [(size, w) for w in ways]}))
        program = Path(__file__).with_name(f"with_{system}.py")
        seconds_for([sys.executable, program], cwd=folder, env=os.environ | {"TRIAL": name})
        logs = [dict(np.load(path)) for path in folder.glob("reader-*.npz")]
        sent = json.loads((folder / "sender.json").read_text())
    rows = np.concatenate([log["rows"] for log in logs])
    for phase, (way, (count, cpu_s)) in enumerate(zip(ways, sent, strict=True)):
        _, _, left, arrived = rows[rows[:, 0] == phase].T
        assert len(left) == count * readers or system == "dora", f"{system} lost messages"
        cpu_s += sum(log["cpu_s"][phase] for log in logs)
        rate = len(left) / readers * 1e9 / (arrived.max() - left.min())
        yield way, (arrived - left) / 1e3, rate, 1e6 * cpu_s / count


def measure(rounds, scratch):
    latency, rate, cpu = (defaultdict(lambda: defaultdict(list)) for _ in range(3))
    for _, readers, size, system in product(range(rounds), READERS, SIZES, SYSTEMS):
        for way, latencies, *_ in launch(system, size, readers, True, scratch):
            latency[size, way, readers][system].append(latencies)
        for way, _, per_second, cpu_us in launch(system, size, readers, False, scratch):
            rate[size, way, readers][system].append(per_second)
            cpu[size, way, readers][system].append(cpu_us)

    def percentiles(rounds):
        return " / ".join(map(number, np.percentile(np.concatenate(rounds), [50, 99])))

    return "\n\n".join(
        [
            "Messages a second, with none lost:",
            _table(rate, spread, higher_is_better=True),
            "Latency in µs, as median / 99th percentile over all rounds:",
            _table(latency, percentiles, pooled=np.concatenate),
            "CPU µs a message at that rate, sender and readers together:",
            _table(cpu, spread),
        ]
    )


def _table(figures, show, pooled=list, higher_is_better=False):
    rows = []
    for case, of in figures.items():
        ours = pooled(of["dermaflow"])
        cells = [show(of[system]) if system in of else "" for system in SYSTEMS]
        ratios = [
            advantage(ours, pooled(of[r]), higher_is_better) if r in of else "" for r in RIVALS
        ]
        rows.append([*case, *cells, *ratios])
    header = ["Size", "Sent", "Readers", *SYSTEMS, *(f"Against {rival}" for rival in RIVALS)]
    return table(header, rows, labels=2)
