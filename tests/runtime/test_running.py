"""Whole graphs in real processes, with nodes that lag, fail, die and hang."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import psutil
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


def test_a_command_travels_upstream_and_is_recorded(run, log, dermaflow):
    program = run(
        *["--record", "s.h5"],
        camera={"type": "Counter", "count": ENDLESS, "inputs": {"turns": "knob.turns"}},
        knob=reading("camera.frames", "Knob"),
        end=reading("camera.frames"),
    )
    program.until(lambda: 7 in log("end", "level"))
    assert program.interrupt() == 0
    assert log("end", "level")[0] == 0
    streams = json.loads(dermaflow("session", "info", "s.h5", "--json").stdout)["streams"]
    assert streams["knob.turns"]["count"] == 1


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [("raise", "a bad frame"), ("die", "relay stopped"), ("hang", "relay stopped")],
)
def test_one_bad_frame_is_reported_and_the_rest_go_on(run, log, mishap, reason):
    program = run(**chain(at=5, mishap=mishap, timeout_s=3))
    # What the relay had sent just before it died may have died with it, and is then an alarm.
    assert program.wait() == bool(log("end", "gap"))
    assert log("end", "failed") == [5]
    assert reason in log("end", "reason")[0]
    assert log("end", "seq")[-14:] == list(range(6, 20))
    assert ("restarting it" in program.output) == (mishap != "raise")


def test_a_node_that_never_starts_is_given_up_on_and_the_rest_finish(run, log):
    program = run(**chain(stillborn=True), other=reading("camera.frames"))
    assert program.wait() == 1
    for back_off in ("0.1", "0.2", "1.6"):
        assert f"restarting it in {back_off} s" in program.output
    assert "GIVEN UP ON" in program.output
    assert log("other", "seq") == list(range(20))


def test_a_setting_refused_at_start_names_its_key_and_nothing_flows(run, log):
    program = run(**chain(refuse=True), other=reading("camera.frames"))
    assert program.wait() == 2
    assert "nodes.relay.refuse: told to" in program.output
    assert log("other", "seq") == []


def test_random_kills_tear_no_frame_and_leak_no_slot(run, log, run_dir):
    nodes = chain(count=ENDLESS) | {"new": reading("relay.out", "Newest", delay_s=0.01)}
    nodes["camera"]["fps"] = 100
    program = run(**nodes)
    chance = random.Random(1)
    for kills in range(1, 7):
        seen = len(log("end", "seq"))
        program.until(lambda seen=seen: len(log("end", "seq")) > seen + 20)
        server = max(program.process.children(), key=lambda child: len(child.children()))
        victim = sorted(server.children(), key=psutil.Process.create_time)[chance.randrange(2)]
        victim.send_signal(signal.SIGSTOP if kills == 3 else signal.SIGKILL)
        program.until(lambda kills=kills: total(program, "node_restarts_total") == kills)
        program.until(lambda: total(program, "node_up") == 4)
    seen = len(log("end", "seq"))
    program.until(lambda: len(log("end", "seq")) > seen + 100)
    [holds] = run_dir.glob("*/holds")
    program.until(lambda: sum(holds.read_bytes()[8 * 4 :]) <= 6)
    assert program.interrupt() == ("has lost" in program.output)
    assert all(log("end", "whole") + log("new", "whole"))


def test_a_restarted_reader_gets_all_that_was_sent_while_it_was_away(run, log):
    program = run(
        camera={"type": "Counter", "count": ENDLESS, "fps": 2000, "side": 8},
        end=reading("camera.frames"),
    )
    for life in range(1, 5):
        program.until(lambda life=life: len(log("end", "pid")) == life)
        seen = len(log("end", "seq"))
        program.until(lambda seen=seen: len(log("end", "seq")) > seen)
        os.kill(log("end", "pid")[-1], signal.SIGKILL)
    assert program.interrupt() == 0
    assert log("end", "gap") == []
    arrived = {*log("end", "seq"), *log("end", "failed")}
    assert arrived == set(range(max(arrived) + 1))


def total(program, name):
    return sum(value for key, value in program.metrics().items() if key[0] == f"dermaflow_{name}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_the_graph_and_closes_the_recording(run, log, dermaflow, run_dir, number):
    program = run("--record", "s.h5", **chain(count=ENDLESS, delay_s=0.006))
    program.until(lambda: len(log("end", "seq")) > 30)
    os.killpg(program.process.pid, number)
    assert program.wait() == 0
    assert program.family() == []
    assert list(run_dir.iterdir()) == []
    info = json.loads(dermaflow("session", "info", "s.h5", "--json").stdout)
    assert info["closed"]
    assert log("end", "seq") == list(range(info["streams"]["camera.frames"]["count"]))


def test_the_graph_drains_though_its_output_has_gone(graph_file, log, dermaflow, tmp_path):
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
    assert json.loads(dermaflow("session", "info", "s.h5", "--json").stdout)["closed"]


def test_captures_that_die_with_their_sender_raise_an_alarm(run):
    nodes = chain(count=9, at=5, mishap="die") | {
        "end": reading("relay.out", "Newest", delay_s=0.5)
    }
    nodes["camera"]["captures"] = True
    program = run(**nodes)
    assert program.wait() == 1
    assert "relay: stopped before end had all its captures" in program.output


def test_nodes_do_not_outlive_a_killed_supervisor(run, log):
    program = run(**chain(count=ENDLESS))
    program.until(lambda: log("end", "seq"))
    program.process.kill()
    program.wait()
    program.until(lambda: not program.family())


def test_what_a_wholly_killed_graph_leaves_is_swept_by_the_next(run, log, run_dir):
    program = run(**chain(count=ENDLESS))
    program.until(lambda: log("end", "seq"))
    os.killpg(program.process.pid, signal.SIGKILL)
    program.until(lambda: not program.family())
    assert list(run_dir.iterdir())
    assert run(**chain()).wait() == 0
    assert not list(run_dir.iterdir())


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


def test_a_metrics_port_in_use_is_a_clear_error(graph_file, dermaflow):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = dermaflow("run", graph_file(**chain()), "--metrics-port", port)
    assert done.returncode == 2
    assert f"cannot serve metrics on port {port}" in done.stderr
