"""The routes of past exams. Those that read files are plain functions, and so run in threads."""

import asyncio
from contextlib import AbstractContextManager

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from dermaflow.clinic.records import Evidence, ExamRecord
from dermaflow.clinic.store import ExamStore
from dermaflow.console import views
from dermaflow.console.catalogue import Catalogue, same_site
from dermaflow.console.footage import Footage
from dermaflow.console.jobs import DOWNLOADS, Jobs
from dermaflow.console.shelf import Shelf
from dermaflow.console.station import Station
from dermaflow.imaging.save import MODES
from dermaflow.protocols.messages import Modality
from dermaflow.protocols.session.layout import Manifest


class Search(BaseModel):
    query: str = Field("", max_length=200)
    most: int = Field(50, ge=1)


class PictureQuery(BaseModel):
    """Names a capture, or else any moment of the footage."""

    capture: int | None = None
    modality: Modality = "dermoscopy"
    at: int = Field(0, ge=0, lt=2**53)
    width: int = Field(16384, ge=16)
    mode: str | None = None
    x: float = Field(0.5, ge=0, le=1)
    y: float = Field(0.5, ge=0, le=1)

    def evidence(self, footage: Footage) -> Evidence:
        return (
            footage.of_capture(self.capture) if self.capture else footage.at(self.modality, self.at)
        )


class ReviewApi:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._known: Catalogue | None = None
        self._shelf = Shelf()
        self._jobs = Jobs()

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/exams", self.search),
            Route("/exams/{exam}", self.exam),
            Route("/exams/{exam}/earlier", self.earlier),
            Route("/exams/{exam}/moments/{lesion:int}", self.moments),
            Route("/exams/{exam}/picture", self.picture),
            Route("/exams/{exam}/spectrum", self.spectrum),
            Route("/exams/{exam}/files/{name}", self.download),
            Route("/exams/{exam}/rerun/{model:int}", self.rerun, methods=["POST"]),
        ]

    def search(self, request: Request) -> Response:
        search = Search.model_validate(dict(request.query_params))
        self._shelf.clear()
        found, unreadable = self._catalogue.search(search.query)
        rows = [views.exam_row(record) for record in found[: search.most]]
        return JSONResponse({"exams": rows, "total": len(found), "unreadable": unreadable})

    def exam(self, request: Request) -> Response:
        return JSONResponse(views.exam_view(self._record(request)))

    def earlier(self, request: Request) -> Response:
        """The patient's lesions from before this exam, and which of today's each may be."""
        exam = self._record(request).exam
        return JSONResponse(
            [
                {
                    "exam": record.exam.id,
                    "started_ns": record.exam.started_ns,
                    "lesion": views.lesion_view(record, site),
                    "matches": [each.number for each in exam.lesions if same_site(each, site)],
                }
                for record, site in self._catalogue.earlier(exam)
            ]
        )

    def moments(self, request: Request) -> Response:
        with self._footage(request) as footage:
            return JSONResponse(footage.moments(request.path_params["lesion"]))

    def picture(self, request: Request) -> Response:
        query = PictureQuery.model_validate(dict(request.query_params))
        if query.mode and query.mode not in MODES:
            raise ValueError(f"The modes are {', '.join(MODES)}.")
        with self._footage(request) as footage:
            packet = footage.packet(query.evidence(footage), query.width, query.mode)
        return Response(packet, media_type="application/octet-stream")

    def spectrum(self, request: Request) -> Response:
        query = PictureQuery.model_validate(dict(request.query_params))
        with self._footage(request) as footage:
            return JSONResponse(footage.spectrum(query.evidence(footage), query.x, query.y))

    async def download(self, request: Request) -> Response:
        name, exam = request.path_params["name"], self._record(request).exam
        if name not in DOWNLOADS:
            raise HTTPException(404, f"The files are {', '.join(DOWNLOADS)}.")
        content = await self._jobs.download(self._store.session_path(exam.id), name)
        # Named for the exam, since a browser's list of downloads is no place for a patient.
        disposition = {"Content-Disposition": f'attachment; filename="{exam.id}-{name}"'}
        return Response(content, headers=disposition, media_type=DOWNLOADS[name])

    async def rerun(self, request: Request) -> Response:
        def manifest() -> Manifest:
            with self._footage(request) as footage:
                return footage.session.manifest

        models, record = list(self._station.models.values()), self._record(request)
        if request.path_params["model"] >= len(models):
            raise HTTPException(404, "There is no such model: see `models`.")
        verdicts = await self._jobs.rerun(
            self._store.session_path(record.exam.id),
            await asyncio.to_thread(manifest),
            models[request.path_params["model"]],
        )
        return JSONResponse(views.exam_view(record.model_copy(update={"verdicts": verdicts})))

    @property
    def _store(self) -> ExamStore:
        if not (store := self._station.bedside.store):
            raise HTTPException(503, "The keeper of exams has not answered yet.")
        return store

    @property
    def _catalogue(self) -> Catalogue:
        self._known = self._known or Catalogue(self._store)
        return self._known

    def _record(self, request: Request) -> ExamRecord:
        return self._store.record(request.path_params["exam"])

    def _footage(self, request: Request) -> AbstractContextManager[Footage]:
        return self._shelf.footage(self._store, request.path_params["exam"])
