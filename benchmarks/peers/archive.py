"""A folder of pictures through `analyze`, and through a loop over `ultralytics.predict`.

The pictures are dealt out among the rounds. The loop takes as long on any picture, so it is given
a sample of its round's, and the time that the rest would take is added.
"""

import os
import shutil
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from programs import DERMAFLOW, seconds_for
from tables import advantage, spread, table
from threadpoolctl import threadpool_limits

from dermaflow.imaging.camera.simulator import Dermatoscope
from dermaflow.imaging.pictures import load_picture
from dermaflow.models.lesions import LesionModel

PICTURES, SAMPLE = 2000, 120
PREDICT = """
import os, pathlib, sys, time, torch, ultralytics
model = ultralytics.YOLO("yolo11n.yaml")
first, *others = sys.argv[2:]
model.predict(first, verbose=False)[0].summary()
torch.set_num_threads(os.cpu_count())  # It has just left one core unused.
began = time.perf_counter()
for path in others:
    model.predict(path, verbose=False)[0].summary()
pathlib.Path(sys.argv[1]).write_text(str((time.perf_counter() - began) / len(others)))
"""


def simulated(width, height, time_s=4):
    scope, rgb = Dermatoscope(width, height), np.empty((height, width, 3), np.uint8)
    scope.render(time_s, rgb)
    scope.close()
    return rgb[..., ::-1]


def pictures(scratch):
    """Real ones where there are some, since real lesions are more work."""
    if data := os.environ.get("DERMAFLOW_TEST_DATA"):
        return "real", sorted(Path(data, "dermoscopy/images").iterdir())
    paths = [scratch / f"{number}.jpg" for number in range(20)]
    for number, path in enumerate(paths):
        cv2.imwrite(path, simulated(600, 450, 4 + 8 * number))
    return "simulated", paths


def model_rate(paths):
    """Pictures a second if every core did nothing but run the live tier."""
    model, loaded = LesionModel(), [load_picture(path) for path in paths]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        model.read(loaded[0])
        began = time.thread_time()
        for picture in loaded:
            model.read(picture)
    return os.cpu_count() * len(loaded) / (time.thread_time() - began)


def measure(rounds, scratch):
    (kind, originals), ours, theirs, limits = pictures(scratch), [], [], []
    for turn in range(rounds):
        (folder := scratch / f"pictures{turn}").mkdir()
        dealt = islice(enumerate(cycle(originals)), turn, PICTURES, rounds)
        paths = [shutil.copy(path, folder / f"{number}.jpg") for number, path in dealt]
        analyze = ["analyze", folder, "--set", "detector.tier=live", "--out", folder / "out"]
        ours.append(len(paths) / seconds_for([DERMAFLOW, *analyze]))
        limits.append(model_rate(paths[:: len(paths) // 20]))
        sample, each = paths[:SAMPLE], scratch / "seconds for each"
        seconds = seconds_for([sys.executable, "-c", PREDICT, each, *sample])
        theirs.append(len(paths) / (seconds + (len(paths) - len(sample)) * float(each.read_text())))
    row = [f"Pictures a second, over {PICTURES:,} {kind} ones", spread(ours), spread(theirs)]
    header = ["", "dermaflow", "ultralytics", "Against it", "Our model alone"]
    return table(header, [[*row, advantage(ours, theirs, higher_is_better=True), spread(limits)]])
