"""Whole graphs in real processes, with nodes that lag and refuse. Worse is in tests/faults."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

ENDLESS = 10**9


def reading(feed, node_type="Witness", **settings):
    return {"type": node_type, "inputs": {"frames": feed}, **settings}


def chain(count=20, **relay):
    return {
        "camera": {"type": "Counter", "count": count},
        "relay": reading("camera.frames", "Relay", **relay),
        "end": reading("relay.out"),
    }


def test_a_source_waits_for_readers_far_downstream(run, log):
    nodes = chain(count=30) | {"end": reading("relay.out", "Newest", start_s=1)}
    nodes["all"] = reading("relay.out", threads=3)
    assert run(**nodes).wait() == 0
    assert log("end", "seq")[0] == 0
    assert log("all", "seq") == list(range(30))
    assert all(log("all", "whole"))
    assert (log("all", "threads"), log("end", "threads")) == (["3"], ["1"])


def test_a_slow_reader_of_the_latest_skips_and_says_so(run, log):
    program = run(
        camera={"type": "Counter", "count": 100},
        slow=reading("camera.frames", "Newest", delay_s=0.1),
        all=reading("camera.frames"),
    )
    assert program.wait() == 0
    seen = log("slow", "seq")
    assert seen == sorted(set(seen))
    assert seen[-1] == 99
    assert len(seen) + sum(log("slow", "gap")) == 100
    assert f"skipped, to keep up, {100 - len(seen)} of 100" in program.output
    assert all(log("slow", "whole"))
    assert log("all", "seq") == list(range(100))


def test_a_buffer_that_overflows_raises_an_alarm_and_counts_the_gap(run, log):
    program = run(
        camera={"type": "Counter", "count": 60, "side": 2500, "fps": 1000},
        slow=reading("camera.frames"),
        gate=reading("camera.frames", "Relay", at=0, mishap="hang", timeout_s=8),
        end=reading("gate.out"),
    )
    assert program.wait() == 1
    assert "of camera.frames, as it cannot keep up" in program.output
    assert "camera.frames -> gate.frames: LOST" in program.output
    assert all(log("end", "whole"))


def test_a_lossless_reader_holds_its_sender_back(run, log):
    nodes = chain(count=60) | {"end": reading("relay.out", "Patient", delay_s=0.01)}
    nodes["camera"]["side"] = 1000
    assert run(**nodes).wait() == 0
    assert log("end", "seq") == list(range(60))
    assert all(log("end", "whole"))


def test_frames_that_a_node_keeps_stay_whole_past_the_cap_on_slots(run, log):
    nodes = chain(count=90) | {"end": reading("relay.out", keep=True)}
    assert run(**nodes).wait() == 0
    assert log("end", "whole") == [True] * 90


def test_a_join_pairs_by_origin_when_branches_lose_different_frames(run, log):
    program = run(
        camera={"type": "Counter", "count": 8},
        left=reading("camera.frames", "Relay", at=2, mishap="skip"),
        right=reading("camera.frames", "Relay", at=5, mishap="skip", delay_s=0.02),
        pair={"type": "Pair", "inputs": {"frames": "left.out", "others": "right.out"}},
    )
    assert program.wait() == 0
    assert log("pair", "seq") == [0, 1, 3, 4, 6, 7]
    assert all(log("pair", "whole"))


def test_a_command_travels_upstream_and_is_recorded(run, log, inline):
    program = run(
        *["--record", "s.h5"],
        camera={"type": "Counter", "count": ENDLESS, "inputs": {"turns": "knob.turns"}},
        knob=reading("camera.frames", "Knob"),
        end=reading("camera.frames"),
    )
    program.until(lambda: 7 in log("end", "level"))
    assert program.interrupt() == 0
    assert log("end", "level")[0] == 0
    streams = json.loads(inline("session", "info", "s.h5", "--json").stdout)["streams"]
    assert streams["knob.turns"]["count"] == 1


def test_a_setting_refused_at_start_names_its_key_and_nothing_flows(run, log):
    program = run(**chain(refuse=True), other=reading("camera.frames"))
    assert program.wait() == 2
    assert "nodes.relay.refuse: told to" in program.output
    assert log("other", "seq") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_the_graph_and_closes_the_recording(run, log, inline, run_dir, number):
    program = run("--record", "s.h5", **chain(count=ENDLESS, delay_s=0.006))
    program.until(lambda: len(log("end", "seq")) > 30)
    os.killpg(program.process.pid, number)
    assert program.wait() == 0
    assert program.family() == []
    assert list(run_dir.iterdir()) == []
    info = json.loads(inline("session", "info", "s.h5", "--json").stdout)
    assert info["closed"]
    assert log("end", "seq") == list(range(info["streams"]["camera.frames"]["count"]))


def test_the_graph_drains_though_its_output_has_gone(graph_file, log, inline, tmp_path):
    command = ["run", graph_file(**chain(count=ENDLESS)), "--record", "s.h5", "--out", "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "dermaflow.cli", *command], stdout=subprocess.PIPE, cwd=tmp_path
    ) as program:
        program.stdout.readline()
        program.stdout.close()
        while not log("end", "seq") and program.poll() is None:
            time.sleep(0.05)
        program.send_signal(signal.SIGHUP)
    assert program.returncode == 0
    assert json.loads(inline("session", "info", "s.h5", "--json").stdout)["closed"]


def test_metrics_cover_every_node_and_link(run, log):
    nodes = chain(count=ENDLESS) | {"end": reading("relay.out", "Newest", delay_s=0.05)}
    program = run(**nodes)
    program.until(lambda: len(log("end", "seq")) > 5)
    metrics = program.metrics()
    assert program.interrupt() == 0
    for node in nodes:
        for name in ("up", "messages_total", "memory_bytes", "processing_seconds_count"):
            assert metrics[f"dermaflow_node_{name}", node] > 0
        assert metrics["dermaflow_node_restarts_total", node] == 0
        assert ("dermaflow_node_cpu_seconds_total", node) in metrics
    link = ("latest", "end.frames", "relay.out")
    sent, received, dropped = (
        metrics[f"dermaflow_link_{name}_total", *link] for name in ("sent", "received", "dropped")
    )
    assert min(sent, received, dropped) > 0
    assert metrics["dermaflow_link_queue_depth", *link] <= 2
