"""The operations as a web application."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial, wraps
from typing import Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp

from wavesmith.errors import WavesmithError, some_of
from wavesmith.serving.answers import Failure, Health
from wavesmith.serving.guard import Access, Guard, Limits
from wavesmith.serving.operations import Operations, Route
from wavesmith.serving.site import new_site

_REPEATABLE = {"verify": "file", "enrol": "file", "remove": "clip"}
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
    app = new_site("serve")
    failures: dict[int | str, Any] = {code: {"model": Failure, "description": why} for code, why in _FAILURES.items()}
    token = [Depends(HTTPBearer())] if access.token else []
    for operation in [*operations.offered(), operations.view]:
        name = operation.__name__
        checks = [*token, Depends(_only_fields_of(operation))]
        is_public = operation != operations.view  # The page alone uses that one.
        route = app.post(
            f"/{name}", operation_id=name, responses=failures, dependencies=checks, include_in_schema=is_public
        )
        route(_in_turn(operation, workers))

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

    return Guard(app, access, limits)


def _in_turn(operation: Route, workers: Executor) -> Callable[..., Any]:
    @wraps(operation)
    async def waiting(**fields: Any) -> Any:
        return await asyncio.wrap_future(workers.submit(partial(operation, **fields)))

    return waiting


def _only_fields_of(operation: Route) -> Callable[..., Any]:
    """A misspelt field, or a second file, would otherwise be ignored."""
    fields = list(inspect.signature(operation).parameters)
    repeatable = _REPEATABLE.get(operation.__name__)

    async def check(request: Request) -> None:
        form = await request.form()
        if unknown := sorted({*form, *request.query_params} - set(fields)) or list(request.query_params):
            raise WavesmithError(f"Unexpected {some_of(unknown)}. Send a multipart form with {', '.join(fields)}.")
        if repeated := [name for name in form if name != repeatable and len(form.getlist(name)) > 1]:
            raise WavesmithError(f"Send {repeated[0]} once.")

    return check
