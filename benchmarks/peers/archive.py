"""A folder of pictures through `analyze`, and through a loop over `ultralytics.predict`."""

import os
import shutil
import sys
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from programs import DERMAFLOW, seconds_for
from tables import advantage, spread, table

from dermaflow.imaging.camera.simulator import Dermatoscope

PICTURES = 2000
PREDICT = """
import pathlib, sys, ultralytics
model = ultralytics.YOLO("yolo11n.yaml")
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    model.predict(path, verbose=False)[0].summary()
"""


def simulated(width, height, time_s=4):
    scope, rgb = Dermatoscope(width, height), np.empty((height, width, 3), np.uint8)
    scope.render(time_s, rgb)
    scope.close()
    return rgb[..., ::-1]


def fill(folder):
    """With real pictures where there are some, since real lesions are more work."""
    folder.mkdir()
    if data := os.environ.get("DERMAFLOW_TEST_DATA"):
        for path in islice(cycle(sorted(Path(data, "dermoscopy/images").iterdir())), PICTURES):
            shutil.copy(path, folder)
        return "real"
    lesions = [simulated(600, 450, 4 + 8 * number) for number in range(20)]
    for number in range(PICTURES):
        cv2.imwrite(folder / f"{number}.jpg", lesions[number % len(lesions)])
    return "simulated"


def measure(rounds, scratch):
    kind = fill(folder := scratch / "pictures")
    analyze = [DERMAFLOW, "analyze", folder, "--set", "detector.tier=live", "--out"]
    ours, theirs = [], []
    for number in range(rounds):
        ours.append(seconds_for([*analyze, scratch / f"out{number}"]))
        theirs.append(seconds_for([sys.executable, "-c", PREDICT, folder]))
    row = [f"Seconds for {PICTURES:,} {kind} pictures", spread(ours), spread(theirs)]
    return table(["", "dermaflow", "ultralytics", "Against it"], [[*row, advantage(ours, theirs)]])
