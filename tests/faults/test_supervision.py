"""One death at a time: of a node by its own fault, of the fork server, of the supervisor."""

import os
import signal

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


def flows(program, log):
    seen = len(log("end", "seq"))
    program.until(lambda: len(log("end", "seq")) > seen + 10)


@pytest.mark.parametrize("mishap", ["raise", "die", "segfault", "quit", "seize"])
def test_one_bad_frame_is_reported_and_the_rest_go_on(run, log, mishap):
    program = run(**chain(at=5, mishap=mishap, timeout_s=2 if mishap == "seize" else 10))
    # What the relay had sent just before it died may have died with it, and is then an alarm.
    assert program.wait() == bool(log("end", "gap"))
    assert log("end", "failed") == [5]
    assert ("a bad frame" if mishap == "raise" else "relay stopped") in log("end", "reason")[0]
    assert log("end", "seq")[-14:] == list(range(6, 20))
    assert ("restarting it" in program.output) == (mishap != "raise")


@pytest.mark.parametrize(
    "fault",
    [
        {"stillborn": True},
        {"every": 1, "at": 0, "mishap": "die"},
        {"every": 5, "at": 4, "mishap": "segfault"},
    ],
    ids=["at its start", "killed by each frame", "now and then"],
)
def test_a_node_that_keeps_failing_is_given_up_on_and_the_rest_finish(run, log, fault):
    program = run(**chain(count=40, **fault), other=reading("camera.frames"))
    assert program.wait() == 1
    for back_off in ("0.1", "0.2", "1.6"):
        assert f"restarting it in {back_off} s" in program.output
    assert "6 times in a row: GIVEN UP ON" in program.output
    assert log("other", "seq") == list(range(40))


def test_a_slow_node_is_not_taken_for_a_stopped_one(run, log):
    program = run(**chain(count=1, delay_s=2))
    assert program.wait() == 0
    assert (log("end", "seq"), log("end", "failed")) == ([0], [])


def test_a_reader_killed_again_and_again_gets_all_that_was_sent(run, log):
    program = run(
        camera={"type": "Counter", "count": ENDLESS, "fps": 2000, "side": 8},
        end=reading("camera.frames"),
    )
    for life in range(1, 9):
        program.until(lambda life=life: len(log("end", "pid")) == life)
        flows(program, log)
        os.kill(log("end", "pid")[-1], signal.SIGKILL)
    assert program.interrupt() == 0
    assert log("end", "gap") == []
    arrived = {*log("end", "seq"), *log("end", "failed")}
    assert arrived == set(range(max(arrived) + 1))


def test_captures_outlive_their_sender(run, log):
    nodes = chain(count=9, at=5, mishap="die") | {
        "end": reading("relay.out", "Newest", delay_s=0.1)
    }
    nodes["camera"]["capture_every"] = 1
    assert run(**nodes).wait() == 0
    assert (log("end", "seq"), log("end", "failed")) == ([0, 1, 2, 3, 4, 6, 7, 8], [5])
    assert all(log("end", "whole"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_nodes_outlast_a_strike_on_their_fork_server(run, log, insides, number):
    program = run(**chain(count=ENDLESS))
    flows(program, log)
    nodes = insides(program).nodes
    before = {name: vitals.pid for name, vitals in nodes.items()}
    for helper in program.process.children():
        helper.send_signal(number)
    os.kill(before["end"], signal.SIGKILL)
    program.until(lambda: len(log("end", "pid")) == 2)
    flows(program, log)
    assert [name for name in nodes if nodes[name].pid != before[name]] == ["end"]
    assert program.interrupt() == 0, program.output
    assert all(log("end", "whole"))


def test_nothing_outlives_a_killed_supervisor_not_even_a_stopped_or_hung_node(
    run, log, insides, run_dir
):
    stuck = reading("camera.frames", "Relay", at=0, mishap="seize", timeout_s=600)
    program = run(**chain(count=ENDLESS), stuck=stuck)
    flows(program, log)
    relay = psutil.Process(insides(program).nodes["relay"].pid)
    relay.suspend()
    program.process.kill()
    program.wait()
    program.until(lambda: not program.family())
    assert list(run_dir.iterdir()) == []


def test_what_a_wholly_killed_graph_leaves_is_swept_by_the_next(run, log, run_dir):
    program = run(**chain(count=ENDLESS))
    flows(program, log)
    os.killpg(program.process.pid, signal.SIGKILL)
    program.until(lambda: not program.family())
    [board] = run_dir.glob("*/board")
    board.unlink()  # As if it had died while clearing up.
    assert run(**chain()).wait() == 0
    assert not list(run_dir.iterdir())
