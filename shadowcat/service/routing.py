"""What every request passes through: authentication, its body, the scheduler and errors."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import cache, partial
from typing import Any, TypeVar, get_type_hints

import anyio
from fastapi import Request, Response
from fastapi.routing import APIRoute
from prometheus_client import Histogram
from pydantic import TypeAdapter
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from shadowcat.errors import LimitError, ShadowcatError
from shadowcat.formats.databases import cause_of
from shadowcat.service.authentication import Authenticator
from shadowcat.service.bodies import validated
from shadowcat.service.errors import Refusal, WriteConflict
from shadowcat.service.scheduler import Uncommitted

T = TypeVar("T")

# Seconds between tries. Together they outlast the locks of a host that has failed.
_PAUSES = [min(0.001 * 2**k, 1) for k in range(32)]
_SECONDS = Histogram(
    "shadowcat_request_seconds", "Time to answer a request", ["operation", "status"]
)
_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}
_log = logging.getLogger(__name__)


def json_response(
    status: int, content: object, headers: Mapping[str, str] | None = None
) -> Response:
    """Respond with JSON in ASCII, since text quoted from a request may not be valid Unicode."""
    return Response(json.dumps(content), status, headers, "application/json")


def error_response(request: Request, error: Exception) -> Response:
    """Turn any exception into the protocol's error, and log those that are the server's fault."""
    headers: Mapping[str, str] | None = None
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, HTTPException):
        refusal = Refusal(error.status_code, error.detail)
        headers = error.headers
    elif isinstance(error, ShadowcatError | ClientDisconnect):
        refusal = Refusal(503 if isinstance(error, LimitError) else 400, str(error))
    elif isinstance(error, DBAPIError | PoolTimeout):
        _log.error("the database failed: %s", cause_of(error, request.app.state.database.engine))
        refusal = Refusal(503, "the database is not available; send the same request again")
    else:
        _log.error("a request failed", exc_info=error)
        refusal = Refusal(500, "the server failed, and has logged why")
    return json_response(refusal.status, refusal.body(), headers or _HEADERS.get(refusal.status))


async def scheduled(request: Request, work: Callable[..., T | Uncommitted], *arguments: Any) -> T:
    """Run ``work(client, *arguments)`` through the scheduler, and return its committed result.

    After a write conflict the work is done again, and usually finds the request to be a repeat.
    """
    client, section = request.state.client, request.path_params.get("sectionIdentifier")
    authenticator: Authenticator = request.app.state.authenticator
    header = request.headers["authorization"]

    def allowed() -> T | Uncommitted:
        if not authenticator.cached(header):  # The client may have been revoked during the wait.
            authenticator.check(header)
        return work(client, *arguments)

    for pause in (*_PAUSES, 0):
        try:
            future: Future[T] = request.app.state.scheduler.add(client, section, allowed)
            return await asyncio.wrap_future(future)
        except WriteConflict:
            await asyncio.sleep(pause)
    raise Refusal(503, "another request holds this session; send the same request again")


class ProtocolRoute(APIRoute):
    """A route that checks the token, reads the body within limits, and times the request.

    An endpoint takes the request, its path's parameters and perhaps a ``body``. It is called
    directly, which spares each answer FastAPI's search for dependencies.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        scope = (self.openapi_extra or {}).get("x-scope")
        model = get_type_hints(self.endpoint).get("body")
        read = bytes if model is bytes else model and partial(validated, TypeAdapter(model))
        seconds = cache(partial(_SECONDS.labels, self.name))

        async def handle(request: Request) -> Response:
            began = time.perf_counter()
            try:
                client = request.state.client = (
                    await _authenticated(request, scope) if scope else None
                )
                async with request.app.state.bodies.read(request, self.name, client) as data:
                    response: Response = await self.endpoint(
                        request, **request.path_params, **({"body": read(data)} if read else {})
                    )
            except asyncio.CancelledError:
                stopping = Refusal(503, "the server is stopping; send the same request again")
                response = error_response(request, stopping)
            except Exception as error:
                response = error_response(request, error)
            seconds(response.status_code).observe(time.perf_counter() - began)
            return response

        return handle


async def _authenticated(request: Request, scope: str) -> str:
    tokens: Authenticator = request.app.state.authenticator
    header = request.headers.get("authorization", "")
    grant = tokens.cached(header) or await anyio.to_thread.run_sync(tokens.check, header)
    grant.require(scope)
    return grant.client
