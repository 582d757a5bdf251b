"""`serve`: opening a model or a gallery, and listening."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from wavesmith.console import note, silenced
from wavesmith.errors import WavesmithError, require_extra
from wavesmith.notices import flags_named
from wavesmith.tasks.registry import find_task
from wavesmith.workflows.load import is_gallery, load

_TOKEN = "WAVESMITH_TOKEN"
_SHORTEST_TOKEN = 16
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
    import uvicorn

    from wavesmith.serving.app import build_app
    from wavesmith.serving.guard import Access, Limits
    from wavesmith.serving.operations import Operations

    if not all(0 < limit < float("inf") for limit in (max_megabytes, max_seconds, queue)):
        raise WavesmithError("--max-megabytes, --max-seconds and --queue must be above 0.")
    family, address = _address(host, port)
    is_loopback = ipaddress.ip_address(address[0]).is_loopback
    access = Access(frozenset(name.lower() for name in (host, *allow_host)), is_loopback, _token(host, is_loopback))
    operations = Operations(*_opened(model, segmentation, device), max_seconds)
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise WavesmithError(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}.") from error
    with listener, ThreadPoolExecutor(_WORKERS) as workers:
        app = build_app(operations, access, Limits(max_megabytes, max_seconds, queue), workers)
        name = f"[{host}]" if ":" in host else host
        note(f"Serving {model}: {', '.join(operation.__name__ for operation in operations.offered())}. Ctrl-C stops.")
        print(f"http://{name}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", server_header=False)
        with silenced(True), flags_named(False), suppress(KeyboardInterrupt):  # warnings go into the answers
            uvicorn.Server(config).run([listener])


def _address(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    if not 0 <= port < 2**16:
        raise WavesmithError(f"--port {port}: expected 0 to 65535. 0 takes a free one.")
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise WavesmithError(f"--host {host}: is not an address of this machine ({error}).") from error
    return family, address


def _token(host: str, is_loopback: bool) -> str | None:
    """From the environment, since other users can read a command's arguments."""
    token = os.environ.get(_TOKEN)
    if token is None and is_loopback:
        return None
    if token is None or len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.split() == [token]):
        why = "" if is_loopback else f"--host {host} lets other machines in, so it needs a token. "
        raise WavesmithError(
            f"{why}Set {_TOKEN} to a secret of at least {_SHORTEST_TOKEN} ASCII characters, with no spaces."
        )
    return token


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
