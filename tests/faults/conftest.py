"""The fault harness: quick by default, and at full length with DERMAFLOW_FAULTS=full."""

import json
import os

import pytest

from dermaflow.protocols.pool import Holds
from dermaflow.runtime.board import Board

FULL = os.environ.get("DERMAFLOW_FAULTS") == "full"


def pytest_collection_modifyitems(config, items):
    if FULL:
        for item in items:
            if item.path.parent.name == "faults":
                item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session")
def full():
    """Whether to inject as many faults as docs/faults.md states, and hold to its times."""
    return FULL


@pytest.fixture(scope="session")
def seed():
    """What every random choice of a fault follows from."""
    return int(os.environ.get("DERMAFLOW_SEED", "0"))


@pytest.fixture
def figure(capsys, full):
    """Prints a measured figure, past pytest's capture. The quick run's are not worth quoting."""

    def show(text):
        if full:
            with capsys.disabled():
                print(f"\n    {text}")

    return show


@pytest.fixture
def run(graph_file, launch):
    """Starts a graph of the nodes in subjects.py."""

    def start(*options, prefix=(), out="out", **nodes):
        graph = graph_file(**nodes)
        return launch("run", graph, "--out", out, "--metrics-port", 0, *options, prefix=prefix)

    return start


@pytest.fixture
def lines(tmp_path):
    """The whole lines of a JSON log or of results, so far."""

    def read(name, out="out"):
        path = tmp_path / out / name
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    return read


@pytest.fixture
def log(lines):
    """The values under one key in what a `Witness` has logged."""
    return lambda node, key: [line[key] for line in lines(f"{node}.log") if key in line]


class Insides:
    """A running graph's shared memory, as its supervisor sees it."""

    def __init__(self, program, run_dir):
        metrics = program.metrics()
        nodes = [key[1] for key in metrics if key[0] == "dermaflow_node_up"]
        links = [f"{k[3]} -> {k[2]}" for k in metrics if k[0] == "dermaflow_link_sent_total"]
        [control] = program.until(lambda: list(run_dir.glob(f"*/control-{program.process.pid}")))
        self.folder = control.parent
        board = Board(self.folder, len(nodes), len(links))
        self.nodes = dict(zip(nodes, board.vitals, strict=True))
        self.links = dict(zip(links, board.tallies, strict=True))
        self.holds = Holds(self.folder, len(nodes))


@pytest.fixture
def insides(run_dir):
    return lambda program: Insides(program, run_dir)
