"""The job's three computations, as a user would write them (`usual`) and as we have (`ours`).

Each function loads what it needs, and returns the work for one frame.
"""

import numpy as np


def usual_enhancer():
    from dermaflow.imaging.save import Enhancer, table

    words = table.build(Enhancer.default().levels)
    triples = np.ascontiguousarray(words.view(np.uint8).reshape(-1, 4)[:, :3])

    def enhance(rgb, out):
        red, green, blue = (rgb[..., channel].astype(np.uint32) for channel in range(3))
        np.take(triples, red | green << 8 | blue << 16, axis=0, out=out, mode="clip")

    return enhance


def usual_detector():
    import cv2
    from ultralytics import YOLO

    model = YOLO("yolo11n.yaml")  # It takes as long with any weights.
    return lambda rgb: model.predict(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), verbose=False)


def usual_ultrasound():
    from scipy import fft, signal
    from skimage.filters import threshold_otsu

    def segment(rf):
        envelope = np.abs(signal.hilbert(rf - rf.mean(), axis=0))
        picture = np.clip(20 * np.log10(envelope / envelope.max() + 1e-12) + 60, 0, None)
        blocks = np.abs(fft.dctn(picture.reshape(64, 16, 24, 16), axes=(1, 3), norm="ortho"))
        blocks[:, 0, :, 0] = 0
        activity = blocks.mean(axis=(1, 3))
        return activity < threshold_otsu(activity)

    return segment


def our_gate():
    from dermaflow.imaging.quality.gate import NETWORK, Gate
    from dermaflow.models.session import open_network

    return Gate(open_network(NETWORK, 1)).judge


def our_enhancer():
    from dermaflow.imaging.save import Enhancer

    return Enhancer.default().prepare().enhance


def our_detector():
    from dermaflow.models.lesions import LesionModel

    return LesionModel().read


def our_ultrasound():
    from dermaflow.imaging.ultrasound.bmode import RANGE_DB, to_bmode
    from dermaflow.imaging.ultrasound.measure import measure
    from dermaflow.imaging.ultrasound.simulator import Probe

    probe = Probe()
    return lambda rf: measure(to_bmode(rf)[0], probe.sample_mm, probe.line_mm, RANGE_DB)
