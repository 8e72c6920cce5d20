"""What every operation passes through: its token, its size, its share of threads, its errors."""

import json
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import anyio
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from shadowcat.errors import LimitError, ShadowcatError
from shadowcat.formats.databases import cause_of
from shadowcat.service.refusals import Refusal

T = TypeVar("T")

MOST_BYTES, MOST_SECTION_BYTES = 2_000_000, 30_000_000
MOST_WAITING = 2000  # Requests of one client, in one process.
_THREADS = {"client": 6, "section": 3, "configure": 1}
_SECONDS = Histogram(
    "shadowcat_request_seconds", "Time to answer a request", ["operation", "status"]
)
_log = logging.getLogger(__name__)
_limiters: WeakValueDictionary[tuple[str, str], anyio.CapacityLimiter] = WeakValueDictionary()


def reply(status: int, content: object, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since text that is quoted from a request may not be valid Unicode."""
    return Response(json.dumps(content), status, headers, "application/json")


def refused(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] | None = None
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, HTTPException):
        refusal = Refusal(error.status_code, error.detail)
        headers = error.headers
    elif isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()[:10])
        refusal = Refusal(400, "; ".join(faults))
    elif isinstance(error, ShadowcatError | ClientDisconnect):
        refusal = Refusal(503 if isinstance(error, LimitError) else 400, str(error))
    elif isinstance(error, DBAPIError | PoolTimeout):
        _log.error("the database failed: %s", cause_of(error, request.app.state.database.engine))
        refusal = Refusal(503, "the database is not available; send the same request again")
    else:
        _log.error("a request failed", exc_info=error)
        refusal = Refusal(500, "the server failed, and has logged why")
    usual = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": "1"},
        503: {"Retry-After": "1"},
    }
    return reply(refusal.status, refusal.body(), headers or usual.get(refusal.status))


async def in_turn(request: Request, work: Callable[..., T], *arguments: Any) -> T:
    """On a thread, of which no one client or section can take many."""
    client = request.state.client
    section = request.path_params.get("sectionIdentifier")
    keys = (
        ("configure", client) if section is None else ("section", f"{client} {section}"),
        ("client", client),
    )
    own, shared = (
        _limiters.setdefault(key, anyio.CapacityLimiter(_THREADS[key[0]])) for key in keys
    )
    if own.statistics().tasks_waiting + shared.statistics().tasks_waiting >= MOST_WAITING:
        raise Refusal(429, "too many of this client's requests are waiting")
    async with own:
        return await anyio.to_thread.run_sync(work, client, *arguments, limiter=shared)


class Gate(APIRoute):
    """The token is checked before the body is read."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
        most = MOST_SECTION_BYTES if self.name == "createSection" else MOST_BYTES

        async def guarded(request: Request) -> Response:
            began = time.perf_counter()
            try:
                if scope := (self.openapi_extra or {}).get("x-scope"):
                    check = request.app.state.access.client_of
                    header = request.headers.get("authorization", "")
                    request.state.client = await anyio.to_thread.run_sync(check, header, scope)
                body = bytearray()
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        raise Refusal(413, f"the request is over the limit of {most // 10**6} MB")

                async def replay() -> dict[str, Any]:
                    return {"type": "http.request", "body": bytes(body)}

                response = await handle(Request(request.scope, replay))
            except Exception as error:
                response = refused(request, error)
            _SECONDS.labels(self.name, response.status_code).observe(time.perf_counter() - began)
            return response

        return guarded
