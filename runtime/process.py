"""The process around a worker: what it may use, and how it ends."""

import logging
import multiprocessing
import os
import shutil
import sys
import threading
import time
from dataclasses import replace
from multiprocessing.process import BaseProcess
from typing import NoReturn

from threadpoolctl import threadpool_limits

from dermaflow.protocols.messages import Event
from dermaflow.runtime.board import Board
from dermaflow.runtime.forkserver import THREAD_VARIABLES, start_server
from dermaflow.runtime.harness import Harness
from dermaflow.runtime.journal import Journal, JournalHandler
from dermaflow.runtime.node import SettingError
from dermaflow.runtime.worker import Plan, Relieved, Worker

BAD_SETTING, RELIEVED = 2, 3
ORPHAN_GRACE_S = 2.0


def launch(plan: Plan, *, rehearsal: bool = False) -> BaseProcess:
    """A `rehearsal` only starts and stops the node, with no links, to see that it can."""
    start_server()
    process = multiprocessing.get_context("forkserver").Process(
        target=_main, args=[plan, rehearsal]
    )
    process.start()
    return process


def _main(plan: Plan, rehearsal: bool) -> NoReturn:
    os.umask(0o077)  # Whatever a node writes may be patient data.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(plan.threads)))
    if plan.threads > 1:
        threadpool_limits(plan.threads)  # For what is loaded already.
    topology = plan.topology
    board = Board(topology.folder, len(topology.nodes), len(topology.links))
    plan = replace(plan, run=replace(plan.run, shift_ns=board.clock_shift_ns))
    journal = Journal(topology.folder / "journal")
    logging.basicConfig(
        format="%(message)s", handlers=[JournalHandler(journal, plan.name, plan.run)]
    )
    logging.getLogger("dermaflow").setLevel(logging.INFO)
    logging.captureWarnings(True)
    threading.Thread(target=_die_with_supervisor, args=[plan, board], daemon=True).start()
    status = 1
    try:
        if rehearsal:
            _rehearse(plan)
        else:
            Worker(plan, board, journal).work()
        status = 0
    except Relieved:
        status = RELIEVED
    except SettingError as error:
        facts = {"key": error.key}
        now = plan.run.now_ns()
        journal.write(
            Event(time_ns=now, node=plan.name, kind="refusal", text=error.problem, facts=facts)
        )
        status = BAD_SETTING
    except (OSError, ValueError, SystemExit) as error:
        logging.error("%s", error)
    except Exception:
        logging.exception("crashed")
    finally:
        _exit(plan, status)


def _rehearse(plan: Plan) -> None:
    harness = Harness(plan.load(), plan.run, **plan.settings)
    harness.name, harness.restarts = plan.name, 1
    with harness:
        pass


def _die_with_supervisor(plan: Plan, board: Board) -> None:
    """If the supervisor is killed, the graph gets a moment to drain, and no more."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        board.stop()
        time.sleep(ORPHAN_GRACE_S)
        _exit(plan, 1)


def _exit(plan: Plan, status: int) -> NoReturn:
    supervisor = multiprocessing.parent_process()
    if supervisor and not supervisor.is_alive():
        shutil.rmtree(plan.topology.folder, ignore_errors=True)
    sys.stdout.flush()
    # A thread that is stuck in a driver must not keep the process alive.
    os._exit(status)
