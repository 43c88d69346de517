"""The job as a dora-rs dataflow: `in_dora.py launch usual|ours`. Each function below is a node.

Its devices are dermaflow's simulators, and pictures are computed straight into dora's memory.
"""

import json
import os
import sys
import time
from itertools import count
from pathlib import Path
from threading import Thread

import kernels
import numpy as np
from dora import Node

PICTURE, SCAN = (1080, 1920, 3), (1024, 384)
PICTURE_BYTES = int(np.prod(PICTURE))
OURS = sys.argv[2] == "ours"


def arrivals(node):
    for event in node:
        if event["type"] == "STOP":
            break
        if event["type"] == "INPUT":
            yield event


def pixels_of(event):
    return event["value"].to_numpy().reshape(-1, *PICTURE)[0]


def facts_of(event):
    return {"captured": event["metadata"]["captured"], "fit": event["metadata"]["fit"]}


def camera():
    from dermaflow.imaging.camera.simulator import Dermatoscope

    scope, node = Dermatoscope(1920, 1080), Node()
    for number, _ in enumerate(arrivals(node)):
        facts = {"captured": time.monotonic(), "fit": True}
        with node.send_output_raw("out", PICTURE_BYTES, facts) as slot:
            scope.render(number / 30, np.frombuffer(slot, np.uint8).reshape(PICTURE))
    scope.close()


def save():
    """With our kernels it also judges quality, and passes on white light for our model."""
    enhance = kernels.our_enhancer() if OURS else kernels.usual_enhancer()
    judge, node = OURS and kernels.our_gate(), Node()
    for event in arrivals(node):
        rgb, facts = pixels_of(event), facts_of(event)
        if judge:
            facts["fit"] = judge(rgb).problem is None
        with node.send_output_raw("out", PICTURE_BYTES * (1 + OURS), facts) as slot:
            pictures = np.frombuffer(slot, np.uint8).reshape(-1, *PICTURE)
            enhance(rgb, pictures[-1])
            pictures[:-1] = rgb
            del pictures


def detector():
    detect = kernels.our_detector() if OURS else kernels.usual_detector()
    with Path("results.jsonl").open("w", buffering=1) as results:
        for event in arrivals(Node()):
            if (facts := facts_of(event))["fit"]:
                detect(pixels_of(event))
                latency_ms = 1000 * (time.monotonic() - facts["captured"])
                line = {"modality": "dermoscopy", "status": "ok", "latency_ms": latency_ms}
                print(json.dumps(line), file=results)


def probe():
    import pyarrow as pa

    from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
    from dermaflow.imaging.ultrasound.simulator import Probe, scan

    node, rng = Node(), np.random.default_rng(0)
    for number, _ in enumerate(arrivals(node)):
        section = Tumour(lobes=0).off_centre(0.85 * np.sin(2 * np.pi * number / 80))
        node.send_output("out", pa.array(scan(Skin(tumours=(section,)), Probe(), rng).ravel()))


def ultrasound():
    segment = kernels.our_ultrasound() if OURS else kernels.usual_ultrasound()
    for event in arrivals(Node()):
        segment(event["value"].to_numpy().reshape(SCAN))


def recorder():
    import h5py

    numbers = count()
    with h5py.File("job.h5", "x") as file:
        if OURS:
            Thread(target=keep_syncing, args=[file.filename], daemon=True).start()
        for event in arrivals(Node()):
            file[f"{event['id']}/{next(numbers)}"] = event["value"].to_numpy()


def keep_syncing(path):
    """As dermaflow does. Or the recording would lie in memory until the measurement is over."""
    descriptor = os.open(path, os.O_RDONLY)
    while True:
        time.sleep(1)
        os.fsync(descriptor)


def launch():
    import yaml

    def node(role, queue_size=1, **inputs):
        return {
            "id": role,
            "path": sys.executable,
            "args": f"{__file__} {role} {sys.argv[2]}",
            "inputs": {port: {"source": s, "queue_size": queue_size} for port, s in inputs.items()},
            "outputs": ["out"],
            "shared_memory_pool_size": 12 * PICTURE_BYTES
            if role in ("camera", "save")
            else 8 << 20,
            # One thread a node, as in dermaflow: on two cores more is slower, for torch too.
            "env": dict.fromkeys(
                ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], 1
            ),
        }

    nodes = [
        node("camera", tick="dora/timer/millis/33"),
        node("save", frames="camera/out"),
        node("detector", frames="save/out"),
        node("probe", tick="dora/timer/millis/100"),
        node("ultrasound", scans="probe/out"),
        node("recorder", queue_size=40, frames="camera/out", scans="probe/out"),
    ]
    Path("dataflow.yaml").write_text(yaml.dump({"nodes": nodes}))
    dora = Path(sys.executable).with_name("dora")
    os.execv(dora, [dora, "run", "--log-level", "warn", "dataflow.yaml"])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
