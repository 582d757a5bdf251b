"""Where a server listens, and who may call it."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from wavesmith.errors import WavesmithError
from wavesmith.serving.guard import Access

_TOKEN = "WAVESMITH_TOKEN"
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Place:
    host: str
    family: socket.AddressFamily
    address: Any
    access: Access

    @classmethod
    def of(cls, host: str, port: int, allow_host: Sequence[str] = ()) -> "Place":
        family, address = _address(host, port)
        is_loopback = ipaddress.ip_address(address[0]).is_loopback
        names = frozenset(name.lower() for name in (host, *allow_host))
        return cls(host, family, address, Access(names, is_loopback, _token(host, is_loopback)))

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server(self.address, family=self.family)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise WavesmithError(
                f"Cannot listen on {self.host}, port {self.address[1]}: {cause}. Choose another --port."
            ) from error
        # Otherwise each small answer waits 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url(self, listener: socket.socket) -> str:
        name = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{name}:{listener.getsockname()[1]}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", server_header=False))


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
