"""Runs programs, and measures each with all the processes below it."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

DERMAFLOW = Path(sys.executable).with_name("dermaflow")
START_S, STOP_S = 60, 5


def seconds_for(command, **options):
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


@contextmanager
def running(command, log, **options):
    with (
        log.open("w") as output,
        psutil.Popen(command, stdout=output, stderr=output, **options) as program,
    ):
        try:
            yield program
        finally:
            stop(program)


def stop(program):
    """A recorder that was left running would fill the disk."""
    if program.poll() is None:
        processes = family(program)
        program.send_signal(signal.SIGINT)
        for process in psutil.wait_procs(processes, STOP_S)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def wait_for(condition, program, log):
    deadline = time.monotonic() + START_S
    while not (found := condition()):
        if program.poll() is not None or time.monotonic() > deadline:
            sys.exit(log.read_text())
        time.sleep(0.01)
    return found


def family(program):
    return [program, *program.children(recursive=True)]


def cpu_s(program):
    """By each process's own clock, since the counts in /proc go in steps of 10 ms."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in family(program))


def memory_mb(program):
    return sum(process.memory_full_info().pss for process in family(program)) / 1e6
