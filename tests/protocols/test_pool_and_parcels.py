from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pydantic import ValidationError

from dermaflow.protocols import Frame, Origin, Scan
from dermaflow.protocols import pool as pool_module
from dermaflow.protocols.copying import LEAST_SPLIT_BYTES
from dermaflow.protocols.parcels import Header, bundle, pack, unbundle, unpack
from dermaflow.protocols.pool import MOST_HELD, SLOTS_PER_NODE, Holds, Pool

ORIGIN = Origin(source="camera", seq=1, time_ns=2)
SHAPE, BYTE = (200, 200, 3), np.dtype(np.uint8)


@pytest.fixture
def holds(tmp_path):
    return Holds.create(tmp_path, 3)


@pytest.fixture
def pools(tmp_path, holds):
    return [Pool(tmp_path, node, 3) for node in range(3)]


def filled(pool, value):
    pixels = pool.borrow(SHAPE, BYTE)
    pixels[:] = value
    return pack(Frame(origin=ORIGIN, pixels=pixels), 1, pool)


def opened(parcel, pool, sender=0):
    [(header, *frames)] = unbundle(parcel.data)
    return unpack(Header.read(header), frames, pool, sender)


def test_a_borrowed_array_crosses_two_links_without_a_copy(pools, tmp_path):
    first = filled(pools[0], 7)
    second = pack(opened(first, pools[1]), 1, pools[1])
    frame = opened(second, pools[2], sender=1)
    assert len(second.data) < 1000
    assert [path.name for path in tmp_path.glob("slot-*")] == ["slot-0"]
    assert (frame.pixels == 7).all()
    with pytest.raises(ValueError, match="WRITEABLE"):
        frame.pixels.flags.writeable = True


def test_a_slot_is_reused_only_when_the_last_view_of_it_is_gone(pools, holds):
    corner = opened(filled(pools[0], 7), pools[1]).pixels[:2, :2]
    for value in range(10):
        filled(pools[0], value)
        pools[1].collect()
    assert (corner == 7).all()
    del corner
    pools[1].collect()
    assert holds.is_free(0)


def test_a_dead_forwarder_loses_its_holds_and_its_reader_keeps_its_own(pools, holds):
    forwarded = pack(opened(filled(pools[0], 7), pools[1]), 1, pools[1])
    frame = opened(forwarded, pools[2], sender=1)
    holds.reclaim(1)
    filled(pools[0], 9)
    assert (frame.pixels == 7).all()
    assert opened(forwarded, pools[2], sender=1) is None


def test_a_hoarder_gets_copies_past_the_cap(pools, holds):
    kept = [opened(filled(pools[0], value), pools[1]) for value in range(100)]
    pools[0].collect()
    pools[1].collect()
    assert sum(not holds.is_free(slot) for slot in range(SLOTS_PER_NODE)) <= MOST_HELD
    assert [frame.pixels.max() for frame in kept] == list(range(100))


def test_frames_travel_inline_when_shared_memory_is_full(pools, tmp_path, monkeypatch):
    monkeypatch.setattr(pool_module.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert (opened(filled(pools[0], 7), pools[1]).pixels == 7).all()
    assert not list(tmp_path.glob("slot-*"))


def test_any_scan_survives_a_link_bit_for_bit(pools):
    dtypes = st.sampled_from(["uint8", "int16", "uint16", "int32", "float32"])
    shapes = st.tuples(st.integers(0, 300), st.integers(0, 300))

    @given(arrays.arrays(dtypes, shapes), st.booleans())
    def check(samples, transpose):
        samples = samples.T if transpose else samples
        scan = opened(pack(Scan(origin=ORIGIN, samples=samples), 1, pools[0]), pools[1])
        assert (scan.samples.dtype, scan.samples.shape) == (samples.dtype, samples.shape)
        assert scan.samples.tobytes() == samples.tobytes()
        pools[1].collect()

    check()


@pytest.mark.parametrize(
    ("old", "new"), [(b"|u1", b"|O"), (b"200,200", b"900,900"), (b"[0,0]", b"[0,-8]")]
)
def test_a_handle_cannot_reach_outside_its_slot(pools, old, new):
    parcel = filled(pools[0], 7)
    [(header, *frames)] = unbundle(parcel.data)
    parcel = parcel._replace(data=bundle([header.replace(old, new), *frames]))
    with pytest.raises(ValueError, match=r"dtype|past the end|place"):
        opened(parcel, pools[1])


@pytest.mark.parametrize("pixels", [np.zeros((4, 4), BYTE), np.zeros((4, 4, 3)), [[1]]])
def test_a_frame_takes_only_rgb_bytes(pixels):
    with pytest.raises(ValidationError, match="expected"):
        Frame(origin=ORIGIN, pixels=pixels)


@pytest.mark.parametrize("shape", [(1, 2**20), (2, 2**19), (1001, 777), (2**20, 1)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_copy_that_two_threads_share_is_whole_when_it_is_sent(pools, shape, order):
    for value in range(20):
        samples = np.arange(value, value + np.prod(shape), dtype=np.int32)
        samples = samples.reshape(shape, order=order)
        assert samples.nbytes >= LEAST_SPLIT_BYTES
        scan = opened(pack(Scan(origin=ORIGIN, samples=samples), 1, pools[0]), pools[1])
        assert scan.samples[-1, -1] == samples[-1, -1]  # The helper writes this last.
        assert np.array_equal(scan.samples, samples)
        pools[1].collect()


def test_part_of_a_borrowed_array_goes_by_handle_and_a_look_alike_does_not(pools):
    pixels = pools[0].borrow(SHAPE, BYTE)
    assert pools[0].locate(pixels[3:][2:]) == (0, 5 * 200 * 3)
    del pixels  # Its id is now free for another array, and the pool has not collected yet.
    assert not any(map(pools[0].locate, [np.empty(SHAPE, BYTE) for _ in range(100)]))
