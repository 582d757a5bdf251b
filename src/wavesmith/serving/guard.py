"""What a request must pass before its body is read, and the limits on that body."""

import asyncio
import hmac
import ipaddress
from dataclasses import dataclass

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_SECONDS = 60


@dataclass(frozen=True)
class Limits:
    megabytes: float
    """Of one request."""
    seconds: float
    """Of one request's audio."""
    queue: int
    """The requests in hand at once, waiting or at work."""


@dataclass(frozen=True)
class Access:
    names: frozenset[str]
    """Those by which the server may be called, besides localhost."""
    is_loopback: bool
    token: str | None

    def knows(self, host: str) -> bool:
        """A foreign site can point its own name at this machine, but no address is its own."""
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
        try:
            address = ipaddress.ip_address(name)
        except ValueError:
            return name == "localhost" or name in self.names
        return address.is_loopback or not self.is_loopback or name in self.names


def error_response(status: int, message: str, kind: str, **headers: str) -> JSONResponse:
    safe = message.encode(errors="replace").decode()
    return JSONResponse(
        {"error": safe, "kind": kind}, status, {name.replace("_", "-"): v for name, v in headers.items()}
    )


class Guard:
    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self.app = app
        self.access = access
        self.limits = limits
        self.in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_work = scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), is_work):
            await refusal(scope, receive, send)
            return
        self.in_hand += is_work
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self.in_hand -= is_work

    def _refusal(self, headers: Headers, is_work: bool) -> JSONResponse | None:
        host = headers.get("host", "")
        if not self.access.knows(host):
            return error_response(403, "This server does not answer to that name. See --allow-host.", "host")
        if "origin" in headers and headers["origin"].lower() not in (
            f"{s}://{host.lower()}" for s in ("http", "https")
        ):
            return error_response(403, "A page of another site may not call this server.", "origin")
        if not is_work:
            return None
        given = headers.get("authorization", "").encode("latin-1")
        if self.access.token and not hmac.compare_digest(given, f"Bearer {self.access.token}".encode()):
            return error_response(
                401, "Send the header Authorization: Bearer TOKEN.", "token", WWW_Authenticate="Bearer"
            )
        if int(headers.get("content-length", 0)) > self.limits.megabytes * 1e6:
            return error_response(413, self._too_large, "limit")
        if self.in_hand >= self.limits.queue:
            return error_response(503, f"{self.in_hand} requests are in hand. Try again.", "busy", Retry_After="1")
        return None

    @property
    def _too_large(self) -> str:
        return f"The request is larger than the limit of {self.limits.megabytes:g} MB."

    def _limited(self, receive: Receive) -> Receive:
        """A body that is sent in chunks states no size, and one that stalls would keep its place in the queue."""
        deadline = asyncio.get_running_loop().time() + UPLOAD_SECONDS
        received = 0

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took over {UPLOAD_SECONDS} s.") from None
            received += len(message.get("body", b""))
            if received > self.limits.megabytes * 1e6:
                raise HTTPException(413, self._too_large)
            return message

        return limited
