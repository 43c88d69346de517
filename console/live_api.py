"""The routes of the exam in progress: the live connection, commands and the worklist."""

import asyncio
from typing import Any

from pydantic import TypeAdapter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from dermaflow.clinic import words
from dermaflow.clinic.exams import in_progress
from dermaflow.clinic.worklist import query_worklist
from dermaflow.console.station import Station
from dermaflow.console.viewer import Viewer
from dermaflow.imaging.save import MODES
from dermaflow.protocols import Command, Origin, SetMode, exams

COMMANDS: dict[str, type[Command]] = {
    kind.__name__: kind
    for kind in (
        *(exams.StartExam, exams.AddLesion, exams.SelectLesion, exams.TakeCapture, exams.AddNote),
        *(exams.DiscardCapture, exams.Decide, exams.SetRecording, exams.EndExam, SetMode),
        *(exams.CorrectPatient, exams.EnterHistology, exams.DeleteExam),
    )
}
UNSENT = Origin(source="", seq=0, time_ns=0)
"""Stands in while a command is checked. The node gives it a true origin."""
ANSWER_S = 8
MOST_BYTES = 64 * 1024


class LiveApi:
    def __init__(self, station: Station) -> None:
        self._station = station

    def routes(self) -> list[BaseRoute]:
        return [
            WebSocketRoute("/live", self.watch),
            Route("/station", self.describe),
            Route("/worklist", self.worklist),
            Route("/commands/{kind}", self.command, methods=["POST"]),
            Route("/capture", self.capture, methods=["POST"]),
        ]

    async def watch(self, socket: WebSocket) -> None:
        await Viewer(socket, self._station.bedside).serve()

    async def describe(self, _: Request) -> Response:
        station = self._station
        return JSONResponse(
            {
                "streams": list(station.bedside.streams),
                "modes": dict(station.modes),
                "shipped_modes": list(MODES),
                "models": list(station.models),
                "worklist": station.worklist is not None,
                "classes": words.CLASS_NAMES,
                "prior": words.PRIOR,
                "disclaimer": words.DISCLAIMER,
            }
        )

    def worklist(self, _: Request) -> Response:
        if self._station.worklist is None:
            raise HTTPException(404, "The console has no worklist: set `worklist`.")
        patients = query_worklist(self._station.worklist)
        return JSONResponse([patient.model_dump(mode="json") for patient in patients])

    async def command(self, request: Request) -> Response:
        kind = COMMANDS.get(request.path_params["kind"])
        if kind is None:
            raise HTTPException(404, f"The commands are {', '.join(COMMANDS)}.")
        command = kind.model_validate(await _fields(request) | {"origin": UNSENT})
        if isinstance(command, SetMode) and command.mode not in self._station.modes:
            raise ValueError(f"The modes are {', '.join(self._station.modes) or 'not switchable'}.")
        return await self._carry_out(command)

    async def capture(self, request: Request) -> Response:
        """For a device's own button, which knows nothing of exams and lesions."""
        record = self._station.bedside.record
        exam = in_progress(record.exam if record else None)
        if not exam or not exam.current:
            raise HTTPException(409, "No lesion is selected.")
        fields = {"exam": exam.id, "lesion": exam.current, "origin": UNSENT}
        return await self._carry_out(
            exams.TakeCapture.model_validate(await _fields(request) | fields)
        )

    async def _carry_out(self, command: Command) -> Response:
        if isinstance(command, exams.TakeCapture):
            bedside = self._station.bedside
            is_live = bedside.health.is_live("sonograms", bedside.now_ns())
            command = command.model_copy(
                update={"sweep": bedside.sweeping.sweep if is_live else None}
            )
        try:
            async with asyncio.timeout(ANSWER_S):
                refusal = await asyncio.wrap_future(self._station.send(command))
        except TimeoutError:
            problem = "There was no answer. See whether it took effect before trying again."
            raise HTTPException(504, problem) from None
        if refusal:
            raise HTTPException(409, refusal)
        return JSONResponse({})


_OBJECT = TypeAdapter(dict[str, Any])


async def _fields(request: Request) -> dict[str, Any]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BYTES:
            raise HTTPException(413, f"A command holds {MOST_BYTES} bytes at most.")
    return _OBJECT.validate_json(body or "{}")
