"""The `dermaflow` program: its commands, and how their errors reach the user."""

import atexit
import gc
import re
import sys
from io import TextIOWrapper
from typing import Annotated

from typer import Exit, Option, Typer, echo

from dermaflow.cli.commands import bands, session
from dermaflow.cli.commands.analyze import analyze
from dermaflow.cli.commands.calibrate import calibrate
from dermaflow.cli.commands.check import check
from dermaflow.cli.commands.compare import compare
from dermaflow.cli.commands.devices import devices
from dermaflow.cli.commands.doctor import doctor
from dermaflow.cli.commands.enhance import enhance
from dermaflow.cli.commands.evaluate import evaluate
from dermaflow.cli.commands.import_model import import_model
from dermaflow.cli.commands.keys import keys
from dermaflow.cli.commands.nodes import nodes
from dermaflow.cli.commands.replay import replay
from dermaflow.cli.commands.report import report
from dermaflow.cli.commands.run import run
from dermaflow.cli.commands.schema import schema
from dermaflow.cli.commands.spectra import spectra
from dermaflow.cli.commands.swap import swap
from dermaflow.cli.commands.tap import tap
from dermaflow.cli.commands.train import train

HELP = """Dermoscopy and skin ultrasound at the bedside, as a graph of processes.

\b
dermaflow run                          the demo, on simulated devices
dermaflow analyze photos/ --out out    one line of findings for each picture
dermaflow run --record exam.h5         record, and then:
dermaflow replay exam.h5 --speed max   compute it all again

Each command's --help has examples. Exit status: 0 done, 1 failed, 2 bad usage or input.
"""

app = Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(run, replay, analyze, report, swap, tap),
    *(check, nodes, devices, doctor, keys, schema),
    *(enhance, calibrate, spectra, train, evaluate, compare, import_model),
):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(session.app, name="session")
app.add_typer(bands.app, name="bands")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        echo(f"dermaflow {version('dermaflow')}")
        raise Exit


@app.callback()
def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(20_000)  # Imports make many objects, and no garbage.
    atexit.register(gc.freeze)  # Nor need they be searched on the way out.
    if isinstance(sys.stdout, TextIOWrapper):  # A file's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if any(re.fullmatch(r"(--[\w-]+=)?", argument) for argument in sys.argv[1:]):
            # As a path it would be the current folder.
            raise ValueError("an argument is empty: is a shell variable unset?")
        app(prog_name="dermaflow")
    except (ValueError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        for line in cause.splitlines():
            echo(f"error: {line}", err=True)
        sys.exit(2)
    except MemoryError:
        echo("error: there is not enough memory for this", err=True)
        sys.exit(1)
