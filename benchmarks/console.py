"""Frames a second in the console's page, and their age when painted.

Usage: python benchmarks/console.py [OPTIONS OF `dermaflow run`]

The demo graph and a headless Chromium run on this machine, and share its cores. A frame counts if
it is on the white-light canvas when the browser next paints. Its age runs from its capture to then.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

WARM_UP_S, MEASURE_S = 6, 16
WATCH = """(seconds) => new Promise((resolve) => {
  const picture = document.querySelector("#white .picture");
  const seen = new Map();
  const painted = () => {
    const captured = Number(picture.dataset.capturedMs);
    const outlined = picture.querySelector(".outline") !== null;
    const isNew = !picture.hidden && !seen.has(captured);
    if (isNew) seen.set(captured, [Date.now() - captured, outlined]);
    requestAnimationFrame(painted);
  };
  painted();
  setTimeout(() => resolve([...seen.values()].slice(1)), seconds * 1000);
})"""


def address_in(log):
    for _ in range(300):
        if found := re.search(r"http\S+token=\S+", log.read_text()):
            return found[0]
        time.sleep(0.1)
    sys.exit(log.read_text())


def cpu_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def measure(address, graph):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(address)
        page.wait_for_timeout(WARM_UP_S * 1000)
        nodes = graph.children(recursive=True)
        others = set(psutil.Process().children(recursive=True)) - {graph, *nodes}
        before = cpu_s(nodes), cpu_s(others)
        psutil.cpu_percent()
        ages_ms, outlined = np.array(page.evaluate(WATCH, MEASURE_S)).T
        cores = (np.array([cpu_s(nodes), cpu_s(others)]) - before) / MEASURE_S
        busy = psutil.cpu_percent() / 100 * psutil.cpu_count()
        browser.close()
    median, high = np.percentile(ages_ms, [50, 95])
    print(f"{len(ages_ms) / MEASURE_S:.1f} frames/s, {outlined.mean():.0%} of them outlined")
    print(f"capture to paint: median {median:.0f} ms, 95th percentile {high:.0f} ms")
    print(f"cores: graph {cores[0]:.2f}, browser {cores[1]:.2f}, whole machine {busy:.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as output:
        graph = psutil.Popen(
            [sys.executable, "-m", "dermaflow.cli", "run", *sys.argv[1:]],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"DERMAFLOW_RECORDINGS": folder, "COLUMNS": "200"},
        )
        try:
            measure(address_in(log), graph)
        finally:
            graph.send_signal(signal.SIGINT)
            graph.wait()


if __name__ == "__main__":
    main()
