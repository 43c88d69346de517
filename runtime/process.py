"""The process around a worker: what it may use, and how it ends."""

import logging
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from dermaflow.protocols.messages import Event
from dermaflow.runtime.board import Board
from dermaflow.runtime.child import Child
from dermaflow.runtime.forkserver import STOP_SIGNALS, THREAD_VARIABLES
from dermaflow.runtime.harness import Harness
from dermaflow.runtime.journal import Journal, JournalHandler
from dermaflow.runtime.node import SettingError
from dermaflow.runtime.orphans import Orphanage
from dermaflow.runtime.worker import Plan, Relieved, Worker

BAD_SETTING, RELIEVED = 2, 3


def launch(plan: Plan, *, rehearsal: bool = False) -> Child:
    """A `rehearsal` only starts and stops the node, with no links, to see that it can."""
    return Child(_main, plan, rehearsal)


def _main(plan: Plan, rehearsal: bool) -> NoReturn:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A server that was started again is not deaf.
    os.umask(0o077)  # Whatever a node writes may be patient data.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(plan.threads)))
    if plan.threads > 1:
        threadpool_limits(plan.threads)  # For what is loaded already.
    topology = plan.topology
    board = Board(topology.folder, len(topology.nodes), len(topology.links))
    vitals = board.vitals[topology.nodes.index(plan.name)]
    plan = replace(plan, run=replace(plan.run, shift_ns=board.clock_shift_ns))
    journal = Journal(topology.folder / "journal")
    logging.basicConfig(
        format="%(message)s", handlers=[JournalHandler(journal, plan.name, plan.run)]
    )
    logging.getLogger("dermaflow").setLevel(logging.INFO)
    logging.captureWarnings(True)
    orphanage = Orphanage(board, topology.folder)
    orphanage.start()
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
        logging.error("%s", _discreet(error) if vitals.ready and not rehearsal else error)
    except Exception:
        logging.exception("crashed")
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        if not rehearsal:
            vitals.pid = 0
        orphanage.wait_if_orphaned()
        # A thread that is stuck in a driver must not keep the process alive.
        os._exit(status)


def _discreet(error: BaseException) -> str:
    """Once a node is at work, a file's name or a refused value may be a patient's."""
    if isinstance(error, ValidationError):
        return f"an invalid {error.title}"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)


def _rehearse(plan: Plan) -> None:
    harness = Harness(plan.load(), plan.run, **plan.settings)
    harness.name, harness.restarts = plan.name, 1
    with harness:
        pass
