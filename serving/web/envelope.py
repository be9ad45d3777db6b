"""What surrounds every request: security headers, metrics, and failures that reveal nothing."""

import logging
import time
import traceback

from prometheus_client import CollectorRegistry, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oncorisk.serving.web.errors import as_json
from oncorisk.serving.web.rendering import STYLE_HASH

_LOG = logging.getLogger("oncorisk.web")
_POLICY = (
    f"default-src 'none'; style-src 'self' '{STYLE_HASH}'; script-src 'self'; img-src 'self' data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Envelope:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "oncorisk_request_seconds",
            "Time to answer a request",
            ["route", "status"],
            buckets=(0.01, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 5, 30),
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = message["headers"] = [*message["headers"], *_HEADERS]
                if not any(name == b"cache-control" for name, _ in headers):
                    headers.append((b"cache-control", b"no-store"))
                if scope["scheme"] == "https":
                    headers.append((b"strict-transport-security", b"max-age=31536000"))
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception as error:  # noqa: BLE001
            # An exception's message can quote patient data, so the log gets only its type and place.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _LOG.error("%s in %s\n%s", type(error).__name__, _route(scope), frames)
            if not status:
                await as_json(scope["path"], 500, "Internal error.")(scope, receive, send_with_headers)
        self._seconds.labels(_route(scope), status).observe(time.perf_counter() - started)
        return None


def _route(scope: Scope) -> str:
    """The route's pattern, which unlike the address holds nothing that the caller sent."""
    return getattr(scope.get("route"), "path", "unknown")
