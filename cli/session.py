import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer, echo

from dermaflow.cli.export import export

if TYPE_CHECKING:
    from dermaflow.protocols.session import Session

app = Typer(no_args_is_help=True, help="Look into, verify, recover and export recordings.")
app.command()(export)
File = Annotated[Path, Argument(help="The session's first file.")]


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
    for number in facts["missing_parts"]:
        echo(f"Part {number} is MISSING")
    width = max(map(len, facts["streams"]), default=0)
    for name, stream in facts["streams"].items():
        counts = f"{stream['count']:>7} {stream['kind']}, {stream['dropped']} dropped"
        echo(f"  {name:<{width}} {counts}{', SIMULATED' if stream['simulated'] else ''}")
    for event in facts["events"]:
        if event["kind"] in ("warning", "alarm"):
            echo(f"{_time(event['time_ns'])} {event['node']}: {event['text']}")


@app.command()
def verify(file: File) -> None:
    """Check every message against its digest. The exit status is 1 if any is damaged."""
    from dermaflow.protocols.session import Session, SessionError

    with Session(file) as session:
        faults = [f"part {number} is missing" for number in session.missing_parts]
        rows = 0
        for entry in session.entries():
            rows += 1
            try:
                entry.stored()
            except SessionError as error:
                faults.append(str(error))
        if not session.closed:
            echo("It was not closed. `dermaflow session recover` makes a file that any tool opens.")
    echo("\n".join(faults) or f"All {rows} rows are whole.")
    raise Exit(1 if faults else 0)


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
    from dermaflow.protocols.session.layout import FORMAT_VERSION

    return {
        "format_version": FORMAT_VERSION,
        "program_version": session.manifest.program_version,
        "start": _time(session.start_ns),
        "duration_s": session.duration_s,
        "closed": session.closed,
        "parts": [str(part.path) for part in session.parts],
        "missing_parts": session.missing_parts,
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


def _time(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns / 1e9, UTC).astimezone().isoformat(" ", "seconds")
