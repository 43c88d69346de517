import itertools
import json
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from dermaflow.cli import options

if TYPE_CHECKING:
    from dermaflow.protocols.parcels import Header


def tap(
    stream: Annotated[str, Argument(metavar="NODE.PORT", help="Any output of the running graph.")],
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="Stop after this many messages.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Save them, with their arrays, as a new session.")
    ] = None,
    pid: options.Pid = None,
) -> None:
    """Print or save the messages on a port of the running graph.

    Each is a line of JSON, with the dtype and shape of its arrays. A tap holds nothing up: if it
    falls behind it misses messages, and says how many.

    \b
    dermaflow tap detector.findings
    dermaflow tap save.view --count 30 --out view.h5
    """
    from dermaflow.protocols.messages import Event
    from dermaflow.runtime.control import Request, ask

    reply = ask(Request(verb="tap", name=stream), pid)
    if reply.status:
        raise ValueError(reply.text)
    if out and out.exists():
        raise ValueError(f"{out} exists: choose another name")
    with ExitStack() as stack, suppress(KeyboardInterrupt, BrokenPipeError):
        parcels = stack.enter_context(closing(_listen(reply.text, stream.partition(".")[2])))
        session, last_seq = None, None
        for header, (text, *arrays) in itertools.islice(parcels, count):
            message = json.loads(text)
            missed = max(header.seq - last_seq - 1, 0) if last_seq else 0
            last_seq, time_ns = header.seq, message["origin"]["time_ns"]
            if missed:
                echo(f"missed {missed}", err=True)
            if out is None:
                layouts = [each.model_dump(exclude={"place"}) for each in header.arrays]
                echo(json.dumps({"kind": header.kind, "arrays": layouts, "message": message}))
                continue
            from dermaflow.protocols.session import SessionWriter
            from dermaflow.protocols.session.layout import Manifest

            if session is None:
                manifest = Manifest(id=f"tap-{time_ns}", streams={stream: header.kind}, graph={})
                session = stack.enter_context(SessionWriter(out, manifest))
            if missed:
                session.note(Event.gap(time_ns, "tap", stream, missed))
            views = [each.view(data) for each, data in zip(header.arrays, arrays, strict=True)]
            session.write_split(stream, header.kind, time_ns, text, views)


def _listen(address: str, port: str) -> "Generator[tuple[Header, list[bytes]], None, None]":
    """Until the graph ends, which takes its socket away."""
    import zmq

    from dermaflow.protocols.links import Inlet, Tally

    with zmq.Context() as context:
        inlet = Inlet(context, f"tap/{port}".encode(), Tally())
        with inlet.socket:
            inlet.socket.connect(address)
            while Path(address.removeprefix("ipc://")).exists():
                inlet.socket.poll(250)
                inlet.receive()
                while inlet.arrived:
                    yield inlet.arrived.popleft()
                    inlet.acknowledge()
