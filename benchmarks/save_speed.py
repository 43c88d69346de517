"""SAVE's speed on one core. Usage: python benchmarks/save_speed.py DATA

DATA/dermoscopy/originals holds the pictures. They are scaled to size and given a camera's noise,
since a look-up's speed depends on how many colours there are.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from dermaflow.imaging.pictures import find_files, load_picture
from dermaflow.imaging.save import MODES, Enhancer, chart, table
from dermaflow.imaging.save.calibrating import calibrate


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def look_ups(enhancer):
    words = table.build(enhancer.levels)
    triples = np.ascontiguousarray(words.view(np.uint8).reshape(-1, 4)[:, :3])

    def plain(rgb, out):
        red, green, blue = (rgb[..., channel].astype(np.uint32) for channel in range(3))
        np.take(triples, red | green << 8 | blue << 16, axis=0, out=out, mode="clip")

    def packed(rgb, out):
        index = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view(np.uint32)
        index &= 0xFFFFFF
        cv2.cvtColor(np.take(words, index).view(np.uint8), cv2.COLOR_RGBA2RGB, dst=out)

    return {"numpy.take": plain, "numpy.take, packed by OpenCV": packed, "ours": enhancer.enhance}


def frame_rates(data):
    pictures = [load_picture(path) for path in find_files([data / "dermoscopy/originals"])]
    ways, random = look_ups(Enhancer.default().prepare()), np.random.default_rng(0)
    for size in (1920, 1080), (640, 640):
        noise = random.normal(0, 2, (*size[::-1], 3))
        frames = [(cv2.resize(p, size) + noise).clip(0, 255).astype(np.uint8) for p in pictures]
        out, times = np.empty_like(frames[0]), {name: [] for name in ways}
        for _ in range(10):
            for name, way in ways.items():
                times[name] += [seconds(lambda: way(frame, out)) for frame in frames]  # noqa: B023
        for name, taken in times.items():
            median = np.median(taken)
            print(
                f"{size[0]} x {size[1]}, {name}: {1e3 * median:.2f} ms, {1 / median:.0f} frames/s, "
                f"{median / np.median(times['ours']):.2f} x ours"
            )


def table_times(data):
    cases = [(mode, mode, None) for mode in MODES]
    for name in "classic_sunlight.jpg", "booth_clipped_white.png":
        reading = chart.read(load_picture(data / "spectra/chart_photos" / name))
        cases.append((f"save, calibrated on {name}", "save", calibrate(reading).calibration))
    for label, *settings in cases:
        new, cached = (seconds(Enhancer(*settings).prepare) for _ in range(2))
        print(f"table for {label}: new {new:.2f} s, cached {cached:.3f} s")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        table_times(Path(sys.argv[1]))
        frame_rates(Path(sys.argv[1]))
