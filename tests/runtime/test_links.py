"""Orders of events that random kills seldom reach."""

import numpy as np
import pytest
import zmq

from dermaflow.protocols import Frame, Origin
from dermaflow.protocols.links import Inlet, Outlet, Tally, new_router
from dermaflow.protocols.parcels import Header, pack, pack_inline, unbundle, unpack
from dermaflow.protocols.pool import Holds, Pool


def frame(level):
    origin = Origin(source="camera", seq=level, time_ns=0)
    return Frame(origin=origin, pixels=np.full((200, 200, 3), level, np.uint8))


def opened(parcel, pool):
    [(header, *frames)] = unbundle(parcel.data)
    return unpack(Header.read(header), frames, pool, sender=0)


@pytest.fixture
def holds(tmp_path):
    return Holds.create(tmp_path, 2)


@pytest.fixture
def pools(tmp_path, holds):
    return Pool(tmp_path, 0, 2), Pool(tmp_path, 1, 2)


def test_a_dead_readers_late_announcement_does_not_divert_the_link():
    with zmq.Context() as context, new_router(context) as router:
        router.bind("inproc://link")
        inlet = Inlet(context, b"link-0", tally := Tally())
        with inlet.socket:
            inlet.socket.connect("inproc://link")
            outlet = Outlet(router, "latest", tally)
            outlet.hear(*router.recv_multipart())
            outlet.hear(b"link-0#1", b"")
            outlet.offer(pack_inline(frame(1), 1))
            assert inlet.socket.poll(10_000)


def test_idle_slots_are_given_back_but_not_one_that_is_held(pools, tmp_path):
    sender, reader = pools
    parcels = [pack(frame(level), level, sender) for level in range(3)]
    held = [opened(parcel, reader) for parcel in parcels][2]
    del parcels
    for pool in reader, sender, sender:
        pool.collect()
        pool.trim()
    assert [(tmp_path / f"slot-{n}").stat().st_size for n in range(3)] == [0, 0, 120_000]
    assert (held.pixels == 2).all()
    # The reader still has its map of the slot that was emptied.
    assert (opened(pack(frame(9), 9, sender), reader).pixels == 9).all()


def test_a_dead_senders_handle_is_void_though_its_slot_has_been_given_back(pools, holds, tmp_path):
    parcel = pack(frame(1), 1, pools[0])
    holds.reclaim(0)
    Pool(tmp_path, 0, 2).trim()
    assert opened(parcel, pools[1]) is None
