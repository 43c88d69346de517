import numpy as np
import pytest

from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import OFFSET, Probe, scan
from dermaflow.nodes.ultrasound.reading import ScanSettings, read_scans
from dermaflow.protocols import Origin


@pytest.fixture(scope="session")
def unsigned():
    """Three frames, [frame, sample, line], of a lesion 0.9 mm thick and 4.5 mm wide."""
    rng, skin = np.random.default_rng(0), Skin(tumours=(Tumour(lobes=0),))
    return np.stack([scan(skin, Probe(), rng) for _ in range(3)])


@pytest.fixture(scope="session")
def frames(unsigned):
    """The same, signed and cut down."""
    return (unsigned[:, :512, 100:228].astype(np.int32) - OFFSET).astype(np.int16)


@pytest.fixture
def read():
    def scans(path, **settings):
        origin = Origin(source="test", seq=0, time_ns=0)
        return list(read_scans(path, ScanSettings(**settings), lambda: origin))

    return scans
