"""The other commands and the console's actions, each on a small input and on a large one."""

import json
import os
import re
import shutil
import sys
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import cv2
import yaml
from archive import simulated
from programs import DERMAFLOW, cpu_s, running, seconds_for, wait_for
from sessions import PICTURE, Ours
from tables import number, spread, table

EXAM = Path(__file__).parents[2] / "tests/formats/exam-v1.tar.xz"
LARGE_SESSION_BYTES = 20 * 10**9
LIBRARIES = "import numpy, pydantic.main, typer, yaml, zmq"
IDLE_S = 5
ENOUGH_S = 3
"""A command that has taken this long is not run again."""

# Small, large, and the command, in which IN is the input and OUT a new path.
COMMANDS = [
    ("", "", "--help"),
    ("", "", "nodes"),
    ("", "", "devices"),
    ("", "", "schema"),
    ("default graph", "30 nodes", "check IN"),
    ("default graph", "30 nodes", "run IN --duration 0.1 --out OUT"),
    ("600 x 450", "24 megapixels", "analyze IN --out OUT"),
    ("600 x 450", "24 megapixels", "analyze IN --out OUT --pictures"),
    ("600 x 450", "24 megapixels", "enhance IN OUT.jpg"),
    ("600 x 450", "24 megapixels", "spectra IN --pixel 300,200"),
    ("1 s of 720p", "1 s of 4K", "enhance IN OUT.mp4"),
    ("1 s of 720p", "1 s of 4K", "analyze IN --out OUT --set detector.tier=live"),
    ("0.2 GB", "20 GB", "session info IN"),
    ("0.2 GB", "20 GB", "session verify IN"),
    ("0.2 GB", "20 GB", "replay IN --graph default --speed max --to 0.3 --out OUT"),
    ("an exam", "", "report IN --out OUT"),
    ("an exam", "", "report IN --out OUT --dicom"),
    ("an exam", "", "session export IN --out OUT"),
    ("an exam", "", "session recover IN --out OUT.h5"),
]
ACTIONS = {
    "The page, which loads the server": "",
    "Search": "api/exams?query=patient",
    "Search again": "api/exams?query=test",
    "Open an exam": "api/exams/{}",
    "Earlier visits": "api/exams/{}/earlier",
    "A lesion's frames": "api/exams/{}/moments/1",
    "A capture": "api/exams/{}/picture?capture=1",
    "A spectrum": "api/exams/{}/spectrum?capture=1",
    "The PDF": "api/exams/{}/files/report.pdf",
}


def make_inputs(folder):
    def picture(name, *size):
        cv2.imwrite(folder / name, simulated(*size))
        return folder / name

    def video(name, *size):
        writer = cv2.VideoWriter(folder / name, cv2.VideoWriter_fourcc(*"mp4v"), 30, size)
        for frame in [simulated(*size).copy()] * 30:
            writer.write(frame)
        writer.release()
        return folder / name

    def session(name, size):
        Ours.record(folder / name, size // PICTURE.nbytes)
        return folder / name

    nodes = {"camera": {"type": "camera.simulator"}}
    for index in range(29):
        feed = {"frames": f"{list(nodes)[-1]}.frames"}
        nodes[f"quality{index}"] = {"type": "dermoscopy.quality", "inputs": feed}
    (folder / "large.yaml").write_text(yaml.dump({"nodes": nodes}))
    return {
        "default graph": "default",
        "30 nodes": folder / "large.yaml",
        "600 x 450": picture("small.jpg", 600, 450),
        "24 megapixels": picture("large.jpg", 6000, 4000),
        "1 s of 720p": video("small.mp4", 1280, 720),
        "1 s of 4K": video("large.mp4", 3840, 2160),
        "0.2 GB": session("small.h5", LARGE_SESSION_BYTES // 100),
        "20 GB": session("large.h5", LARGE_SESSION_BYTES),
        "an exam": fill_store(folder / "one", 1) / "exam.h5",
    }


def fill_store(store, exams):
    """One stored exam, and older copies of its summary, which is all that a search reads."""
    with tarfile.open(EXAM) as stored:
        stored.extractall(store, filter="data")
    [exam] = store.iterdir()
    for index in range(exams - 1):
        record = json.loads((exam / "exam.json").read_bytes())
        record["exam"]["id"] = name = f"20260101-000000-{index:06x}"
        record["exam"]["patient"]["id"] = f"TEST-{index // 2}"
        (store / name).mkdir()
        (store / name / "exam.json").write_text(json.dumps(record))
        os.link(exam / "exam.h5", store / name / "exam.h5")
    return exam


def time_command(words, given, scratch):
    with TemporaryDirectory(dir=scratch) as folder:
        arguments = [given if word == "IN" else word for word in words.split()]
        environment = os.environ | {"DERMAFLOW_RECORDINGS": folder}
        return seconds_for([DERMAFLOW, *arguments], cwd=folder, env=environment)


def time_console(exams, folder):
    """The time of each action in a new console, and the graph's CPU while it was idle."""
    exam, log, times = fill_store(folder / "exams", exams), folder / "log", {}
    (folder / "empty").mkdir()
    command = [DERMAFLOW, "run", "--profile=watch", "--set=camera.path=empty"]
    command += ["--set=keeper.folder=exams"]
    environment = os.environ | {"DERMAFLOW_RECORDINGS": str(folder), "COLUMNS": "200"}
    with running(command, log, cwd=folder, env=environment) as program:
        address = re.compile(r"(http\S+/)\S*token=(\S+)")
        root, token = wait_for(lambda: address.search(log.read_text()), program, log).groups()
        time.sleep(3)
        before = cpu_s(program)
        time.sleep(IDLE_S)
        idle = (cpu_s(program) - before) / IDLE_S
        for action, path in ACTIONS.items():
            began, headers = time.perf_counter(), {"Authorization": f"Bearer {token}"}
            with urlopen(Request(f"{root}{path.format(exam.name)}", None, headers)) as reply:
                reply.read()
            times[action] = 1000 * (time.perf_counter() - began)
    shutil.rmtree(folder)
    return times, idle


def measure(rounds, scratch):
    inputs, rows = make_inputs(scratch), []

    def cells(words, size):
        times = []
        while len(times) < rounds and sum(times) < ENOUGH_S:
            times.append(time_command(words, inputs.get(size), scratch))
        return size, spread(times)

    for small, large, words in COMMANDS:
        name = re.sub(r" (--out )?(IN|OUT\S*)", "", words)
        rows.append(
            [f"`{name}`", *cells(words, small), *(cells(words, large) if large else 2 * [""])]
        )
    floor = spread([seconds_for([sys.executable, "-c", LIBRARIES]) for _ in range(rounds)])
    (few, idle), (many, idle_again) = (time_console(n, scratch / "console") for n in (1, 1000))
    actions = [[action, number(few[action]), number(many[action])] for action in ACTIONS]
    return "\n\n".join(
        [
            table(["Command", "Small", "Seconds", "Large", "Seconds"], rows),
            f"`python -c '{LIBRARIES}'` takes {floor} s.",
            table(["In the console, ms", "1 exam stored", "1,000 exams"], actions),
            f"With nothing to do, the graph uses {(idle + idle_again) / 2:.1%} of a core.",
        ]
    )
