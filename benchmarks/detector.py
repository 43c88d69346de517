"""Times the detector on one core, pre-processing included.

    python benchmarks/detector.py PICTURES [--model DIR] [--openvino]

PICTURES is a folder of dermoscopy pictures. `--openvino` also times each network under OpenVINO,
which must then be installed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from dermaflow.imaging.files import PICTURE_SUFFIXES, find_files
from dermaflow.imaging.pictures import load_picture
from dermaflow.models.card import SHIPPED, Card
from dermaflow.nodes.dermoscopy.detector import Detector
from dermaflow.protocols import Origin
from dermaflow.protocols.dermoscopy import Frame
from dermaflow.runtime.harness import Harness

ORIGIN = Origin(source="benchmark", seq=0, time_ns=0)


def timings(work: Callable[[Any], object], inputs: Iterable[Any]) -> str:
    spent = []
    for item in inputs:
        start = time.perf_counter()
        work(item)
        spent.append(1000 * (time.perf_counter() - start))
    return "p50 {:6.1f} ms, p95 {:6.1f} ms".format(*np.percentile(spent[1:], [50, 95]))


class Cost:
    """The time and memory that a `with` block took."""

    def __enter__(self) -> "Cost":
        self.before = time.perf_counter(), psutil.Process().memory_info().rss
        return self

    def __exit__(self, *_: object) -> None:
        seconds = time.perf_counter() - self.before[0]
        megabytes = (psutil.Process().memory_info().rss - self.before[1]) / 1e6
        self.text = f"{seconds:.2f} s, {megabytes:.0f} MB"


def time_node(model: Path, pictures: list[Any]) -> None:
    for tier, count in (("live", 100), ("capture", 20)):
        node = Harness(Detector, model=model, tier=tier).node
        with Cost() as cost:
            node.start()
        print(f"{tier}: starts in {cost.text}")
        for size, most in (((600, 450), count), ((1920, 1080), count), ((6000, 4000), 6)):
            frames = (Frame(origin=ORIGIN, pixels=cv2.resize(p, size)) for p in pictures[:most])
            print(f"  {size[0]:4} x {size[1]:4}: {timings(node.on_frames, frames)}")


def time_runtimes(model: Path) -> None:
    from dermaflow.models.session import open_network

    sys.modules["openvino_telemetry"] = None  # OpenVINO then uses a stand-in that sends nothing.
    with Cost() as cost:
        import openvino
    print(f"importing OpenVINO: {cost.text}")
    card = Card.read(model)
    step = card.tiers["live"].passes[0]
    shapes = {card.finder.file: (card.finder.height, card.finder.width), step.file: [step.side] * 2}
    for file, shape in shapes.items():
        feeds = [{"pictures": np.full((1, *shape, 3), 128, np.uint8)}] * 50
        with Cost() as cost:
            session = open_network(model / file, threads=1)
        speed = timings(lambda feed, session=session: session.run(None, feed), feeds)
        print(f"{file}, ONNX Runtime: loads in {cost.text}; {speed}")
        with Cost() as cost:
            core = openvino.Core()
            network = core.read_model(model / file)
            network.reshape([1, *shape, 3])
            compiled = core.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": 1})
        print(f"{file}, OpenVINO: loads in {cost.text}; {timings(compiled, feeds)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--openvino", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    files = find_files([arguments.pictures], PICTURE_SUFFIXES)
    time_node(arguments.model, [load_picture(f) for f in files[:: len(files) // 100 or 1]])
    if arguments.openvino:
        time_runtimes(arguments.model)
