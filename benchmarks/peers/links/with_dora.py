"""dora-rs has no lossless link, so a reader answers twice a window and the sender waits on that."""

import os
import sys
from collections import deque
from pathlib import Path

import numpy as np
from trial import STAMP, Log, Trial, fill

POOL_FRAMES = 12


def window(trial):
    return 256 if trial.is_small else 8


def send(trial):
    import pyarrow as pa
    from dora import Node

    node = Node()
    taken = dict.fromkeys((f"taken{number}" for number in range(trial.readers)), 0)
    flying = deque(maxlen=window(trial))
    for payload, phase in trial.schedule():
        flying.append(STAMP.unpack_from(payload)[2])
        if phase.way == "borrowed":
            with node.send_output_raw("out", payload.size) as slot:
                fill(np.frombuffer(slot, np.uint8), payload)
        else:
            node.send_output("out", pa.array(payload))
        while not phase.paced and len(flying) == flying.maxlen and min(taken.values()) < flying[0]:
            if (event := node.next(timeout=0.02))["type"] != "INPUT":
                break  # Now and then it drops a message all the same.
            taken[event["id"]] = event["value"][0].as_py()
    node.next(timeout=0.2)  # The end is lost if its sender leaves at once.


def read(trial):
    import pyarrow as pa
    from dora import Node

    node, log, every = Node(), Log(), window(trial) // 2
    for count, event in enumerate((event for event in node if event["type"] == "INPUT"), 1):
        if not log.add(payload := event["value"].to_numpy()):
            break
        if count % every == 0:
            phase, _, sent = STAMP.unpack_from(payload)
            if not trial.phases[phase].paced:
                node.send_output("taken", pa.array([sent]))


def launch(trial):
    import yaml

    def node(name, role, inputs, output):
        inputs = {port: {"source": source, "queue_size": 1000} for port, source in inputs.items()}
        program = {"path": sys.executable, "args": f"{__file__} {role}"}
        return program | {"id": name, "inputs": inputs, "outputs": [output]}

    numbers = range(trial.readers)
    sender = node("sender", "send", {f"taken{n}": f"reader{n}/taken" for n in numbers}, "out")
    sender["shared_memory_pool_size"] = POOL_FRAMES * max(trial.largest, 1 << 20)
    readers = [node(f"reader{n}", "read", {"in": "sender/out"}, "taken") for n in numbers]
    file = trial.folder / "dataflow.yaml"
    file.write_text(yaml.dump({"nodes": [sender, *readers]}))
    dora = Path(sys.executable).with_name("dora")
    os.execv(dora, [dora, "run", "--log-level", "warn", file])


if __name__ == "__main__":
    {"send": send, "read": read, "launch": launch}[[*sys.argv, "launch"][1]](Trial())
