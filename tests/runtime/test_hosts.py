"""A cart and an inference server, each in a network namespace of its own."""

import json
import os
import shutil
import subprocess

import pytest

from dermaflow.clinic import read_session

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"),
    reason="needs root and iproute2",
)
ADDRESSES = {"cart": "10.77.0.1", "server": "10.77.0.2"}
AN_HOUR_FAST = "import time; time.time_ns = lambda real=time.time_ns: real() + 3600 * 10**9"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def spaces():
    names = {host: f"dermaflow-{os.getpid()}-{host}" for host in ADDRESSES}
    for name in names.values():
        ip(f"netns add {name}")
    ip(f"link add wire netns {names['cart']} type veth peer wire netns {names['server']}")
    for host, name in names.items():
        ip(f"-n {name} address add {ADDRESSES[host]}/30 dev wire")
        ip(f"-n {name} link set wire up")
        ip(f"-n {name} link set lo up")
    yield names
    for name in names.values():
        ip(f"netns delete {name}")


@pytest.fixture
def start(spaces, graph_file, launch, inline, tmp_path):
    graph = graph_file(
        camera={"type": "Counter", "count": 10**9, "fps": 30},
        judge={"type": "Judge", "inputs": {"frames": "camera.frames"}},
        there={"type": "sinks.results", "inputs": {"findings": "judge.findings"}},
        here={"type": "sinks.results", "inputs": {"findings": "judge.findings"}},
    )
    hosts = {host: {"address": f"{address}:7400"} for host, address in ADDRESSES.items()}
    hosts["server"]["nodes"] = ["judge", "there"]
    graph.write_text(f"{graph.read_text()}hosts: {json.dumps(hosts)}\n")
    assert inline("keys", "cart", "server").returncode == 0
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(AN_HOUR_FAST)

    def start_host(host, *options, fast_clock=False):
        prefix = ["ip", "netns", "exec", spaces[host], *["env", f"PYTHONPATH={site}"] * fast_clock]
        return launch("run", graph, "--host", host, "--out", "out", *options, prefix=prefix)

    return start_host


@pytest.fixture
def results(tmp_path):
    def read(name):
        path = tmp_path / "out" / f"{name}.jsonl"
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    return read


def test_a_cut_link_is_shown_and_mends_while_the_recording_goes_on(
    start, spaces, results, tmp_path
):
    server = start("server", fast_clock=True)
    cart = start("cart", "--record", "s.h5")
    cart.until(lambda: len(results("here")) > 90)
    # The server's clock is an hour out.
    assert all(-1000 < line["latency_ms"] < 60_000 for line in results("there")[-5:])

    shown = cart.output.count("judge: no link to server")
    ip(f"-n {spaces['server']} link set wire down")
    cart.until(lambda: cart.output.count("judge: no link to server") > shown)
    cut_at = results("here")[-1]["seq"]
    cart.until(lambda: len(list(read_session(tmp_path / "s.h5", ["camera.frames"]))) > cut_at + 240)
    ip(f"-n {spaces['server']} link set wire up")
    cart.until(lambda: results("here")[-1]["seq"] > cut_at + 240)

    assert cart.interrupt() == 0, cart.output
    assert server.interrupt() == 0, server.output
    assert "over: no link to server" in cart.output
    assert "camera.frames -> judge.frames: skipped" in server.output
    recorded = [frame.origin.seq for _, frame in read_session(tmp_path / "s.h5", ["camera.frames"])]
    assert recorded == list(range(len(recorded)))
    seen = [line["seq"] for line in results("here")]
    assert seen == sorted(set(seen))
    assert {line["status"] for line in results("here")} == {"ok"}


def test_an_unknown_key_gets_nothing(start, inline, results, tmp_path):
    # The impostor knows the cart's public key, and has a key of its own that the cart does not.
    assert inline("keys", "cart", "server", "--out", "other").returncode == 0
    shutil.copy(tmp_path / "keys/cart/cart.key", tmp_path / "other/server")
    cart, impostor = start("cart"), start("server", "--keys", "other/server")
    cart.until(lambda: "no link to server" in cart.output)
    impostor.until(lambda: "no link to cart" in impostor.output)
    assert impostor.interrupt() == 0
    assert results("there") == results("here") == []

    server = start("server")
    cart.until(lambda: results("here"))
    assert (cart.interrupt(), server.interrupt()) == (0, 0)


def test_there_is_no_way_to_run_without_keys(start):
    program = start("cart", "--keys", "nowhere")
    assert program.wait() == 2
    assert "`dermaflow keys cart server` makes the keys" in program.output
