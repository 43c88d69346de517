"""The default graph at full rate with the console open in Chromium: does anything creep?

python benchmarks/soak.py [--minutes 60] [--samples FILE.csv] [options for `dermaflow run`]

An operator takes a capture every 30 s, and starts another exam every 5 minutes. The first two
minutes, or a quarter of a short run, are a warm-up. The exit status is 1 if a node restarts, an
alarm is raised, or memory, descriptors or the page's elements have grown; and if latency has, or a
rate has fallen, unless other programs took more of the cores meanwhile. As by default, only
captures are recorded: add `--record FILE` for every frame.
"""

import argparse
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from dermaflow.clinic.store import ExamStore

SAMPLE_S, CAPTURE_EVERY, EXAM_EVERY = 10, 3, 30
WARM_UP_S = 120
MOST_GROWTH = {
    "graph MB": 1.05,
    "shared MB": 1.5,
    "descriptors": 1.1,
    "threads": 1.1,
    "page heap MB": 1.5,
    "page nodes": 3,  # The 60 thumbnails that are kept have twice as many as the bare page.
}
MOST_SLOWING = 1.3
WATCH_PAGE = """() => {
  const picture = document.querySelector("#white .picture");
  let last, ages = [];
  const painted = () => {
    const captured = Number(picture.dataset.capturedMs);
    if (!picture.hidden && captured !== last) ages.push(Date.now() - (last = captured));
    requestAnimationFrame(painted);
  };
  painted();
  window.takeAges = () => ages.splice(0);
}"""


class Operator:
    def __init__(self, page, address, store):
        self._page, self._store = page, store
        self._base, _, self._token = address.partition("/?token=")
        self._exam = None

    def act(self, turn):
        if turn % EXAM_EVERY == 0:
            self.end_exam()
            known = set(self._store.ids())
            self._command("StartExam", operator="Test Operator", patient={"id": f"TEST-{turn}"})
            while not (new := set(self._store.ids()) - known):
                time.sleep(0.05)
            [self._exam] = new
            self._command("AddLesion", exam=self._exam, body_site="Back")
        elif turn % CAPTURE_EVERY == 1:
            modality = "dermoscopy" if turn % 2 else "ultrasound"
            self._command("TakeCapture", exam=self._exam, lesion=1, of=modality)

    def end_exam(self):
        if self._exam:
            self._command("EndExam", exam=self._exam)

    def _command(self, kind, **fields):
        headers = {"Authorization": f"Bearer {self._token}"}
        url = f"{self._base}/api/commands/{kind}"
        answer = self._page.request.post(url, data=fields, headers=headers)
        if not answer.ok:
            print(f"{kind} was refused: {answer.text()}", flush=True)


class Meter:
    def __init__(self, graph, page, results, run_dir):
        self._graph, self._page, self._results, self._run_dir = graph, page, results, run_dir
        *_, self._unread = results.read().split("\n")
        self._inspector = page.context.new_cdp_session(page)
        self._began = time.monotonic()
        self._last = self._clocks(*self._processes())

    def sample(self):
        graph, browser = self._processes()
        before, self._last = self._last, self._clocks(graph, browser)
        seconds, graph_s, browser_s, machine_s = self._last - before
        *whole, self._unread = (self._unread + self._results.read()).split("\n")
        lines = [line for line in map(json.loads, whole) if not line["capture"]]
        pictures = [line["latency_ms"] for line in lines if line["modality"] == "dermoscopy"]
        scans = [line["latency_ms"] for line in lines if line["modality"] == "ultrasound"]
        ages = self._page.evaluate("takeAges()")
        self._inspector.send("HeapProfiler.collectGarbage")
        heap = self._inspector.send("Runtime.getHeapUsage")
        [driver] = set(psutil.Process().children()) - graph
        renderers = {each for each in browser if "--type=renderer" in command_line(each)}
        return {
            "second": time.monotonic() - self._began,
            "graph MB": total(graph, private_bytes) / 1e6,
            "shared MB": total(self._run_dir.glob("*/**/*"), lambda p: p.stat().st_size) / 1e6,
            "descriptors": total(graph, psutil.Process.num_fds),
            "threads": total(graph, psutil.Process.num_threads),
            "page heap MB": heap["usedSize"] / 1e6,
            "page nodes": self._inspector.send("Memory.getDOMCounters")["nodes"],
            "renderers MB": total(renderers, private_bytes) / 1e6,
            "rest of browser MB": total(browser - renderers - {driver}, private_bytes) / 1e6,
            "test driver MB": private_bytes(driver) / 1e6,
            "pictures/s": len(pictures) / seconds,
            "picture ms, median": percentile(pictures, 50),
            "picture ms, 95th": percentile(pictures, 95),
            "scans/s": len(scans) / seconds,
            "scan ms, median": percentile(scans, 50),
            "painted/s": len(ages) / seconds,
            "paint ms, median": percentile(ages, 50),
            "graph cores": graph_s / seconds,
            "browser cores": browser_s / seconds,
            "other cores": (machine_s - graph_s - browser_s) / seconds,
        }

    def _processes(self):
        graph = {self._graph, *self._graph.children(recursive=True)}
        return graph, set(psutil.Process().children(recursive=True)) - graph

    def _clocks(self, *groups):
        used = [total(group, lambda process: sum(process.cpu_times()[:2])) for group in groups]
        machine = psutil.cpu_times()
        return np.array([time.monotonic(), *used, machine.user + machine.nice + machine.system])


def private_bytes(process):
    """Heap, shared out among forks. Mapped libraries would count less while others use them too."""
    rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(re.search(r"Pss_Anon: +(\d+)", rollup)[1]) * 1024


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def total(things, measure):
    result = 0
    for thing in things:
        with suppress(OSError, psutil.Error):
            result += measure(thing)
    return result


def percentile(values, rank):
    return np.percentile(values, rank) if values else np.nan


def soak(graph, folder, run_dir, minutes, table):
    log = folder / "log"
    while not (found := re.search(r"http\S+token=[\w-]+", log.read_text())):
        if graph.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.1)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(found[0])
        page.locator("#white .picture").wait_for()
        page.evaluate(WATCH_PAGE)
        operator, samples = Operator(page, found[0], ExamStore(folder / "exams")), []
        with (folder / "results.jsonl").open() as results:
            meter, began = Meter(graph, page, results, run_dir), time.monotonic()
            for turn in count():
                operator.act(turn)
                page.wait_for_timeout(
                    max(began + (turn + 1) * SAMPLE_S - time.monotonic(), 0) * 1e3
                )
                samples.append(sample := meter.sample())
                table.writerows([sample] * (turn == 0) + [[f"{v:.2f}" for v in sample.values()]])
                if sample["second"] >= minutes * 60:
                    break
        operator.end_exam()
        browser.close()
    return samples


def report(samples, log, store):
    """Prints the median of each sixth of the run, and returns what is wrong."""
    warm_up_s = min(WARM_UP_S, samples[-1]["second"] / 4)
    warm = [sample for sample in samples if sample["second"] > warm_up_s]
    parts = np.array_split(warm, min(6, len(warm)))
    print(f"{'up to minute':<20}", *(f"{part[-1]['second'] / 60:8.1f}" for part in parts))
    change = {}
    for name in list(samples[0])[1:]:
        medians = [np.nanmedian([sample[name] for sample in part]) for part in parts]
        print(f"{name:<20}", *(f"{value:8.{2 if 'cores' in name else 1}f}" for value in medians))
        change[name] = medians[0], medians[-1]
    faults = [f"{n} grew" for n, most in MOST_GROWTH.items() if change[n][1] > change[n][0] * most]
    crowded = change["other cores"][1] > change["other cores"][0] + 0.1
    for name, (first, last) in change.items():
        slower = last > first * MOST_SLOWING if " ms" in name else last < first / MOST_SLOWING
        if name.endswith(("/s", "median", "95th")) and (not last > 0 or (slower and not crowded)):
            faults.append(f"{name} went from {first:.1f} to {last:.1f}")
    said = [json.loads(line) for line in log.splitlines()]
    [nodes] = [line["nodes"] for line in said if "nodes" in line]
    records = [store.record(exam) for exam in store.ids()]
    print(f"{nodes['camera']['messages']} frames, {nodes['probe']['messages']} scans")
    print(f"{len(records)} exams, {sum(len(record.saved) for record in records)} captures saved")
    faults += [f"{name} was restarted" for name, node in nodes.items() if node["restarts"]]
    faults += [f"exam {record.exam.id} is unsettled" for record in records if not record.settled]
    return faults + [f"{s['node']}: {s['message']}" for s in said if s["level"] == "alarm"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--samples", type=Path, default=Path(os.devnull), help="Every reading.")
    arguments, options = parser.parse_known_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        tempfile.TemporaryDirectory(dir="/dev/shm") as run_dir,
        (log := Path(scratch, "log")).open("w") as output,
        arguments.samples.open("w", buffering=1, newline="") as table,
    ):
        command = ["run", "--log=json", f"--out={scratch}", "--set=console.port=0", *options]
        graph = psutil.Popen(
            [sys.executable, "-m", "dermaflow.cli", *command, "--metrics-port=0"],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"DERMAFLOW_RECORDINGS": scratch, "DERMAFLOW_RUN_DIR": run_dir},
        )
        try:
            samples = soak(graph, log.parent, Path(run_dir), arguments.minutes, csv.writer(table))
        finally:
            graph.send_signal(signal.SIGINT)
            graph.wait()
        faults = report(samples, log.read_text(), ExamStore(Path(scratch, "exams")))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
