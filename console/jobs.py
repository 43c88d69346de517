"""Long work on a past exam: reports, and replays with another model.

Each is the ordinary command in a process of its own, at a low priority, so that the live view goes
on and the page gets what the terminal would.
"""

import asyncio
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dermaflow.protocols import Origin, Verdict
from dermaflow.protocols.session.layout import Manifest

DOWNLOADS = {
    "report.pdf": "application/pdf",
    "report.html": "text/html",
    "lesions.csv": "text/csv",
    "dicom.zip": "application/zip",
}
NICENESS = 10


class Jobs:
    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(2)

    async def download(self, session: Path, name: str) -> bytes:
        dicom = ["--dicom"] if name == "dicom.zip" else []
        async with self._run("report", session, dicom) as out:
            if dicom:
                await asyncio.to_thread(
                    shutil.make_archive, str(out / "dicom"), "zip", out / "dicom"
                )
            return (out / name).read_bytes()

    async def rerun(self, session: Path, manifest: Manifest, model: Path) -> dict[int, Verdict]:
        """The verdicts, by lesion, that `model` draws from the exam's captures."""
        types = {name: node["type"] for name, node in manifest.graph["nodes"].items()}
        options = [
            f"--set={name}.model={model}" for name in types if types[name] == "dermoscopy.detector"
        ]
        if not options:
            raise ValueError("This exam was made without a detector.")
        # Verdicts rest on captures alone, and continuous footage could take an hour.
        desks = {name for name in types if types[name] == "clinic.exam"}
        options += [f"--stream={name}" for name in manifest.streams if name.split(".")[0] in desks]
        async with self._run("replay", session, ["--speed=max", *options]) as out:
            path = out / "verdicts.jsonl"
            lines = map(json.loads, path.read_bytes().splitlines() if path.exists() else [])
            return {line["lesion"]: _verdict(line) for line in lines}

    @asynccontextmanager
    async def _run(self, verb: str, session: Path, options: Iterable[str]) -> AsyncIterator[Path]:
        # Beside the session, so that patient data never leaves the folder of exams.
        with TemporaryDirectory(prefix=".work-", dir=session.parent) as scratch:
            out = Path(scratch) / "out"
            async with self._turns:
                await _dermaflow(verb, str(session), f"--out={out}", *options)
            yield out


async def _dermaflow(*arguments: str) -> None:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dermaflow.cli", *arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"COLUMNS": "1000"},
    )
    try:
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, process.pid, max(NICENESS, os.nice(0)))
        _, complaint = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(cause or f"`dermaflow {arguments[0]}` could not finish this exam.")


def _verdict(line: dict[str, Any]) -> Verdict:
    origin = Origin(source=line["source"], seq=line["seq"], time_ns=0, simulated=line["simulated"])
    return Verdict(origin=origin, **{key: line[key] for key in Verdict.model_fields.keys() & line})
