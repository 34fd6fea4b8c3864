"""The HTTP interface."""

import io
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

import fastapi
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from PIL import Image
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

import panfusion
from panfusion.errors import PanFusionError
from panfusion.models import choice

from ..tasks.requests import TaggedRequest
from ..tasks.validation import check_files, describe
from .dispatcher import Dispatcher
from .jobs import Job, QueueFullError, StorageError
from .owners import Owners

API = 4  # it rises when /v1 gains something
OLDEST_API = 1  # it rises when /v1 loses something
_CODES = {QueueFullError: 429, StorageError: 507}
_MEDIA = {
    "exr": "image/x-exr",
    "hdr": "image/vnd.radiance",
    "png": "image/png",
    "jpg": "image/jpeg",
    "zip": "application/zip",
}


class Status(BaseModel):
    name: str = "panfusion"
    version: str = panfusion.__version__
    api: int = Field(
        API, description="A client written for any level from `oldest_api` to this one works"
    )
    oldest_api: int = OLDEST_API
    model: str = Field(description="What a request that names none gets")
    device: str
    loaded: bool = Field(description="Whether a model holds memory")
    waiting: int


class Unloaded(BaseModel):
    unloaded: bool = Field(
        description="False while there is work; the model then unloads when that is done"
    )


def create_app(dispatcher: Dispatcher, default_model: Callable[[], str], owners: Owners) -> FastAPI:
    # The guard checks the token. This only describes it.
    token = Depends(HTTPBearer(auto_error=False))
    app = FastAPI(
        title="PanFusion",
        version=panfusion.__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=[token],
    )
    jobs = dispatcher.jobs
    # A small file can unpack to a large layout, so they are checked one at a time.
    checking = threading.Lock()

    @app.exception_handler(RequestValidationError)
    def invalid(_: fastapi.Request, error: RequestValidationError) -> Response:
        return JSONResponse({"detail": describe(error.errors())}, 422)

    @app.exception_handler(PanFusionError)
    def refused(_: fastapi.Request, error: PanFusionError) -> Response:
        return JSONResponse({"detail": str(error)}, _CODES.get(type(error), 422))

    async def find(job_id: str) -> Job:
        if (job := jobs.get(job_id)) is None:
            raise HTTPException(404, "there is no such job")
        return job

    @app.get("/v1/status")
    async def status() -> Status:
        machine = dispatcher.machine
        waiting = len(jobs.waiting())
        return Status(
            model=default_model(), device=machine.name, loaded=dispatcher.loaded, waiting=waiting
        )

    @app.get("/v1/models")
    def models() -> list[choice.Listing]:
        dispatcher.ready.wait(60)  # what fits depends on the device, which the worker finds
        return choice.listing(dispatcher.machine)

    @app.post("/v1/unload")
    def unload() -> Unloaded:
        return Unloaded(unloaded=dispatcher.unload())

    @app.put("/v1/owners/{pid}", status_code=204)
    def attach(pid: int) -> None:
        """Keep a backend that was started with --parent alive for as long as this process too."""
        owners.add(pid)

    @app.delete("/v1/owners/{pid}", status_code=204)
    def detach(pid: int) -> None:
        owners.discard(pid)

    @app.post("/v1/jobs", status_code=202)
    def submit(
        request: Annotated[TaggedRequest, Body()],
        http: fastapi.Request,
        client: Annotated[
            str, Header(alias="X-Client", max_length=100, description="Clients take turns")
        ] = "",
    ) -> Job:
        if request.model is not None:
            names = [
                one.name for one in choice.listing(dispatcher.machine) if one.kind == "panorama"
            ]
            if request.model == default_model() and request.model not in names:
                request = request.model_copy(update={"model": None})
            elif request.model not in names:
                raise PanFusionError(
                    f"model: this backend can use {', '.join(names)}, and no other"
                )
        with checking:
            check_files(request, {})
        job = jobs.submit(request, f"{http.client and http.client.host} {client}")
        dispatcher.wake.set()
        return job

    @app.get("/v1/jobs/{job_id}")
    async def inspect(job: Annotated[Job, Depends(find)]) -> Job:
        return job

    @app.post("/v1/jobs/{job_id}/cancel")
    def cancel(job: Annotated[Job, Depends(find)]) -> Job:
        jobs.end(job, "cancelled")
        return jobs.get(job.id) or job

    @app.get(
        "/v1/jobs/{job_id}/preview",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}},
    )
    def preview(
        job: Annotated[Job, Depends(find)], format: Literal["jpeg", "ppm"] = "jpeg"
    ) -> Response:
        """The panorama so far or, once the job is done, its thumbnail.

        PPM is for clients with no decoder.
        """
        data = dispatcher.preview if job is dispatcher.running else b""
        if job.state == "done":
            with suppress(FileNotFoundError):
                data = jobs.thumbnail(job).read_bytes()
        if not data:
            raise HTTPException(409, "the job has no preview now")
        if format == "ppm":
            stream = io.BytesIO()
            Image.open(io.BytesIO(data)).save(stream, "PPM")
            return Response(stream.getvalue(), media_type="image/x-portable-pixmap")
        return Response(data, media_type="image/jpeg")

    @app.get(
        "/v1/jobs/{job_id}/result",
        response_class=FileResponse,
        responses={200: {"content": {media: {} for media in _MEDIA.values()}}},
    )
    def result(job: Annotated[Job, Depends(find)]) -> FileResponse:
        if job.state != "done":
            raise HTTPException(409, f"the job is {job.state}, so it has no result")
        if not jobs.result(job).exists():
            raise HTTPException(404, "the result has been deleted")
        return FileResponse(
            jobs.result(job),
            media_type=_MEDIA[job.format],
            background=BackgroundTask(jobs.collect, job),
        )

    return app
