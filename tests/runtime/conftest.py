import json

import pytest


@pytest.fixture
def log(tmp_path):
    """The values under one key in what a `Witness` has logged."""

    def read(node, key):
        path = tmp_path / "out" / f"{node}.log"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [line[key] for line in map(json.loads, lines) if key in line]

    return read


@pytest.fixture
def run(graph_file, launch):
    def start(*options, **nodes):
        return launch("run", graph_file(**nodes), "--out", "out", "--metrics-port", 0, *options)

    return start
