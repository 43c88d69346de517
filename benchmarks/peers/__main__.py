"""Measures dermaflow beside its peers, and rewrites the tables in docs/performance.md.

`make bench` runs this in the peers' own environment, with no network but loopback.
"""

import argparse
import compileall
import ctypes
import mmap
import os
import platform
import re
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

SECTIONS = "links", "job", "sessions", "archive", "commands"
PACKAGES = "dora-rs ezmsg iceoryx2 pyzmq mcap h5py ultralytics-opencv-headless torch onnxruntime"
ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/performance.md"
DORA_POOL_BYTES = 300 << 20


def machine(rounds):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    return (
        f"Rounds: {rounds}, on {os.cpu_count()} cores of an {processor},"
        f" with {psutil.virtual_memory().total / 2**30:.0f} GiB.\n"
        f"Python {platform.python_version()}, {versions}."
    )


def make_fair():
    """Keeps either side from running at a handicap that it would not have once installed."""
    pool = (ctypes.c_char * DORA_POOL_BYTES).from_buffer(mmap.mmap(-1, DORA_POOL_BYTES))
    if ctypes.CDLL(None).mlock(pool, ctypes.c_size_t(DORA_POOL_BYTES)):
        sys.exit("dora-rs would be far slower, as it cannot lock its pool: raise `ulimit -l`")
    for package in ROOT.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)


def write(section, text):
    print(text, end="\n\n", flush=True)
    start, end = f"<!-- {section} -->", f"<!-- /{section} -->"
    before, _, rest = PAGE.read_text().partition(start)
    PAGE.write_text(f"{before}{start}\n{text}\n{rest[rest.index(end) :]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    make_fair()
    write("machine", machine(arguments.rounds))
    for section in arguments.only:
        with TemporaryDirectory() as scratch:
            os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": scratch}
            began = time.monotonic()
            write(section, import_module(section).measure(arguments.rounds, Path(scratch)))
            print(f"{section} took {time.monotonic() - began:.0f} s", end="\n\n", flush=True)
