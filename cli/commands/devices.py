"""`dermaflow devices`: the cameras that this machine has."""

import json
import sys
from dataclasses import asdict
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dermaflow.imaging.camera.discovery import Camera, list_cameras

if TYPE_CHECKING:
    from rich.console import Console


def devices(
    write: Annotated[
        Path | None, Option(metavar="FILE", help="Write a starter profile for the first camera.")
    ] = None,
) -> None:
    """List the connected cameras, with stable paths and modes.

    Then choose one by that path, or by a part of its name:

    \b
    dermaflow run --profile usb --set camera.source=Dino-Lite
    dermaflow devices --write room.yaml && dermaflow run --profile room.yaml
    """
    from rich.console import Console

    # Devices choose their own names, which are not markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    cameras = list_cameras()
    for camera in cameras:
        _show(console, camera)
    if write:
        with write.open("x", encoding="utf-8") as file:
            file.write(_starter_profile(cameras))
        console.print(f"Wrote {write}. Look it over, then: dermaflow doctor --profile {write}")
    if cameras:
        console.print("Use one with: dermaflow run --profile usb --set camera.source=PATH")
        return
    console.print(
        "No camera was found. Check the cable; in a container, pass the device in."
        if sys.platform == "linux"
        else "Cameras are listed on Linux only. Here, choose one by number: camera.source=0"
    )
    console.print("These need no camera on this machine:")
    console.print("  dermaflow run    (simulated devices)")
    console.print("  dermaflow run --profile folder --set camera.path=FOLDER")
    console.print("  dermaflow run --profile network --set camera.source=rtsp://HOST/STREAM")


def _show(console: "Console", camera: Camera) -> None:
    from rich.table import Table

    console.print(camera.name, style="bold")
    now = "" if camera.path == camera.node else f" (now {camera.node})"
    console.print(f"  {camera.path}{now}")
    if camera.problem:
        console.print(f"  {camera.problem}", style="yellow")
    modes = Table.grid(padding=(0, 0, 0, 2), pad_edge=True, collapse_padding=False)
    for name, group in groupby(camera.modes, attrgetter("format")):
        modes.add_row(name, ", ".join(f"{m.width}x{m.height}@{m.fps:g}" for m in group))
    console.print(modes, soft_wrap=False)
    console.print()


def _starter_profile(cameras: list[Camera]) -> str:
    """The first camera, in its largest mode up to 1080p that is fast enough for a moving hand."""
    settings: dict[str, object] = {"source": str(cameras[0].path) if cameras else "CAMERA NAME"}
    if modes := [m for camera in cameras[:1] for m in camera.modes if m.height <= 1080]:
        best = max(modes, key=lambda m: (min(m.fps, 25), m.width * m.height, m.format == "MJPG"))
        settings |= asdict(best) | {"fps": min(best.fps, 30)}
    return "\n".join(
        [
            "# This room's devices. `dermaflow nodes camera.opencv` explains the settings.",
            "nodes:",
            "  camera:",
            "    type: camera.opencv",
            *(f"    {key}: {json.dumps(value)}" for key, value in settings.items()),
            "    # mm_per_pixel: 0.01  # From a picture of a ruler. Without it, no diameters.",
            "  probe: remove-simulator  # Or a scanner: `dermaflow nodes` lists the types.",
            "",
        ]
    )
