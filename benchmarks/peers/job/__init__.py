"""The whole job: a 1080p camera, SAVE, detection, ultrasound, and a recording of both sources."""

import json
import os
import sys
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from programs import DERMAFLOW, cpu_s, memory_mb, running, wait_for
from tables import advantage, spread, table

WARM_UP_S, MEASURE_S = 2, 8
IN_DORA = [sys.executable, Path(__file__).with_name("in_dora.py"), "launch"]
BUILDS = {
    "dermaflow": [DERMAFLOW, "run", "--profile", "headless", "--record", "job.h5", "--out", "."],
    "As a user would build it": [*IN_DORA, "usual"],
    "Our kernels in dora-rs": [*IN_DORA, "ours"],
}
RATE = "Pictures scored a second"


def run(command, folder):
    results, log = folder / "results.jsonl", folder / "log"

    def scored():
        lines = results.read_text().split("\n")[:-1] if results.exists() else []
        pictures = [line for line in map(json.loads, lines) if line["modality"] == "dermoscopy"]
        # A frame that the quality gate rejects costs the detector nothing, so it does not count.
        return [line["latency_ms"] for line in pictures if line["status"] != "rejected"]

    environment = os.environ | {"DERMAFLOW_RECORDINGS": str(folder)}
    launched = time.monotonic()
    with running(command, log, cwd=folder, env=environment) as program:
        wait_for(scored, program, log)
        first_s = time.monotonic() - launched
        time.sleep(WARM_UP_S)
        before, cpu_before, began = len(scored()), cpu_s(program), time.monotonic()
        time.sleep(MEASURE_S)
        latencies, used_s = scored()[before:], cpu_s(program) - cpu_before
        elapsed, memory = time.monotonic() - began, memory_mb(program)
    return {
        RATE: len(latencies) / elapsed,
        "Capture to result, median, ms": np.median(latencies),
        "Capture to result, 95th percentile, ms": np.percentile(latencies, 95),
        "CPU a picture scored, ms": 1000 * used_s / len(latencies),
        "Memory (PSS), MB": memory,
        "Launch to first result, s": first_s,
    }


def measure(rounds, scratch):
    figures = defaultdict(lambda: defaultdict(list))
    for _, (build, command) in product(range(rounds), BUILDS.items()):
        with TemporaryDirectory(dir=scratch) as folder:
            for name, value in run(command, Path(folder)).items():
                figures[name][build].append(value)
    rows = []
    for name, of in figures.items():
        ours, *others = of.values()
        cells = [(spread(theirs), advantage(ours, theirs, name == RATE)) for theirs in others]
        rows.append([name, spread(ours), *np.ravel(cells)])
    ours, usual, kernels = BUILDS
    return table(["", ours, usual, "Against it", kernels, "Against it"], rows)
