"""What every operation passes through: its token, its body, its turn, its errors."""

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
from shadowcat.service.access import Access
from shadowcat.service.bodies import validated
from shadowcat.service.refusals import Refusal
from shadowcat.service.rota import Overtaken, Uncommitted

T = TypeVar("T")

# Seconds between tries. Together they outlast the locks of a host that has failed.
_PAUSES = [min(0.001 * 2**k, 1) for k in range(32)]
_SECONDS = Histogram(
    "shadowcat_request_seconds", "Time to answer a request", ["operation", "status"]
)
_log = logging.getLogger(__name__)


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


async def in_turn(request: Request, work: Callable[..., T | Uncommitted], *arguments: Any) -> T:
    """Work that another request overtakes is done again, and then usually finds it is a repeat."""
    client, section = request.state.client, request.path_params.get("sectionIdentifier")
    access: Access = request.app.state.access
    header = request.headers["authorization"]

    def allowed() -> T | Uncommitted:
        if not access.leased(header):  # The client may have been revoked during the wait.
            access.check(header)
        return work(client, *arguments)

    for pause in (*_PAUSES, 0):
        try:
            future: Future[T] = request.app.state.rota.add(client, section, allowed)
            return await asyncio.wrap_future(future)
        except Overtaken:
            await asyncio.sleep(pause)
    raise Refusal(503, "another request holds this session; send the same request again")


class Gate(APIRoute):
    """The token is checked before the body is read.

    An endpoint takes the request, its path's parameters and perhaps a ``body``. It is called
    directly, which spares each answer FastAPI's search for dependencies.
    """

    def get_route_handler(self) -> Callable[[Request], Any]:
        scope = (self.openapi_extra or {}).get("x-scope")
        model = get_type_hints(self.endpoint).get("body")
        read = bytes if model is bytes else model and partial(validated, TypeAdapter(model))
        seconds = cache(partial(_SECONDS.labels, self.name))

        async def guarded(request: Request) -> Response:
            began = time.perf_counter()
            try:
                client = request.state.client = await _client(request, scope) if scope else None
                async with request.app.state.bodies.read(request, self.name, client) as data:
                    response: Response = await self.endpoint(
                        request, **request.path_params, **({"body": read(data)} if read else {})
                    )
            except asyncio.CancelledError:
                stopping = Refusal(503, "the server is stopping; send the same request again")
                response = refused(request, stopping)
            except Exception as error:
                response = refused(request, error)
            seconds(response.status_code).observe(time.perf_counter() - began)
            return response

        return guarded


async def _client(request: Request, scope: str) -> str:
    access: Access = request.app.state.access
    header = request.headers.get("authorization", "")
    grant = access.leased(header) or await anyio.to_thread.run_sync(access.check, header)
    grant.require(scope)
    return grant.client
