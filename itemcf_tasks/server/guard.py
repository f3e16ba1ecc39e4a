"""Who may ask. This is plain ASGI, because Starlette's `BaseHTTPMiddleware` would halve the requests a second."""

import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_PATHS = ("/health", "/ready")  # Probes carry no token, and these say nothing about the data.
LONGEST_QUERY = 60_000  # bytes


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        if scope["path"] in OPEN_PATHS:
            return None
        headers = Headers(scope=scope)
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._token.encode()):
                detail = "Send the server's token, in the header `Authorization: Bearer TOKEN`."
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # Otherwise a web page could point its own name at 127.0.0.1, and read the answers through the browser.
        elif not _names_loopback(headers.get("host", "")):
            return JSONResponse({"detail": "Without ITEMCF_TOKEN, the server answers only as localhost."}, 403)
        if len(scope["query_string"]) > LONGEST_QUERY:
            return JSONResponse({"detail": f"The query is longer than {LONGEST_QUERY:,} bytes."}, 414)
        return None


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
