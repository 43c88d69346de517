"""`dermaflow devices`: the cameras that this machine has."""

import sys
from itertools import groupby
from operator import attrgetter

from rich.console import Console
from rich.table import Table

from dermaflow.imaging.camera.discovery import Camera, list_cameras


def devices() -> None:
    """List the connected cameras, with stable paths and modes.

    Then choose one by that path, or by a part of its name:

    dermaflow run --profile usb --set camera.source=Dino-Lite
    """
    # Devices choose their own names, which are not markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    cameras = list_cameras()
    for camera in cameras:
        _show(console, camera)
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


def _show(console: Console, camera: Camera) -> None:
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
