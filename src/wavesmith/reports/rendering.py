"""The templates in templates/, as functions."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

TEMPLATES = Path(__file__).parent / "templates"

_FOLDER = r"[^\s/\\:;,]+(?: [^\s/\\:;,]+){0,3}[/\\]"
_LOCAL_FOLDERS = re.compile(rf"(?<![^\s(\['\"=])(?:/|~/|\.\./|\\\\|[A-Za-z]:[/\\])(?:{_FOLDER})+(?=[^\s:;,])")


def _without_local_paths(value: object) -> object:
    """Pages get shared, and a full path tells of its user's name and disks. Its last part stays."""
    if isinstance(value, Path) or (isinstance(value, str) and not isinstance(value, Markup)):
        return _LOCAL_FOLDERS.sub("", str(value))
    return value


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.4g}"
    return "" if value is None else value


@cache
def _environment() -> Environment:
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_local_paths,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (TEMPLATES / "viewer.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"viewer_script": Markup(script), "viewer_digest": f"sha256-{digest}"}
    environment.filters["cell"] = _cell
    return environment


def render(macro: str, template: str = "parts.html", /, **values: object) -> Markup:
    return Markup(getattr(_environment().get_template(template).module, macro)(**values))
