"""The checks that `doctor` makes."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Literal

from dermaflow.nodes.watching import Watcher
from dermaflow.protocols import Failure, wire
from dermaflow.runtime import Harness
from dermaflow.runtime.draft import Draft, GraphError
from dermaflow.runtime.graph import Graph, NodeSpec
from dermaflow.runtime.metrics import DEFAULT_PORT
from dermaflow.runtime.node import Run
from dermaflow.runtime.places import free_bytes, nearest_folder
from dermaflow.runtime.run_folder import base_folder, run_folder

DEVICE_WAIT_S = 5
SHARED_MB = 512
DISK_GB = 5
DISK_MB_S = 200
"""Raw 1080p at 30 frames a second, with a probe beside it."""
TRIAL_MB = 64


@dataclass(frozen=True)
class Check:
    grade: Literal["ok", "warn", "FAIL"]
    subject: str
    found: str
    fix: str = ""


def check_up(draft: Draft, out: Path) -> Iterator[Check]:
    yield _shared_memory()
    yield _port("metrics", ("127.0.0.1", DEFAULT_PORT), "warn", "--metrics-port")
    try:
        graph = Graph(draft)
    except GraphError as error:
        for fault in str(error).splitlines():
            yield Check(
                "FAIL", "graph", fault, "correct that; `dermaflow nodes` lists the settings"
            )
        return
    places = (spec.cls.writes_to(spec.config, out) for spec in graph.nodes.values())
    for folder in dict.fromkeys(nearest_folder(place) for place in places if place):
        yield _disk(folder)
    for spec in graph.nodes.values():
        if issubclass(spec.cls, Watcher):
            yield Check("ok", spec.name, f"will watch {spec.settings['path']}")
        elif spec.is_source:
            yield _device(spec)
        elif address := spec.cls.listens_on(spec.config):
            chosen = "port" in spec.settings
            yield _port(spec.name, address, "FAIL" if chosen else "warn", f"--set {spec.name}.port")
        elif spec.outputs and not spec.cls.live_only:
            yield _starts(spec)


def _shared_memory() -> Check:
    free_mb = free_bytes(base_folder()) >> 20
    fix = (
        f"give it {SHARED_MB} MiB (docker run --shm-size={SHARED_MB}m), or name another tmpfs in "
        "DERMAFLOW_RUN_DIR. Short of that, frames are copied through sockets, which is slower"
    )
    grade: Literal["ok", "warn"] = "ok" if free_mb >= SHARED_MB * 0.9 else "warn"
    return Check(grade, "shared memory", f"{free_mb} MiB free in {base_folder()}", fix)


def _port(
    subject: str, address: tuple[str, int], if_taken: Literal["warn", "FAIL"], option: str
) -> Check:
    port = address[1]
    try:
        socket.create_server(address).close()
    except OSError as error:
        fix = f"stop what holds it (`ss -ltnp` says), or choose another with {option}"
        return Check(if_taken, subject, f"port {port}: {os.strerror(error.errno or 0)}", fix)
    return Check("ok", subject, f"port {port} is free")


def _disk(folder: Path) -> Check:
    subject, block = f"disk at {folder}", os.urandom(1 << 20)
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            began = time.perf_counter()
            for _ in range(TRIAL_MB):
                file.write(block)
            os.fsync(file.fileno())
            speed = TRIAL_MB / (time.perf_counter() - began)
    except OSError as error:
        fix = "choose a folder that you can write to, with --out or DERMAFLOW_RECORDINGS"
        return Check("FAIL", subject, str(error.strerror), fix)
    free_gb = free_bytes(folder) / 1e9
    found = f"{free_gb:.0f} GB free, writes {speed:.0f} MB/s"
    if free_gb < DISK_GB:
        return Check("warn", subject, found, "free some space, or set DERMAFLOW_RECORDINGS")
    fix = f"recording raw 1080p takes {DISK_MB_S} MB/s: use an SSD, or a camera's MJPEG mode"
    return Check("ok" if speed >= DISK_MB_S else "warn", subject, found, fix)


def _starts(spec: NodeSpec) -> Check:
    try:
        with (
            run_folder() as folder,
            Harness(spec.cls, Run(folder, folder=folder), **spec.settings) as harness,
        ):
            model = harness.facts.get("model")
    except Exception as error:
        fix = f"see `dermaflow nodes {spec.type_name}`, or install dermaflow again"
        return Check("FAIL", spec.name, str(error), fix)
    return Check("ok", spec.name, f"loads {model}" if model else "starts")


def _device(spec: NodeSpec) -> Check:
    harness, heard = Harness(spec.cls, **spec.settings), BufferingHandler(1000)
    harness.node.log.addHandler(heard)

    def acquire() -> None:
        try:
            with harness:
                harness.acquire(1, DEVICE_WAIT_S)
        except Exception as error:
            harness.node.log.error("%s", error)

    # A driver can hang for good, and must not take the other checks with it.
    (thread := threading.Thread(target=acquire, daemon=True)).start()
    thread.join(3 * DEVICE_WAIT_S)
    harness.node.log.removeHandler(heard)
    warnings = [each.getMessage() for each in heard.buffer if each.levelno >= logging.WARNING]
    fix = (
        "check its cable, power and address, and that no other program has it; `dermaflow devices` "
        f"lists cameras, and `dermaflow nodes {spec.type_name}` its settings"
    )
    message = next((sent[0] for sent in harness.sent.values() if sent), None)
    if message is None or isinstance(message, Failure):
        silence = warnings[-1] if warnings else f"nothing came in {DEVICE_WAIT_S} s"
        return Check("FAIL", spec.name, message.reason if message else silence, fix)
    shapes = [" x ".join(map(str, array.shape)) for array in wire.split(message)[1]]
    found = f"sends {type(message).__name__} {' '.join(shapes[:1])}"
    found += " (SIMULATED)" * message.origin.simulated
    return Check("warn" if warnings else "ok", spec.name, "; ".join([found, *warnings]), fix)
