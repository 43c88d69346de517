"""Paced, the graph is live. Flooded, it is lossless, as under `replay`."""

from pathlib import Path

import yaml
from trial import Trial

from dermaflow.cli.execute import execute
from dermaflow.cli.graphs import read_graph
from dermaflow.runtime.graph import Graph

NODES = Path(__file__).with_name("dermaflow_nodes.py")

if __name__ == "__main__":
    trial, nodes = Trial(), {"sender": {"type": f"{NODES}:Sender"}}
    for number in range(trial.readers):
        nodes[f"reader{number}"] = {"type": f"{NODES}:Reader", "inputs": {"blobs": "sender.out"}}
    (file := trial.folder / "graph.yaml").write_text(yaml.dump({"nodes": nodes}))
    for live in False, True:
        execute(Graph(read_graph(str(file)), live=live), trial.folder)
