"""The operations as a web application."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from wavesmith.errors import AudioError, WavesmithError, some_of
from wavesmith.serving.answers import Answer, Failure, Health
from wavesmith.serving.guard import Access, Guard, Limits, error_response
from wavesmith.serving.operations import Operations

_PAGE = {"/": ("page.html", "text/html"), "/page.js": ("page.js", "text/javascript")}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; media-src blob:; "
    "img-src data:; frame-ancestors 'none'"
)
_FAILURES = {
    400: "The body is not a form",
    401: "The token is missing or wrong",
    403: "A foreign Host or Origin",
    408: "The upload took too long",
    413: "Past a limit of size or length",
    422: "A field or the audio cannot be used",
    503: "The queue is full",
}


def build_app(operations: Operations, access: Access, limits: Limits, workers: Executor) -> ASGIApp:
    # FastAPI's own pages would fetch their scripts from elsewhere.
    app = FastAPI(title="Wavesmith", version=version("wavesmith"), docs_url=None, redoc_url=None)
    failures: dict[int | str, Any] = {code: {"model": Failure, "description": why} for code, why in _FAILURES.items()}
    token = [Depends(HTTPBearer())] if access.token else []
    for operation in operations.offered():
        name = operation.__name__
        checks = [*token, Depends(_only_fields_of(operation))]
        app.post(f"/{name}", operation_id=name, responses=failures, dependencies=checks)(_in_turn(operation, workers))
    for path, (file, media_type) in _PAGE.items():
        app.get(path, include_in_schema=False)(_serving((Path(__file__).parent / file).read_bytes(), media_type))

    @app.get("/health", operation_id="health", responses={403: failures[403]})
    async def health() -> Health:
        """What is served, and the limits. It answers however busy the server is."""
        return Health(
            status="ok",
            task=(operations.gallery or operations.model).task,
            operations=[operation.__name__ for operation in operations.offered()],
            needs_token=bool(access.token),
            limits=asdict(limits),
        )

    for kind in (WavesmithError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explained)
    return Guard(app, access, limits)


def _in_turn(operation: Callable[..., Answer], workers: Executor) -> Callable[..., Any]:
    @wraps(operation)
    async def waiting(**fields: Any) -> Answer:
        return await asyncio.wrap_future(workers.submit(partial(operation, **fields)))

    return waiting


def _only_fields_of(operation: Callable[..., Answer]) -> Callable[..., Any]:
    """A misspelt field, or a second file, would otherwise be ignored."""
    fields = list(inspect.signature(operation).parameters)
    repeatable = {"file"} if operation.__name__ in ("verify", "enrol") else set()

    async def check(request: Request) -> None:
        form = await request.form()
        if unknown := sorted({*form, *request.query_params} - set(fields)) or list(request.query_params):
            raise WavesmithError(f"Unexpected {some_of(unknown)}. Send a multipart form with {', '.join(fields)}.")
        if repeated := [name for name in form if name not in repeatable and len(form.getlist(name)) > 1]:
            raise WavesmithError(f"Send {repeated[0]} once.")

    return check


def _serving(content: bytes, media_type: str) -> Callable[..., Any]:
    async def page() -> Response:
        return Response(content, media_type=media_type, headers={"Content-Security-Policy": _PAGE_POLICY})

    return page


async def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        kind = "limit" if error.status_code in (408, 413) else "request"
        return error_response(error.status_code, error.detail, kind, **(error.headers or {}))
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors())
        return error_response(422, "; ".join(faults), "request")
    kind = error.kind if isinstance(error, AudioError) else "request"
    return error_response(413 if kind == "limit" else 422, str(error), kind)
