"""Regression tests by replay, and long jobs for `analyze`."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from dermaflow.cli.expectation import Tolerance, compare


@pytest.fixture
def graph(graph_file):
    return graph_file(
        camera={"type": "Counter", "count": 6},
        judge={"type": "Judge", "inputs": {"frames": "camera.frames"}},
        results={"type": "sinks.results", "inputs": {"findings": "judge.findings"}},
    )


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(60):
        Image.fromarray(np.full((8, 8, 3), number, np.uint8)).save(
            tmp_path / f"photos/{number}.png"
        )
    (tmp_path / "photos/3.png").write_text("no picture")
    return tmp_path / "photos"


def test_replay_says_what_changed_beyond_the_tolerance(graph, dermaflow):
    assert dermaflow("run", graph, "--record", "s.h5", "--out", "live").returncode == 0
    replay = ["replay", "s.h5", "--graph", graph, "--speed", "max", "--out"]
    assert dermaflow(*replay, "base", "--expect", "live/results.jsonl").returncode == 0
    near = dermaflow(*replay, "new", "--expect", "base", "--set", "judge.bias=0.005")
    assert (near.returncode, near.stdout.splitlines()[-1]) == (0, "All 6 results are as expected.")
    far = dermaflow(*replay, "base", "--expect", "base", "--set", "judge.bias=0.49")
    assert far.returncode == 1
    assert "camera #5: refer false -> true; malignancy 0.0196" in far.stdout
    assert "6 of 6 results changed: malignancy in 6, refer in 3." in far.stdout


def test_a_missing_frame_or_a_moved_box_is_a_change():
    line = {"box": [0, 0, 10, 10], "model": "old"}
    before, tolerance = {("camera", 0, 1): line}, Tolerance(0.01, 2)

    def agrees(**changes):
        return compare(before, {("camera", 0, 1): line | changes}, tolerance)[0]

    assert agrees(box=[0, 2, 10, 8], model="new")
    assert not agrees(box=[0, 0, 10, 13])
    assert not agrees(box=None)
    assert not compare(before, {}, tolerance)[0]
    assert not compare({}, before, tolerance)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_analyze_goes_on_after_an_interruption(graph, archive, launch, dermaflow, tmp_path, number):
    assert dermaflow("analyze", archive, "--graph", graph, "--out", "whole").returncode == 1
    command = ["analyze", archive, "--graph", graph, "--set", "judge.delay_s=0.03", "--out", "cut"]
    results = tmp_path / "cut/results.jsonl"
    program = launch(*command)
    program.until(lambda: results.exists() and results.read_text().count("\n") > 8)
    os.killpg(program.process.pid, number)
    program.wait()
    program.until(lambda: not program.family())
    # The source may be far ahead, and Ctrl-C lets what it has sent be finished.
    assert (tmp_path / "cut/.unfinished").exists()
    again = dermaflow(*command)
    assert (again.returncode, "Going on after" in again.stdout) == (1, True)
    assert results.read_bytes() == (tmp_path / "whole/results.jsonl").read_bytes()
    assert [path.name for path in results.parent.iterdir()] == ["results.jsonl"]


@pytest.mark.skipif(
    not find_spec("ray") or os.geteuid() != 0 or not shutil.which("ip"),
    reason="needs Ray, and root and iproute2 for a network of its own",
)
@pytest.mark.timeout(400)
def test_a_ray_cluster_gives_the_same_results_though_a_worker_is_killed(
    graph, archive, dermaflow, tmp_path, monkeypatch
):
    assert dermaflow("analyze", archive, "--graph", graph, "--out", "alone").returncode == 1
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    script = f"""
        ip link set lo up
        ray start --head --node-ip-address 127.0.0.1 --num-cpus 2 --num-gpus 0 \
            --object-store-memory 100000000 --include-dashboard false --disable-usage-stats
        dermaflow analyze {archive} --graph {graph} --set judge.delay_s=0.1 --out spread \
            --ray 127.0.0.1:6379
    """
    # With a network and processes of its own, the cluster reaches nothing and ends with the test.
    isolated = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with psutil.Popen([*isolated, "bash", "-c", script], cwd=tmp_path) as cluster:
        victim = None
        while victim is None and cluster.poll() is None:
            with suppress(psutil.Error):
                busy = (p for p in cluster.children(True) if p.name().startswith("ray::_analyze"))
                victim = next((worker for worker in busy if worker.children()), None)
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                cluster.wait(0.2)
        assert victim is not None
        victim.kill()
        assert cluster.wait() == 1
    spread, alone = (
        (tmp_path / name / "results.jsonl").read_text() for name in ("spread", "alone")
    )
    assert spread == alone
    assert len([json.loads(line) for line in spread.splitlines()]) == 60
    assert dermaflow("analyze", archive / "1.png", "--graph", graph).returncode == 0  # Sweeps up.
