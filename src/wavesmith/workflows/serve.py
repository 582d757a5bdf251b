"""`serve`: opening a model or a gallery, and listening."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from wavesmith.console import note, silenced
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.notices import flags_named
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import is_gallery, load

_WORKERS = 2
"""One request is decoded while the network, which uses every core, works on another."""


def serve(
    model: str,
    *,
    host: str,
    port: int,
    allow_host: Sequence[str],
    segmentation: str | None,
    max_megabytes: float,
    max_seconds: float,
    queue: int,
    device: str,
) -> None:
    """Until a signal comes, and the requests in hand are answered."""
    require_extra("serve", "fastapi", "uvicorn", "python_multipart")
    from wavesmith.serving.app import build_app
    from wavesmith.serving.guard import Limits
    from wavesmith.serving.operations import Operations
    from wavesmith.workflows.listening import Place, server_for

    if not all(0 < limit < float("inf") for limit in (max_megabytes, max_seconds, queue)):
        raise WavesmithError("--max-megabytes, --max-seconds and --queue must be above 0.")
    place = Place.of(host, port, allow_host)
    operations = Operations(*_opened(model, segmentation, device), max_seconds)
    with place.listen() as listener, ThreadPoolExecutor(_WORKERS) as workers:
        app = build_app(operations, place.access, Limits(max_megabytes, max_seconds, queue), workers)
        note(f"Serving {model}: {', '.join(operation.__name__ for operation in operations.offered())}. Ctrl-C stops.")
        print(place.url(listener), flush=True)
        with silenced(True), flags_named(False), suppress(KeyboardInterrupt):  # warnings go into the answers
            server_for(app).run([listener])


def _opened(path: str, segmentation: str | None, device: str) -> tuple[Any, Any, Any]:
    """The model, the gallery and the segmentation."""
    gallery = None
    if is_gallery(path):
        from wavesmith.workflows.galleries import open_gallery

        gallery = open_gallery(path, device)
    model = gallery.model if gallery else load(path, None, device)
    if model.task == "segmentation" or not find_task(model.task).reads_audio:
        raise WavesmithError(f"{path}: is a {model.task} model, which cannot be served.")
    if segmentation and model.task != "speaker":
        raise WavesmithError(f"--segmentation is for diarizing, and {path} is a {model.task} model.")
    return model, gallery, load(segmentation, "segmentation", device) if segmentation else None
