"""RF to segmentation and class at 1024 x 384 on one core, against plain SciPy in the same run.

python benchmarks/ultrasound_speed.py
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy import fft, linalg, signal
from skimage.filters import threshold_otsu
from threadpoolctl import threadpool_limits

from dermaflow.imaging.ultrasound.blocks import covered_blocks, published_map
from dermaflow.imaging.ultrasound.bmode import RANGE_DB, to_bmode
from dermaflow.imaging.ultrasound.measure import measure
from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import Probe, scan
from dermaflow.models.reading import softmax
from dermaflow.models.ultrasound import FEATURES, activations
from dermaflow.training.ultrasound.encoders import write_encoder

ROUNDS = 60
PROBE = Probe()
rng = np.random.default_rng(0)
# A network takes as long with any weights.
LAYERS = {
    "ultrasound-svd": [rng.normal(0, 1e-4, shape) for shape in ((385, 10), (11, 10), (11, 4))],
    "ultrasound-dinov2": [rng.normal(0, 1e-4, (1153, 4))],
}


def plain_scipy(rf: np.ndarray) -> tuple:
    """The paper's steps, each as one library call."""
    envelope = np.abs(signal.hilbert(rf - rf.mean(), axis=0))
    picture = np.clip(20 * np.log10(envelope / envelope.max() + 1e-12) + RANGE_DB, 0, None)
    blocks = np.abs(fft.dctn(picture.reshape(64, 16, 24, 16), axes=(1, 3), norm="ortho"))
    blocks[:, 0, :, 0] = 0
    activity = blocks.mean(axis=(1, 3))
    values = linalg.svdvals(fft.dctn(picture, norm="ortho"))
    logits = activations(values, LAYERS["ultrasound-svd"])[-1]
    return activity < threshold_otsu(activity), softmax(logits)


def published(pixels: np.ndarray) -> np.ndarray:
    return published_map(pixels, 16)


def default(pixels: np.ndarray) -> np.ndarray:
    section = measure(pixels, PROBE.sample_mm, PROBE.line_mm, RANGE_DB)
    return covered_blocks(section.mask, pixels.shape, 16)


def chain(segment, architecture: str | None):
    if architecture is None:
        return lambda rf: segment(to_bmode(rf)[0])
    with TemporaryDirectory() as scratch:
        write_encoder(architecture, path := Path(scratch, "encoder.onnx"))
        encoder = FEATURES[architecture](path)

    def run(rf):
        pixels, _ = to_bmode(rf)
        return segment(pixels), softmax(activations(encoder(pixels), LAYERS[architecture])[-1])

    return run


def main() -> None:
    chains = {
        "plain SciPy: published blocks and singular values": plain_scipy,
        "published blocks and singular values": chain(published, "ultrasound-svd"),
        "measurements, no model (the default)": chain(default, None),
        "measurements and singular values": chain(default, "ultrasound-svd"),
        "measurements and DINOv2": chain(default, "ultrasound-dinov2"),
    }
    cv2.setNumThreads(1)
    times = {name: [] for name in chains}
    with threadpool_limits(1):
        for number in range(ROUNDS):
            rf = scan(Skin(tumours=(Tumour(),), seed=number), PROBE, rng)
            for name, run in chains.items():
                start = time.perf_counter()
                run(rf)
                times[name].append(time.perf_counter() - start)
    medians = {name: 1000 * np.median(each) for name, each in times.items()}
    baseline = next(iter(medians.values()))
    for name, median in medians.items():
        print(f"{name:<52}{median:6.1f} ms {baseline / median:5.1f}x")


if __name__ == "__main__":
    main()
