"""One browser's live connection.

Each channel sends its newest value only, and only while the page has acknowledged nearly all that
it was sent. A slow page therefore gets fewer pictures, never older ones, and costs less.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect

from dermaflow.console import packets, views
from dermaflow.console.bedside import Bedside
from dermaflow.console.pairing import Pair
from dermaflow.protocols import Detection, Frame, Record

IN_FLIGHT = 2
"""Packets of one channel that may be unacknowledged: one being shown, and one on its way."""
STATUS_EVERY_NS = 200_000_000
RENEW_NS = 10**9

Channel = Literal["exam", "status", "camera", "scored", "probe"]


class Wishes(Record):
    widths: dict[Channel, Annotated[int, Field(ge=0, le=16384)]] = Field(default_factory=dict)
    """The pixels that the page has for each picture. One that is out of sight has none."""
    always_outlined: bool = False


class FromPage(Record):
    shown: Channel | None = None
    wishes: Wishes | None = None


class Viewer:
    def __init__(self, socket: WebSocket, bedside: Bedside) -> None:
        self._socket = socket
        self._bedside = bedside
        self._news = asyncio.Event()
        self._wishes = Wishes()
        self._in_flight: Counter[Channel] = Counter()
        self._sent: dict[Channel, object] = {}

    async def serve(self) -> None:
        await self._socket.accept()
        watcher = partial(_wake, asyncio.get_running_loop(), self._news.set)
        self._bedside.watchers += (watcher,)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen())
                tasks.create_task(self._speak())
        except* (WebSocketDisconnect, ValidationError):
            pass
        finally:
            self._bedside.watchers = tuple(w for w in self._bedside.watchers if w is not watcher)

    async def _listen(self) -> None:
        while (event := await self._socket.receive())["type"] == "websocket.receive":
            message = FromPage.model_validate_json(event.get("text") or "")
            if message.shown:
                self._in_flight[message.shown] -= 1
            self._wishes = message.wishes or self._wishes
            self._news.set()
        raise WebSocketDisconnect

    async def _speak(self) -> None:
        bedside = self._bedside
        while True:
            self._news.clear()
            record, on_disk = bedside.record, bedside.on_disk
            if self._is_due("exam", (record, on_disk)):
                exam = record and views.live_exam_view(record, on_disk)
                await self._socket.send_bytes(packets.pack({"channel": "exam", "exam": exam}))
            now_ns = bedside.now_ns()
            if self._is_due("status", now_ns // STATUS_EVERY_NS):
                await self._socket.send_bytes(packets.pack(self._status(now_ns)))
                await self._send_picture("scored", bedside.camera.scored)
            camera = bedside.scored_camera if self._wishes.always_outlined else bedside.camera
            await self._send_picture("camera", camera.shown)
            await self._send_picture("probe", bedside.probe.shown)
            with suppress(TimeoutError):
                async with asyncio.timeout(STATUS_EVERY_NS / 2e9):
                    await self._news.wait()

    def _is_due(self, channel: Channel, value: object) -> bool:
        """Whether `value` is news, and the page can take it. If so, it counts as sent."""
        if self._in_flight[channel] >= IN_FLIGHT or self._sent.get(channel, self) == value:
            return False
        self._sent[channel] = value
        self._in_flight[channel] += 1
        return True

    async def _send_picture(self, channel: Channel, pair: Pair | None) -> None:
        bedside = self._bedside
        subject, width = bedside.timeline.now.subject, self._wishes.widths.get(channel)
        if not (pair and width):
            return
        picture, finding = pair.picture, pair.finding
        now_ns = bedside.now_ns()
        fit = bedside.is_current(picture.origin) and bedside.health.stands(picture.origin, now_ns)
        # The page clears a picture that is not renewed, so one that stands is sent again.
        renewal = picture.origin.source in bedside.health.watched and now_ns // RENEW_NS
        if not (fit and self._is_due(channel, (picture.origin, finding is None, renewal))):
            return
        if isinstance(finding, Detection):
            finding = finding.model_copy(update={"heat_map": None})
        if channel == "scored" and isinstance(picture, Frame):
            picture = Frame.of(picture)
        header = {"channel": channel, "subject": subject and subject.model_dump()}
        encode = partial(packets.picture_packet, picture, finding, width, **header)
        await self._socket.send_bytes(await asyncio.to_thread(encode))

    def _status(self, now_ns: int) -> packets.Header:
        bedside = self._bedside
        subject, reading, quality = bedside.timeline.now.subject, bedside.reading, bedside.quality
        if reading and not (
            bedside.health.stands(reading.origin, now_ns) and bedside.is_current(reading.origin)
        ):
            reading = None
        if reading and bedside.health.is_superseded(reading.origin):
            reading = None
        seeing = bedside.health.is_live("frames", now_ns)
        return {
            "channel": "status",
            "subject": subject and subject.model_dump(),
            "health": bedside.health.report(now_ns, scoring=bedside.is_scoring()),
            "simulated": bedside.health.simulated,
            "quality": quality.model_dump() if quality and seeing else None,
            "reading": views.finding_view(reading),
            "store_changes": bedside.store_changes,
        }


def _wake(loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The server has just stopped.
        loop.call_soon_threadsafe(work)
