"""Damaged and oversized messages, and too many connections, on every kind of socket."""

import json
import os
import random
import re
import signal
import socket
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import zmq

from dermaflow.protocols import (
    Detection,
    Failure,
    Frame,
    Lesion,
    Origin,
    Scan,
    SetMode,
    crowd,
    wire,
)
from dermaflow.protocols.curve import HANDSHAKE_S, Keys
from dermaflow.protocols.links import MOST_REPLY_BYTES, new_router
from dermaflow.protocols.parcels import Header, bundle, pack, pack_inline, unbundle, unpack
from dermaflow.protocols.pool import Holds, Pool
from dermaflow.runtime.control import MOST_REQUEST_BYTES
from dermaflow.runtime.metrics import MOST_CONNECTIONS

ORIGIN = Origin(source="test", seq=1, time_ns=2)
SOUND = [
    Frame(origin=ORIGIN, pixels=np.ones((4, 5, 3), np.uint8), encoded=np.ones(9, np.uint8)),
    Frame(origin=ORIGIN, pixels=np.ones((200, 200, 3), np.uint8)),
    Scan(origin=ORIGIN, samples=np.ones((6, 2), np.complex64), signal="iq"),
    Detection(
        origin=ORIGIN, status="ok", detections=(Lesion(box=(0, 0, 1, 1), outline=((1, 2),)),)
    ),
    Failure(origin=ORIGIN, node="test", reason="none"),
    SetMode(origin=ORIGIN, mode="save"),
]
ODD_VALUES = [
    *(b"-1", b"0", b"1", b"63", b"64", b"1073741824", b"9223372036854775808", b"9" * 5000),
    *(b"1e999", b"NaN", b"true", b"null", b"[]", b"{}", b"[" * 999, b'"\\ud800"', b'"\xff"'),
    *(b'"|O"', b'"<f8"', b'"|b1"', b'"Scan"', b'"Message"', b'"end"', b"[0,0]", b"[0,1073741824]"),
]
VALUE = re.compile(rb'"[^"]*"|\[[\d,]*\]|-?\d+|null')
ENDLESS = {"type": "Counter", "count": 10**9, "fps": 30, "side": 200}
WITNESS = {"type": "Witness", "inputs": {"frames": "camera.frames"}}


def damaged(data, chance):
    """A bundle with one fault in its bytes, in its list of frames, or in a value of its JSON."""
    [frames], at = unbundle(data), chance.randrange(len(data))
    match chance.randrange(6):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + chance.randbytes(chance.randrange(1, 9)) + data[at + 1 :]
        case 2:
            return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        case 3:
            return bundle(chance.choices(frames, k=chance.randrange(5)))
    text = frames[which := chance.randrange(2)]
    start, end = chance.choice(list(VALUE.finditer(text))).span()
    frames[which] = text[:start] + chance.choice(ODD_VALUES) + text[end:]
    return bundle(frames)


def test_a_damaged_message_is_refused_or_is_a_valid_one(tmp_path, full, seed, figure):
    holds = Holds.create(tmp_path, 2)
    sender, reader = Pool(tmp_path, 0, 2), Pool(tmp_path, 1, 2)
    parcels = [pack(message, 1, sender) for message in SOUND]
    chance, refused, worst_s = random.Random(seed), 0, 0
    for _ in range(count := 500_000 if full else 10_000):
        data, began = damaged(chance.choice(parcels).data, chance), time.process_time()
        try:
            for header, *frames in unbundle(data):
                if message := unpack(Header.read(header), frames, reader, 0):
                    pack_inline(message, 1)  # Which reads every byte of its arrays.
        except (ValueError, FileNotFoundError):
            refused += 1
        worst_s = max(worst_s, time.process_time() - began)
    message = None
    reader.collect()
    assert not any(holds.cells[1::2]), "a refused message has kept a slot"
    assert count / 2 < refused < count
    figure(f"{count} damaged messages: {refused} refused, the slowest in {worst_s * 1e3:.0f} ms")


def detection_with(field):
    return b'{"origin":%b,"status":"ok",%b}' % (ORIGIN.model_dump_json().encode(), field)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (lambda: b'"reason":"%b"' % (b"x" * wire.MOST_TEXT_BYTES), "32 MiB"),
        (lambda: b'"detections":[%b{}]' % (b"{}," * wire.MOST_VALUES), "200,000 values"),
        (lambda: b'"detections":[%b{}]' % (b"{}," * (wire.MOST_VALUES - 99)), "faults"),
        (lambda: b'"box":%b' % (b"[" * 10**6), "recursion limit"),
    ],
    ids=["long", "many values", "many faults", "deep"],
)
def test_json_past_a_limit_is_refused_quickly(field, cause, full, figure):
    text, began = detection_with(field()), time.process_time()
    with pytest.raises(ValueError, match=cause) as refusal:
        wire.combine("Detection", text, [])
    took_s = time.process_time() - began
    assert len(str(refusal.value)) < 500
    figure(f"refused in {took_s:.3f} s")
    assert not full or took_s < 2


def test_the_sender_is_told_that_its_arrays_are_too_large():
    vast = np.broadcast_to(np.uint8(0), (20_000, 20_000, 3))
    with pytest.raises(ValueError, match="1024 MiB at most"):
        pack_inline(Frame(origin=ORIGIN, pixels=vast), 1)


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(0)


def test_nonsense_at_its_sockets_does_not_disturb_a_graph(run, log, insides, context, seed):
    program, chance = run(camera=ENDLESS, end=WITNESS), random.Random(seed)
    program.until(lambda: log("end", "seq"))
    folder = insides(program).folder
    [control] = folder.glob("control-*")
    with ExitStack() as stack:
        names = [b"link-0#1", b"link-9", *(b"tap/frames#%d" % number for number in range(20))]
        for name in names:
            stranger = stack.enter_context(context.socket(zmq.DEALER))
            stranger.routing_id = name
            stranger.connect(f"ipc://{folder}/0.sock")
            for frames in [b""], [b"x", b"y"], [chance.randbytes(9)], [bytes(MOST_REPLY_BYTES + 1)]:
                stranger.send_multipart(frames)

        for frames in [b"{}", b"{}"], [b"[" * 9999], [bytes(MOST_REQUEST_BYTES + 1)], [b"\xff"]:
            client = stack.enter_context(context.socket(zmq.REQ))
            client.connect(f"ipc://{control}")
            client.send_multipart(frames)
            if len(frames[0]) <= MOST_REQUEST_BYTES:
                assert json.loads(client.recv())["status"] == 2

        port = int(re.search(r":(\d+)/metrics", program.output)[1])
        threads = program.process.num_threads()
        for _ in range(3 * MOST_CONNECTIONS):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        assert last.recv(1) == b""
        assert program.process.num_threads() <= threads + MOST_CONNECTIONS
    program.until(lambda: program.process.num_threads() <= threads)
    assert program.metrics()["dermaflow_node_restarts_total", "camera"] == 0
    assert program.interrupt() == 0
    assert "Traceback" not in program.output
    assert log("end", "seq") == list(range(len(log("end", "seq"))))


@pytest.fixture
def hosts(graph_file, launch, inline):
    """A camera on `cart` and a witness on `server`, both on loopback."""

    class Hosts:
        def __init__(self):
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
            self.graph = graph_file(camera=ENDLESS | {"capture_every": 5}, end=dict(WITNESS))
            cart = {"address": f"127.0.0.1:{self.port}"}
            entries = {"cart": cart, "server": cart | {"nodes": ["end"]}}
            self.graph.write_text(f"{self.graph.read_text()}hosts: {json.dumps(entries)}\n")
            assert inline("keys", "cart", "server").returncode == 0

        def start(self, host, prefix=()):
            options = "--host", host, "--out=out", "--metrics-port=0"
            return launch("run", self.graph, *options, prefix=prefix)

    return Hosts()


def test_between_hosts_kills_and_idle_strangers_lose_nothing_uncounted(
    hosts, insides, log, full, seed
):
    cart, server, chance = hosts.start("cart"), hosts.start("server"), random.Random(seed)
    ends = [insides(cart).nodes["network"], insides(server).nodes["camera"]]

    def flow():
        seen = len(log("end", "seq"))
        cart.until(lambda: len(log("end", "seq")) > seen + 5)

    flow()
    for turn in range(40 if full else 2):
        # The receiver is held up first, so that the sender dies with something to lose.
        pids = [vitals.pid for vitals in ends]
        os.kill(pids[1], signal.SIGSTOP)
        time.sleep(chance.uniform(0.1, 0.3))
        for pid in pids[turn % 2 :]:
            os.kill(pid, signal.SIGKILL)
        cart.until(lambda pids=pids: ends[1].pid not in (0, pids[1]) and ends[1].ready)
        flow()

    sender = psutil.Process(ends[0].pid)
    descriptors = sender.num_fds()
    with ExitStack() as stack:
        for _ in range(50):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", hosts.port)))
        flow()
        idle.settimeout(10 * HANDSHAKE_S)
        while idle.recv(99):
            pass
        cart.until(lambda: sender.num_fds() < descriptors + 20)
    cart.interrupt(), server.interrupt()

    seen = {*log("end", "seq"), *log("end", "failed")}
    assert set(range(min(seen), max(seen), 5)) <= seen
    assert sum(log("end", "gap")) >= max(seen) + 1 - len(seen)
    assert all(log("end", "whole"))


def test_between_hosts_a_crowd_of_strangers_is_thinned_and_locks_nobody_out(
    hosts, insides, log, tmp_path
):
    def connections():
        found = psutil.Process(insides(cart).nodes["network"].pid).net_connections("tcp")
        return {each.raddr.port for each in found if each.raddr}

    def crowd_in():
        ports = set()
        for _ in range(crowd.MOST_CONNECTIONS + 20):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", hosts.port)))
            assert idle.recv(1)  # ZeroMQ greets what it has accepted.
            ports.add(idle.getsockname()[1])
        cart.until(lambda: len(connections()) <= crowd.MOST_CONNECTIONS)
        return ports

    # With time to spare for the handshake, only the limit can end a connection.
    patience = "from dermaflow.protocols import curve; curve.HANDSHAKE_S = 600"
    (tmp_path / "sitecustomize.py").write_text(patience)
    cart = hosts.start("cart", prefix=["env", f"PYTHONPATH={tmp_path}"])
    cart.until(lambda: insides(cart).nodes["network"].ready)
    with ExitStack() as stack:
        strangers = crowd_in()
        server = hosts.start("server")
        cart.until(lambda: len(log("end", "seq")) > 30)
        known = connections() - strangers
        crowd_in()
        assert known & connections()
    cart.interrupt(), server.interrupt()


def test_a_host_that_sends_damaged_messages_is_not_believed(hosts, context, log, tmp_path, seed):
    router, chance = new_router(context), random.Random(seed)
    Keys(tmp_path / "keys/cart", "cart", ["cart", "server"]).secure(router)
    router.bind(f"tcp://127.0.0.1:{hosts.port}")
    server = hosts.start("server")
    while not (reader := router.recv_multipart()[0]).startswith(b"server/camera.frames"):
        router.send_multipart([reader, b"no pong", b""])

    def frame(number):
        origin = ORIGIN.model_copy(update={"seq": number})
        return Frame(origin=origin, pixels=np.full((4, 4, 3), number, np.uint8))

    for number in range(1, 91):
        [frames] = unbundle(pack_inline(frame(number), number).data)
        if number % 3 == 2:
            frames[chance.randrange(3)] = chance.randbytes(40)
        wrong_kind = pack_inline(SOUND[-1], number).data
        router.send_multipart([reader, wrong_kind if number == 10 else bundle(frames)])
    server.until(lambda: 90 in log("end", "seq"))
    assert server.interrupt() == 1
    router.close(0)
    assert "dropped an invalid message from cart" in server.output
    assert "restarting" not in server.output
    assert log("end", "seq") == [n for n in range(1, 91) if n % 3 != 2 and n != 10]
    assert sum(log("end", "gap")) == 31
