from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.protocols import Frame, Origin, links
from dermaflow.protocols.links import (
    BATCH,
    LARGE_BATCH,
    WINDOW_MESSAGES,
    Inlet,
    Outlet,
    Tally,
    new_router,
    waiting_at,
)
from dermaflow.protocols.parcels import (
    Parcel,
    bundle,
    pack_inline,
    pack_mark,
    unbundle,
    unpack_inline,
)


@given(st.lists(st.lists(st.binary(max_size=40), min_size=1, max_size=5), max_size=5))
def test_bundles_come_apart_as_they_were_joined(messages):
    assert list(unbundle(b"".join(map(bundle, messages)))) == messages


def test_a_reader_that_is_outrun_gets_the_newest_until_it_has_caught_up():
    with zmq.Context() as context, new_router(context) as router:
        outlet, waiting = Outlet(router, "latest", tally := Tally(), keep=3), []
        outlet.hear(b"link#1", b"")
        for seq in range(1, 11):
            if seq == 7:
                outlet.hear(b"link#1", b"1")
                outlet.hear(b"link#1", b"6")
            outlet.offer(Parcel(seq, b"frame", essential=False))
            waiting.append(tally.depth - 1)
    assert (waiting, tally.shed) == ([0, 1, 2, 3, 1, 1, 0, 1, 2, 3], 4)


@pytest.mark.parametrize("seed", range(4))
def test_batching_holds_nothing_back_however_the_two_ends_take_turns(seed):
    rng, tally, taken, sent = np.random.default_rng(seed), Tally(), [], []
    with zmq.Context() as context, new_router(context) as router:
        router.bind("inproc://link")
        outlet, inlet = Outlet(router, "lossless", tally), Inlet(context, b"link", tally)

        def write():
            if not outlet.backed_up:
                sent.append(side := int(rng.choice([1, 200, 900], p=[0.96, 0.03, 0.01])))
                origin = Origin(source="camera", seq=len(sent), time_ns=0)
                frame = Frame(origin=origin, pixels=np.zeros((side, side, 3), np.uint8))
                outlet.offer(pack_inline(frame, len(sent)))
                for _ in range(rng.integers(3)):
                    outlet.offer(pack_mark("step", 0))

        def hear():
            for reader, reply in waiting_at(router):
                outlet.hear(reader, reply)

        def read():
            inlet.receive()
            if inlet.arrived:
                header, frames = inlet.arrived.popleft()
                if not header.mark:
                    taken.append(len(unpack_inline(header, frames).pixels))
                    tally.received += 1
                    assert header.seq == tally.received
                inlet.settle(header)

        with inlet.socket:
            inlet.socket.connect("inproc://link")
            for turn in rng.choice([write, hear, read], 60):
                for _ in range(rng.integers(1, 200)):
                    turn()
                assert tally.depth <= WINDOW_MESSAGES + BATCH + 2  # And one write's marks.
            for _ in range(10 * WINDOW_MESSAGES):
                hear()
                read()
    assert len(sent) > WINDOW_MESSAGES
    assert taken == sent
    assert outlet.idle


@pytest.mark.parametrize(
    ("gap_s", "least", "most"), [(0.03, 3, 3), (0, 2 * LARGE_BATCH, 3 * LARGE_BATCH)]
)
def test_only_a_flood_of_large_messages_widens_the_window(monkeypatch, gap_s, least, most):
    monkeypatch.setattr(links, "time", SimpleNamespace(monotonic=lambda: now))
    with zmq.Context() as context, new_router(context) as router:
        outlet, now, offered = Outlet(router, "lossless", Tally()), 0, 0
        outlet.hear(b"link#1", b"")
        while not outlet.backed_up:
            offered, now = offered + 1, now + gap_s
            outlet.offer(Parcel(offered, b"handle", size=6_000_000))
    assert least <= offered <= most
