"""Who may call what: tokens, and the checks that keep other web pages away from a local server."""

import base64
import binascii
import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from afterclick.errors import InputError
from afterclick.runtime import is_loopback
from afterclick.settings import Settings

OPEN_PATHS = ("/healthz", "/readyz")
CLIENT_PREFIXES = ("/v1/", "/docs", "/openapi.json")
ADMIN_PREFIX = "/v1/items"  # though it lies under one of those


def check_exposure(host: str, settings: Settings) -> None:
    """Refuse settings under which strangers could reach the API, or clients the console."""
    if not is_loopback(host) and not settings.token:
        raise InputError(f"Set AFTERCLICK_TOKEN to listen on {host}. Without it, only loopback is allowed.")
    if settings.token and settings.token == settings.admin_token:
        raise InputError("AFTERCLICK_ADMIN_TOKEN must differ from AFTERCLICK_TOKEN, which clients hold.")


class AccessControl:
    """ASGI middleware. Every route needs the admin token unless it is listed above."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._client_token = settings.token
        self._admin_token = settings.admin_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and scope["path"] not in OPEN_PATHS:
            refusal = self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if _from_another_origin(headers):
            return _refuse(403, "Web pages on other origins may not call this server.")
        if not (self._client_token or self._admin_token):
            # A page can point its own DNS name at 127.0.0.1, and is then on the "same" origin.
            if is_loopback(_without_port(headers.get("host", ""))):
                return None
            return _refuse(403, "Without a token, the Host header must be localhost or a loopback address.")

        given = _token_in(headers.get("authorization", ""))
        if _matches(given, self._admin_token):
            return None
        if not _matches(given, self._client_token):
            return _refuse(401, "Send a valid token, as 'Authorization: Bearer TOKEN'.")
        if path.startswith(CLIENT_PREFIXES) and not path.startswith(ADMIN_PREFIX):
            return None
        return _refuse(403, "This route needs AFTERCLICK_ADMIN_TOKEN.")


def _from_another_origin(headers: Headers) -> bool:
    if (origin := headers.get("origin")) is not None:
        return origin.partition("://")[2] != headers.get("host")
    # Browsers send no Origin when they embed a script, an image or a frame. Following a link is harmless.
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return foreign and headers.get("sec-fetch-dest") != "document"


def _without_port(host: str) -> str:
    return host if host.endswith("]") else host.rsplit(":", 1)[0]


def _token_in(authorization: str) -> bytes:
    """A bearer token, or the password of Basic authentication, which is what a browser can send."""
    scheme, _, credentials = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except binascii.Error:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _matches(given: bytes, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(given, token.encode())


def _refuse(status: int, detail: str) -> Response:
    challenge = {"WWW-Authenticate": 'Basic realm="afterclick"'} if status == 401 else None
    return JSONResponse({"detail": detail}, status, challenge)
