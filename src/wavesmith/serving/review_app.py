"""The review page as a web application."""

import inspect
from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ConfigDict, create_model
from starlette.types import ASGIApp

from wavesmith.apps.review.store import Conflict
from wavesmith.serving.guard import Access, Guard, Limits, error_response
from wavesmith.serving.review_desk import Desk
from wavesmith.serving.site import new_site

_LIMITS = Limits(megabytes=0.1, seconds=0, queue=64)


def build_review_app(desk: Desk, access: Access) -> ASGIApp:
    """Everything but the page itself is a POST, so that a token guards the recordings too."""
    app = new_site("review", openapi_url=None)
    for route in desk.routes():
        _add_route(app, route)
    app.add_exception_handler(Conflict, _conflict)
    return Guard(app, access, _LIMITS)


def _add_route(app: FastAPI, route: Callable[..., Any]) -> None:
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(route).parameters.items()
    }

    def answer(body: Any) -> Response:
        return JSONResponse(route(**dict(body)))

    answer.__annotations__["body"] = create_model(route.__name__, __config__=ConfigDict(extra="forbid"), **fields)
    app.post(f"/{route.__name__}")(answer)


async def _conflict(request: Request, error: Exception) -> Response:
    return error_response(409, str(error), "conflict")
