"""The web application: the page, its API, and how errors reach the operator."""

from pathlib import Path

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from dermaflow.console.live_api import LiveApi
from dermaflow.console.review_api import ReviewApi
from dermaflow.console.station import Station

STATIC = Path(__file__).with_name("static")


def make_app(station: Station) -> Starlette:
    return Starlette(
        routes=[
            Route("/", _page),
            Mount("/static", StaticFiles(directory=STATIC)),
            Mount("/api", routes=[*LiveApi(station).routes(), *ReviewApi(station).routes()]),
        ],
        exception_handlers=dict.fromkeys([HTTPException, ValueError, OSError], _explain),
    )


async def _page(_: Request) -> Response:
    return FileResponse(STATIC / "index.html")


async def _explain(_: Request, error: Exception) -> Response:
    """The cause may name a patient, so it goes to the page and never to the log."""
    match error:
        case HTTPException():
            return PlainTextResponse(error.detail, error.status_code, error.headers)
        case ValidationError():
            faults = (
                f"{' '.join(map(str, fault['loc'])).replace('_', ' ') or 'request'}: {fault['msg']}"
                for fault in error.errors()
            )
            return PlainTextResponse("\n".join(faults), 400)
    return PlainTextResponse(str(error), 400 if isinstance(error, ValueError) else 503)
