"""The default graph, live: a 1080p camera at 30 frames/s and a probe at 10.

python benchmarks/live_graph.py [--seconds 30] [options for `dermaflow run`]
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families


def handled(address):
    with urlopen(address) as response:
        families = text_string_to_metric_families(response.read().decode())
    [family] = [family for family in families if family.name == "dermaflow_node_messages"]
    return {sample.labels["node"]: sample.value for sample in family.samples}


def cpu_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(seconds, options, folder):
    results, log = folder / "results.jsonl", folder / "log"
    command = [sys.executable, "-m", "dermaflow.cli", "run", "--out", folder, *options]
    environment = os.environ | {"DERMAFLOW_RECORDINGS": str(folder)}
    launched = time.monotonic()
    with log.open("w") as output, psutil.Popen(command, stdout=output, env=environment) as program:
        while not (results.exists() and '"dermoscopy"' in results.read_text()):
            if program.poll() is not None:
                raise subprocess.CalledProcessError(program.returncode, command)
            time.sleep(0.01)
        first_s = time.monotonic() - launched
        address = re.search(r"http://\S+/metrics", log.read_text())[0]
        processes = [program, *program.children(recursive=True)]
        before, cpu_before, began = handled(address), cpu_s(processes), time.monotonic()
        time.sleep(seconds)
        after, cpu_after, elapsed = handled(address), cpu_s(processes), time.monotonic() - began
        pss = sum(process.memory_full_info().pss for process in processes)
        program.send_signal(signal.SIGINT)

    rates = {node: (after[node] - before[node]) / elapsed for node in after}
    totals = dict(re.findall(r"(\w+) +finished +(\d+)", log.read_text()))
    lines = [json.loads(line) for line in results.read_text().splitlines()]
    pictures = [line for line in lines if line["modality"] == "dermoscopy"]
    # A frame that the quality node rejects costs the detector nothing, so it does not count.
    scored = [line for line in pictures if line["status"] not in ("rejected", "error")]
    scans = [line for line in lines if line["modality"] == "ultrasound"]
    print(f"camera frames a second     {rates['camera']:.1f}")
    print(f"frames enhanced            {totals['save']} of {totals['camera']}")
    print(f"detections a second        {rates['detector'] * len(scored) / len(pictures):.1f}")
    print(f"scans measured a second    {rates.get('sonogram', 0):.1f}")
    for name, chosen in {"picture": scored, "scan": scans}.items():
        if chosen:
            p50, p95 = np.percentile([line["latency_ms"] for line in chosen], [50, 95])
            print(f"{name + ' to result':<26} {p50:.0f} ms median, {p95:.0f} ms at p95")
    print(f"launch to first detection  {first_s:.2f} s")
    print(f"memory (PSS)               {pss / 1e6:.0f} MB in {len(processes)} processes")
    print(
        f"CPU                        {(cpu_after - cpu_before) / elapsed:.2f} of {os.cpu_count()}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    arguments, run_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.seconds, run_options, Path(scratch))
