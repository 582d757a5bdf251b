"""What the two servers share: a page with the viewer, and errors as JSON."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from wavesmith.errors import AudioError, WavesmithError
from wavesmith.reports.rendering import TEMPLATES
from wavesmith.serving.guard import error_response

_PAGES = Path(__file__).parent / "pages"
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; media-src data:; "
    "img-src data:; form-action 'none'; frame-ancestors 'none'"
)


def new_site(page: str, **settings: Any) -> FastAPI:
    """`page` names a folder of pages/, whose scripts are served as one, after the viewer's."""
    # FastAPI's own pages would fetch their scripts from elsewhere.
    app = FastAPI(title="Wavesmith", version=version("wavesmith"), docs_url=None, redoc_url=None, **settings)
    own = _PAGES / page
    styles = [TEMPLATES / "style.css", TEMPLATES / "viewer.css", _PAGES / "common.css", own / "page.css"]
    parts = sorted(set(own.glob("*.js")) - {own / "page.js"})
    scripts = [TEMPLATES / "viewer.js", _PAGES / "common.js", *parts, own / "page.js"]
    files = {
        "/": ([own / "page.html"], "text/html"),
        "/page.css": (styles, "text/css"),
        "/page.js": (scripts, "text/javascript"),
    }
    for path, (sources, media_type) in files.items():
        app.get(path, include_in_schema=False)(_serving(b"\n".join(map(Path.read_bytes, sources)), media_type))
    for kind in (WavesmithError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explained)
    return app


def _serving(content: bytes, media_type: str) -> Callable[..., Any]:
    async def page() -> Response:
        return Response(content, media_type=media_type, headers={"Content-Security-Policy": _POLICY})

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
