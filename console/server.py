"""Serves the console from a thread, which loads nothing until the first browser calls."""

import logging
import select
import threading
from typing import TYPE_CHECKING

from dermaflow.console.listening import Door
from dermaflow.console.station import Station

if TYPE_CHECKING:
    import uvicorn

POLL_S = 0.2
GRACE_S = 1
BACKLOG = 32
"""As many are accepted at a time, before any that is hung up on has been closed."""


class Server(threading.Thread):
    def __init__(self, door: Door, station: Station) -> None:
        super().__init__(name="console", daemon=True)
        self._door = door
        self._station = station
        self._closing = threading.Event()
        self._server: uvicorn.Server | None = None

    def run(self) -> None:
        while not select.select([self._door.socket], [], [], POLL_S)[0]:
            if self._closing.is_set():
                return
        try:
            self._server = self._make_server()
            if not self._closing.is_set():
                self._server.run([self._door.socket])
        except Exception:
            logging.getLogger(__name__).exception("the web server crashed")

    def close(self) -> None:
        self._closing.set()
        if self._server:
            self._server.should_exit = True
        self.join(GRACE_S + 2)
        self._door.socket.close()

    def _make_server(self) -> "uvicorn.Server":
        import uvicorn

        from dermaflow.console.access import Guard
        from dermaflow.console.app import make_app

        door = self._door
        config = uvicorn.Config(
            Guard(make_app(self._station), door),
            ssl_certfile=door.certificate,
            ssl_keyfile=door.key,
            backlog=BACKLOG,
            lifespan="off",
            loop="asyncio",
            ws="websockets-sansio",
            ws_max_size=4096,
            ws_per_message_deflate=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE_S,
            # Addresses hold the token and what was searched for.
            access_log=False,
            log_config=None,
            log_level="error",
        )
        return uvicorn.Server(config)
