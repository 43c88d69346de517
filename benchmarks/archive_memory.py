"""Memory while `analyze` works through many small pictures.

python benchmarks/archive_memory.py [FILES]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50_000
    with tempfile.TemporaryDirectory() as scratch:
        picture, photos, out = (Path(scratch, name) for name in ("a.jpg", "photos", "out"))
        # Large enough to take a slot, and dark, so that no time goes to the detector.
        Image.fromarray(np.zeros((150, 150, 3), np.uint8)).save(picture)
        photos.mkdir()
        for number in range(count):
            os.link(picture, photos / f"{number}.jpg")
        command = [sys.executable, "-m", "dermaflow.cli", "analyze", photos, "--out", out]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as program:
            while program.poll() is None:
                time.sleep(10)
                with suppress(psutil.Error, OSError):
                    family = [program, *program.children(recursive=True)]
                    pss = sum(process.memory_full_info().pss for process in family)
                    done = (out / "results.jsonl").read_bytes().count(b"\n")
                    print(f"{done:>7} files  {pss / 1e6:.0f} MB", flush=True)
