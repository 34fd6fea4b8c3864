"""The HTTP interface."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import fastapi
from fastapi import Depends, FastAPI, HTTPException, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse

import panfusion
from panfusion.errors import PanFusionError
from panfusion.files import decode_layout

from .jobs import Job, Jobs, QueueFullError
from .request import Request, describe

MAX_BODY = 64 * 2**20


@dataclass
class Status:
    name: str
    version: str
    model: str


def _refusal(code: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, code)


def create_app(jobs: Jobs, token: str) -> FastAPI:
    app = FastAPI(title="PanFusion", version=panfusion.__version__, docs_url=None, redoc_url=None)

    @app.middleware("http")
    async def guard(request: fastapi.Request, proceed: Callable[[Any], Awaitable[Response]]) -> Response:
        """Runs before the body is read."""
        given = request.headers.get("authorization", "").encode("latin-1")
        if request.url.path != app.openapi_url and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            return _refusal(401, "the token is missing or wrong")
        if "transfer-encoding" in request.headers:
            return _refusal(411, "a request must state its length")
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            return _refusal(413, f"a request may be {MAX_BODY // 2**20} MiB at most")
        return await proceed(request)

    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.exception_handler(RequestValidationError)
    def invalid(_: fastapi.Request, error: RequestValidationError) -> Response:
        return _refusal(422, describe(error.errors()))

    @app.exception_handler(PanFusionError)
    def refused(_: fastapi.Request, error: PanFusionError) -> Response:
        return _refusal(429 if isinstance(error, QueueFullError) else 422, str(error))

    def find(job_id: str) -> Job:
        if (job := jobs.get(job_id)) is None:
            raise HTTPException(404, "there is no such job")
        return job

    @app.get("/v1/status")
    def status() -> Status:
        return Status("panfusion", panfusion.__version__, jobs.runner.name)

    @app.post("/v1/jobs", status_code=202)
    def submit(request: Request) -> Job:
        if request.layout is not None:
            decode_layout(request.layout)
        return jobs.submit(request)

    @app.get("/v1/jobs/{job_id}")
    def inspect(job: Annotated[Job, Depends(find)]) -> Job:
        return job

    @app.post("/v1/jobs/{job_id}/cancel")
    def cancel(job: Annotated[Job, Depends(find)]) -> Job:
        jobs.cancel(job)
        return job

    @app.get("/v1/jobs/{job_id}/result", response_class=FileResponse)
    def result(job: Annotated[Job, Depends(find)]) -> FileResponse:
        if job.state != "done":
            raise HTTPException(409, f"the job is {job.state}, so it has no result")
        return FileResponse(jobs.result(job), media_type="image/x-exr")

    return app
