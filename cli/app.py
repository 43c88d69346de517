"""The `dermaflow` program: its commands, and how their errors reach the user."""

import atexit
import gc
import os
import re
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

from typer import Exit, Option, Typer, echo

COMMANDS = (
    *("run", "replay", "analyze", "report", "swap", "tap"),
    *("check", "nodes", "devices", "doctor", "keys", "schema"),
    *("enhance", "calibrate", "spectra", "train", "evaluate", "compare", "import-model"),
    *("session", "bands"),
)
"""Each has a module in `commands/`, with a function of its name or, for a group, an `app`."""
HELP = """Dermoscopy and skin ultrasound at the bedside, as a graph of processes.

\b
dermaflow run                          the demo, on simulated devices
dermaflow analyze photos/ --out out    one line of findings for each picture
dermaflow run --record exam.h5         record, and then:
dermaflow replay exam.h5 --speed max   compute it all again

Each command's --help has examples. Exit status: 0 done, 1 failed, 2 bad usage or input.
"""


def _build(asked: str) -> Typer:
    """With only the command that was asked for, if there is one: the rest take 25 ms."""
    app = Typer(
        help=HELP,
        callback=_program,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in [asked] if asked in COMMANDS else COMMANDS:
        python_name = name.replace("-", "_")
        module = import_module(f"dermaflow.cli.commands.{python_name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            command = getattr(module, python_name)
            app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        echo(f"dermaflow {version('dermaflow')}")
        raise Exit


def _program(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(20_000)  # Imports make many objects, and no garbage.
    atexit.register(gc.freeze)  # Nor need they be searched on the way out.
    # Looking for them takes 10 ms in each process, and they would be shown patients' data.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if isinstance(sys.stdout, TextIOWrapper):  # A file's name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if any(re.fullmatch(r"(--[\w-]+=)?", argument) for argument in sys.argv[1:]):
            # As a path it would be the current folder.
            raise ValueError("an argument is empty: is a shell variable unset?")
        _build("".join(sys.argv[1:2]))(prog_name="dermaflow")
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
