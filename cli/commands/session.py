import json
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

from dermaflow.cli.commands.export import export

if TYPE_CHECKING:
    from dermaflow.protocols.session import Session

app = Typer(no_args_is_help=True, help="Look into, verify, recover and export recordings.")
app.command()(export)
MOST_SHOWN = 50


def _first_file(path: Path) -> Path:
    from dermaflow.clinic.store import session_at

    return session_at(path)


File = Annotated[
    Path, Argument(callback=_first_file, help="The session's first file, or an exam's folder.")
]


@app.command()
def info(
    file: File,
    as_json: Annotated[bool, Option("--json", help="Everything, for a program to read.")] = False,
) -> None:
    """Show a session's streams, losses and events."""
    from dermaflow.protocols.session import Session

    with Session(file) as session:
        facts = _describe(session)
    if as_json:
        echo(json.dumps(facts, indent=2))
        return
    state = "closed" if facts["closed"] else "NOT CLOSED: its recorder was killed or is running"
    echo(f"{file}: {facts['duration_s']:.1f} s from {facts['start']}, {state}")
    echo(f"{facts['bytes'] / 1e6:.1f} MB in {len(facts['parts'])} file(s)")
    for number in facts["missing_parts"][:MOST_SHOWN]:
        echo(f"Part {number} is MISSING, or cannot be opened")
    if facts["unsound_rows"]:
        echo(f"{facts['unsound_rows']} rows are torn or DAMAGED, and are not counted")
    width = max(map(len, facts["streams"]), default=0)
    for name, stream in facts["streams"].items():
        counts = f"{stream['count']:>7} {stream['kind']}, {stream['dropped']} dropped"
        echo(f"  {name:<{width}} {counts}{', SIMULATED' if stream['simulated'] else ''}")
    for event in facts["events"]:
        if event["kind"] in ("warning", "alarm"):
            echo(_inert(f"{_time(event['time_ns'])} {event['node']}: {event['text']}"))


@app.command()
def verify(file: File) -> None:
    """Check every part and row against its checksums. The exit status is 1 if any is damaged."""
    from dermaflow.protocols.session import DamageError, Session
    from dermaflow.protocols.session.recovery import find_faults

    try:
        with Session(file) as session:
            faults = find_faults(session)
            shown, more = list(islice(faults, MOST_SHOWN)), sum(1 for _ in faults)
            rows = sum(len(part.rows) for part in session.parts)
            if not session.closed:
                echo("It was not closed. `dermaflow session recover` makes a file for any tool.")
    except DamageError as error:
        echo(error)
        raise Exit(1) from error
    echo("\n".join([*shown, *[f"and {more} more"] * bool(more)]) or f"All {rows} rows are whole.")
    raise Exit(1 if shown else 0)


@app.command()
def recover(
    file: File,
    out: Annotated[
        Path | None, Option(show_default="NAME.recovered.h5", help="The new file to write.")
    ] = None,
) -> None:
    """Copy all that is whole, from every part, into one plain HDF5 file.

    The original is only read. Use it after a kill, or to send a session as one file.
    """
    from dermaflow.protocols.session.recovery import recover_session

    out = out or file.with_suffix(f".recovered{file.suffix}")
    copied, damaged = recover_session(file, out)
    echo(f"{out}: {copied} rows copied, {damaged} damaged and left out")


def _describe(session: "Session") -> dict[str, Any]:
    return {
        "format_version": max(part.version for part in session.parts),
        "program_version": session.manifest.program_version,
        "start": _time(session.start_ns),
        "duration_s": session.duration_s,
        "closed": session.closed,
        "parts": [str(part.path) for part in session.parts],
        "missing_parts": session.missing_parts,
        "unsound_rows": session.unsound_rows,
        "bytes": sum(part.path.stat().st_size for part in session.parts),
        "streams": {
            name: {
                "kind": kind,
                "count": session.count(name),
                "dropped": session.dropped(name),
                "simulated": session.is_simulated(name),
            }
            for name, kind in session.manifest.streams.items()
        },
        "graph": session.manifest.graph,
        "events": [event.model_dump(mode="json") for event in session.events],
    }


def _inert(text: str) -> str:
    """A stranger's text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "\N{REPLACEMENT CHARACTER}" for c in text)


def _time(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / 1e9, UTC).astimezone().isoformat(" ", "seconds")
