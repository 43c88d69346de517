"""Who is let in: a token, a Host that is ours and an Origin that is ours, on every connection.

There are no cookies, since a browser would hand them to every other port of the same host.
"""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from dermaflow.console.listening import Door

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
PUBLIC = "/static/"
"""The page's own code and styles, which hold no data."""


class Guard:
    def __init__(self, app: ASGIApp, door: Door) -> None:
        self._app = app
        self._listener = door.socket
        self._token = door.token.encode()
        self._names = {"localhost", *(name.lower() for name in door.names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(HTTPConnection(scope)):
            app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def _refusal(self, connection: HTTPConnection) -> PlainTextResponse | None:
        headers, scope = connection.headers, connection.scope
        host = headers.get("host", "").lower()
        # Any other name may be a stranger's, pointed at this machine to make their page our own.
        if _name_in(host) not in self._names | {scope["server"][0]}:
            return PlainTextResponse("The console is not known by this name: see `names`.", 403)
        ours = f"http{'s' if scope['scheme'] in ('https', 'wss') else ''}://{host}"
        if headers.get("origin", ours).lower() != ours:
            return PlainTextResponse("The console answers its own page only.", 403)
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        token = bearer or connection.query_params.get("token", "")
        if secrets.compare_digest(token.encode(), self._token):
            self._listener.vouch_for(scope["client"])
            return None
        if scope["path"].startswith(PUBLIC):
            return None
        return PlainTextResponse(
            "Open the whole address that dermaflow printed. Its token changes with each run.",
            401,
            {"WWW-Authenticate": "Bearer"},
        )


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
