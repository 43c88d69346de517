"""Devices, clocks and machines that misbehave, each under a real graph."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from datetime import datetime
from itertools import count, groupby, pairwise
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.error import HTTPError
from urllib.request import urlopen

import cv2
import numpy as np
import pyigtl
import pytest

from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import OFFSET, Probe, scan

ENDLESS = 10**9
WITNESS = {"type": "Witness", "inputs": {"frames": "camera.frames"}}


class Device(ThreadingTCPServer):
    """Streams `make(number, fault)` on loopback after a `greeting`, with the present `fault`."""

    daemon_threads = True

    def __init__(self, make, greeting, seed):
        super().__init__(("127.0.0.1", 0), Stream)
        self.make, self.greeting, self.chance = make, greeting, np.random.default_rng(seed)
        self.port, self.fault, self.numbers = self.server_address[1], None, count(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.fault = "unplugged"
        self.shutdown()
        self.server_close()


class Stream(BaseRequestHandler):
    def handle(self):
        device = self.server
        with suppress(ConnectionError):
            if device.fault != "unplugged":
                self.request.sendall(device.greeting)
            while (fault := device.fault) != "unplugged":
                data = device.make(0 if fault == "frozen" else next(device.numbers), fault)
                if fault == "half a frame":
                    return self.request.sendall(data[: len(data) // 2])
                if fault != "silent":
                    self.request.sendall(data)
                time.sleep(0.05)
        return None


def camera(seed):
    def make(number, fault):
        side = 96 if fault == "resized" else 64
        jpeg = cv2.imencode(".jpg", np.full((side, side, 3), 7 * number % 256, np.uint8))[
            1
        ].tobytes()
        jpeg = device.chance.bytes(len(jpeg)) if fault == "garbage" else jpeg
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
        return head + jpeg + b"\r\n"

    greeting = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
    device = Device(make, greeting, seed)
    source = f"http://127.0.0.1:{device.port}/video"
    return device, {"type": "camera.opencv", "source": source, "mm_per_pixel": 0.01}


def echoes(seed):
    frame = scan(Skin(tumours=(Tumour(lobes=0),)), Probe(), np.random.default_rng(seed))
    return (frame[:512, 100:228].astype(np.int32) - OFFSET).astype(np.int16)


def igtlink(seed):
    frame = echoes(seed)

    def make(number, fault):
        lines = frame[:, : 100 if fault == "resized" else None].T + np.int16(number % 7)
        data = pyigtl.ImageMessage(lines[None], device_name="RF").pack()
        return device.chance.bytes(len(data)) if fault == "garbage" else data

    device = Device(make, b"", seed)
    return device, {"type": "ultrasound.igtlink", "port": device.port, "line_mm": 0.01}


def digitiser(seed):
    frame = echoes(seed)

    def make(number, fault):
        return (frame[: 400 if fault == "resized" else None].T + np.int16(number % 7)).tobytes()

    device, layout = Device(make, b"", seed), {"samples": 512, "lines": 128, "dtype": "int16"}
    return device, {"type": "ultrasound.tcp", "port": device.port, "line_mm": 0.01, **layout}


def is_ready(program):
    address = program.until(lambda: re.search(r"(http://\S+)/metrics", program.output))[1]
    try:
        urlopen(f"{address}/readyz").close()
    except HTTPError as refusal:
        refusal.close()
        return False
    return True


@pytest.mark.parametrize("kind", [camera, igtlink, digitiser])
def test_a_device_that_fails_is_shown_and_is_taken_up_again(kind, run, log, full, seed, figure):
    device, source = kind(seed)
    port = "frames" if kind is camera else "scans"
    impatient = {} if full else {"stall_s": 0.5, "frozen_s": 0.3}
    faults = ["unplugged", "silent", "frozen", "half a frame"]
    # Bare frames have no header to tell garbage from noise, or a new size from a wrong layout.
    faults.append("resized" if kind is digitiser else "garbage")
    with device:
        program = run(
            device=source | impatient,
            end={"type": "Surveyor", "inputs": {"messages": f"device.{port}"}},
        )

        def recovers():
            device.fault, seen = None, len(log("end", "shape"))
            program.until(lambda: len(log("end", "shape")) > seen + 3 and is_ready(program))

        recovers()
        for fault in faults:
            device.fault, began, errors = fault, time.monotonic(), len(log("end", "failed"))
            program.until(lambda: not is_ready(program))
            shown_s = time.monotonic() - began
            if kind is camera or fault not in ("unplugged", "silent"):
                program.until(lambda errors=errors: len(log("end", "failed")) > errors)
            began = time.monotonic()
            recovers()
            back_s = time.monotonic() - began
            figure(f"{source['type']}, {fault}: shown in {shown_s:.1f} s, back in {back_s:.1f} s")
        if kind is not digitiser:
            device.fault = "resized"
            program.until(lambda: None in log("end", "scale"))
            recovers()
        assert program.interrupt() == 0
    assert "restarting" not in program.output
    sizes = list(zip(log("end", "shape"), log("end", "scale"), strict=True))
    assert all(scale == (0.01 if shape == sizes[0][0] else None) for shape, scale in sizes)


def save_picture(path, level):
    cv2.imwrite(str(path), np.full((32, 32, 3), level, np.uint8))


@pytest.mark.parametrize("source", ["Fragile", "FragileWatch"])
def test_a_restarted_source_goes_on_where_it_was_and_skips_a_deadly_file(
    source, run, log, insides, tmp_path
):
    (folder := tmp_path / "photos").mkdir()
    for number in range(8):
        save_picture(folder / f"{number}.png", number)
    watching = {"existing": True, "settle_s": 0.1} if source == "FragileWatch" else {}
    program = run(
        camera={"type": source, "path": "photos", "fps": 20, **watching},
        end={"type": "Surveyor", "inputs": {"messages": "camera.frames"}},
    )
    program.until(lambda: "7.png" in log("end", "file"))
    if watching:
        os.kill(insides(program).nodes["camera"].pid, signal.SIGSTOP)
        save_picture(folder / "8.png", 8)
        program.until(lambda: "8.png" in log("end", "file"))
    assert (program.interrupt() if watching else program.wait()) == bool(log("end", "gap"))
    # A file may come twice, or die uncollected with its sender, which is counted.
    files = [name for name, _ in groupby(log("end", "file"))]
    assert files == sorted(set(files) - {"3.png"})
    assert len(files) + sum(log("end", "gap")) >= (8 if watching else 7)
    assert log("end", "reason") == ["skipped: camera stopped while reading it"]


JUMPING_CLOCK = """
import os, time
def time_ns(real=time.time_ns):
    return real() + int(os.readlink({link!r})) * 10**9
time.time_ns, time.time = time_ns, lambda: time_ns() / 1e9
"""


def test_a_clock_that_jumps_moves_no_frame_in_time(run, lines, inline, tmp_path):
    def set_clock(seconds):
        (tmp_path / "next").symlink_to(str(seconds))
        (tmp_path / "next").replace(tmp_path / "offset")

    set_clock(0)
    (tmp_path / "sitecustomize.py").write_text(JUMPING_CLOCK.format(link=str(tmp_path / "offset")))
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    program = run(
        "--record=s.h5",
        prefix=["env", f"PYTHONPATH={path}"],
        camera={"type": "Counter", "count": ENDLESS, "fps": 50, "side": 16},
        judge={"type": "Judge", "inputs": {"frames": "camera.frames"}},
        results={"type": "sinks.results", "inputs": {"findings": "judge.findings"}},
    )
    for seconds in 0, 86400, -3600:
        set_clock(seconds)
        seen = len(lines("results.jsonl"))
        program.until(lambda seen=seen: len(lines("results.jsonl")) > seen + 10)
        program.until(lambda seconds=seconds: not seconds or f"{seconds:+} s" in program.output)
    assert program.interrupt() == 0
    assert "restarting" not in program.output
    times = [datetime.fromisoformat(line["time"]) for line in lines("results.jsonl")]
    assert all(0 < (later - earlier).total_seconds() < 60 for earlier, later in pairwise(times))
    assert all(0 <= line["latency_ms"] < 60_000 for line in lines("results.jsonl"))
    assert json.loads(inline("session", "info", "s.h5", "--json").stdout)["duration_s"] < 600


@pytest.fixture
def with_shared_memory(run_dir):
    """A prefix for a command, which gives it a private run folder of that size."""

    def prefix(size):
        script = f'mount -t tmpfs -o size={size} none {run_dir} && exec "$@"'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]

    if not shutil.which("unshare") or subprocess.run([*prefix("1m"), "true"]).returncode:
        pytest.skip("needs unshare, and the right to a mount namespace")
    return prefix


def test_64_mib_of_shared_memory_costs_no_frame(run, log, with_shared_memory):
    program = run(
        prefix=with_shared_memory("64m"),
        camera={"type": "Counter", "count": 24, "fps": 30, "side": 1440, "capture_every": 8},
        copier={"type": "Copier", "inputs": {"frames": "camera.frames"}},
        hoarder=WITNESS | {"keep": True},
        end={"type": "Witness", "inputs": {"frames": "copier.out"}},
    )
    assert program.wait() == 0, program.output
    assert log("hoarder", "seq") == list(range(24))
    assert all(log("hoarder", "whole") + log("end", "whole"))


def test_captures_that_found_no_room_and_die_with_their_sender_raise_an_alarm(
    run, with_shared_memory
):
    relay = {"type": "Relay", "inputs": {"frames": "camera.frames"}, "at": 5, "mishap": "die"}
    program = run(
        prefix=with_shared_memory("2m"),
        camera={"type": "Counter", "count": 6, "capture_every": 1},
        relay=relay,
        end={"type": "Newest", "inputs": {"frames": "relay.out"}, "delay_s": 0.5},
    )
    assert program.wait() == 1
    assert "relay: stopped before end had all its captures" in program.output


def test_no_shared_memory_at_all_is_a_clear_error(run, with_shared_memory):
    program = run(prefix=with_shared_memory("4k"), camera={"type": "Counter"}, end=dict(WITNESS))
    assert program.wait() == 2
    assert "DERMAFLOW_RUN_DIR" in program.output


@pytest.mark.parametrize("option", ["--metrics-port={}", "--set=console.port={}"])
def test_a_port_in_use_is_a_clear_error(option, dermaflow):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = dermaflow("run", "--profile=probe-only", option.format(port))
    assert done.returncode == 2
    assert re.search(rf"cannot (serve|listen) .*{port}: Address already in use", done.stderr)


def test_two_graphs_at_once_keep_out_of_each_others_way(graph_file, launch, lines):
    graph = graph_file(camera={"type": "Counter", "count": ENDLESS, "fps": 50}, end=dict(WITNESS))
    first, second = (launch("run", graph, "--out", out) for out in ("first", "second"))
    for program, out in (first, "first"), (second, "second"):
        program.until(lambda out=out: len(lines("end.log", out)) > 5)
        assert program.metrics()["dermaflow_node_up", "end"] == 1
    first.process.kill()
    first.until(lambda: not first.family())
    seen = len(lines("end.log", "second"))
    second.until(lambda: len(lines("end.log", "second")) > seen + 5)
    assert second.interrupt() == 0
    frames = lines("end.log", "second")[1:]
    assert [(line["seq"], line["whole"]) for line in frames] == [
        (n, True) for n in range(len(frames))
    ]
