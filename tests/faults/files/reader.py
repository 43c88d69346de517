"""Reads the files that a test names, in a process of its own with its memory and time capped."""

import json
import resource
import signal
import sys
import time
import traceback
from pathlib import Path

from dermaflow.cli import graphs
from dermaflow.imaging.save import Enhancer, measurements
from dermaflow.imaging.tables import read_table
from dermaflow.imaging.ultrasound.formats import igtl
from dermaflow.models.card import Card
from dermaflow.nodes.camera.reading import read_frames
from dermaflow.nodes.ultrasound.reading import ScanSettings, read_scans
from dermaflow.protocols import Origin
from dermaflow.runtime.graph import Graph
from dermaflow.training.datasets.folders import read_dataset

ADDRESS_SPACE = 4 << 30
PROCESSOR_S = 20
"""Not wall-clock time, which a busy machine would stretch."""


def origin():
    return Origin(source="test", seq=0, time_ns=0)


def drain(frames):
    for _ in frames:
        pass


def message(path):
    content = path.read_bytes().ljust(igtl.HEADER.size)
    header = igtl.Header.parse(content[: igtl.HEADER.size])
    for echoes in igtl.decode_image(header, content[igtl.HEADER.size :]):
        ScanSettings().scan(echoes, origin)


READERS = {
    "scan": lambda path: drain(read_scans(path, ScanSettings(), origin)),
    "raw": lambda path: drain(read_scans(path, ScanSettings(samples=64, lines=24), origin)),
    "message": message,
    "picture": lambda path: drain(read_frames(path, origin)),
    "table": read_table,
    "levels": measurements.read_levels,
    "reflectances": measurements.read_reflectances,
    "lamp": lambda path: measurements.read_lamp(str(path)),
    "calibration": lambda path: Enhancer(calibration=path).reflectance([200, 150, 130]),
    "rendering": lambda path: Enhancer(str(path)).rendering,
    "graph": lambda path: Graph(graphs.read_graph(str(path))),
    "data set": lambda path: read_dataset(path.parent, lambda note: None),
    "card": lambda path: Card.read(path.parent),
}


def memory_mb(field):
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1000


def attempt(reader, path):
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
    before_mb, began = memory_mb("VmRSS"), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, PROCESSOR_S)
    try:
        READERS[reader](Path(path))
        end, words = "read", ""
    except (ValueError, OSError) as error:
        end, words = "refused", str(error)
    except Exception:
        end, words = "raised", traceback.format_exc()
    return end, words, time.process_time() - began, memory_mb("VmHWM") - before_mb


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for line in sys.stdin:
        print(json.dumps(attempt(*json.loads(line))), flush=True)
