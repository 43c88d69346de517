"""One death at a time: of a node by its own fault, of the fork server, of the supervisor."""

import os
import random
import re
import signal
import time
from contextlib import suppress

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


def test_one_bad_frame_is_reported_and_the_rest_go_on(run, log):
    mishaps = ["raise", "die", "segfault", "quit", "seize"]
    nodes = {"camera": {"type": "Counter", "count": 20}}
    for mishap in mishaps:
        timeout_s = 3 if mishap == "seize" else 30
        nodes[mishap] = reading("camera.frames", "Relay", at=5, mishap=mishap, timeout_s=timeout_s)
        nodes[f"after_{mishap}"] = reading(f"{mishap}.out")
    program = run(**nodes)
    # What a relay had sent just before it died may have died with it, and is then an alarm.
    assert program.wait() == any(log(f"after_{mishap}", "gap") for mishap in mishaps)
    for mishap in mishaps:
        end = f"after_{mishap}"
        assert log(end, "failed") == [5]
        assert ("a bad frame" if mishap == "raise" else f"{mishap} stopped") in log(end, "reason")[
            0
        ]
        assert log(end, "seq")[-14:] == list(range(6, 20))
    assert set(re.findall(r"(\w+): .* restarting it", program.output)) == set(mishaps[1:])


def test_nodes_that_keep_failing_are_given_up_on_and_a_slow_one_is_not(run, log):
    failing = {
        "stillborn": {"stillborn": True},
        "always": {"every": 1, "at": 0, "mishap": "die"},
        "often": {"every": 5, "at": 4, "mishap": "segfault"},
    }
    program = run(
        camera={"type": "Counter", "count": 40},
        slow=reading("camera.frames", "Newest", delay_s=1.5),
        other=reading("camera.frames"),
        **{name: reading("camera.frames", "Relay", **fault) for name, fault in failing.items()},
    )
    assert program.wait() == 1
    for name in failing:
        waits = re.findall(rf"{name}: .* restarting it in (\S+) s", program.output)
        assert waits == ["0.1", "0.2", "0.4", "0.8", "1.6"]
        assert re.search(rf"{name}: .* 6 times in a row: GIVEN UP ON", program.output)
    assert log("other", "seq") == list(range(40))
    assert (len(log("slow", "pid")), log("slow", "seq")[-1]) == (1, 39)


def test_a_reader_killed_again_and_again_gets_all_that_was_sent(run, log):
    program = run(
        camera={"type": "Counter", "count": ENDLESS, "fps": 150, "side": 8},
        end=reading("camera.frames", delay_s=0.002),
    )
    for life in range(1, 9):
        program.until(lambda life=life: len(log("end", "pid")) == life)
        flows(program, log)
        os.kill(log("end", "pid")[-1], signal.SIGKILL)
    assert program.interrupt() == 0
    assert log("end", "gap") == []
    arrived = {*log("end", "seq"), *log("end", "failed")}
    assert arrived == set(range(max(arrived) + 1))


def test_kills_while_a_graph_drains_neither_hang_it_nor_cost_a_capture(
    run, lines, insides, full, seed
):
    chance = random.Random(seed)
    for turn in range(20 if full else 1):
        nodes = chain(count=ENDLESS, delay_s=0.01) | {"new": reading("relay.out", "Newest")}
        nodes["camera"] |= {"capture_every": 3, "fps": 100}
        nodes["direct"] = reading("camera.frames", delay_s=0.01)
        program = run(out=f"out{turn}", **nodes)
        vitals = list(insides(program).nodes.values())
        program.until(lambda vitals=vitals: all(node.handled > 10 for node in vitals))
        program.process.send_signal(signal.SIGINT)
        for _ in range(5):
            time.sleep(chance.uniform(0, 0.2))
            with suppress(IndexError, ProcessLookupError):
                os.kill(
                    chance.choice([pid for node in vitals if (pid := node.pid)]), signal.SIGKILL
                )
        assert program.wait() == ("has lost" in program.output), program.output
        assert "had not finished" not in program.output
        captures = []
        for name in "end", "new", "direct":
            log = [line for line in lines(f"{name}.log", f"out{turn}") if "life" in line]
            came = {(line["life"], line.get("seq", line.get("failed"))) for line in log}
            captures.append({(life, seq) for life, seq in came if seq % 3 == 0})
        assert captures[0] == captures[1] == captures[2]


def test_a_backlog_may_take_as_long_to_drain_as_it_needs(run, log, full):
    if not full:
        pytest.skip("takes 25 s")
    program = run(
        camera={"type": "Counter", "count": 50}, end=reading("camera.frames", delay_s=0.5)
    )
    program.until(lambda: len(log("end", "seq")) > 1)
    assert program.interrupt() == 0
    assert log("end", "seq") == list(range(50))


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
