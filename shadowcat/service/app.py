"""The routes."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    CollectorRegistry,
    Gauge,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from sqlalchemy import func, select
from starlette.exceptions import HTTPException

from shadowcat.service import messages as m
from shadowcat.service.access import SCOPE, SCOPES, Access
from shadowcat.service.bodies import Bodies
from shadowcat.service.catalogue import Catalogue
from shadowcat.service.database import DEFAULT_URL, Database
from shadowcat.service.desk import Desk
from shadowcat.service.gate import Gate, in_turn, refused, reply
from shadowcat.service.health import Health
from shadowcat.service.rota import Rota
from shadowcat.service.schema import sessions
from shadowcat.service.turns import Turn

SECTIONS = "/ims/cat/v1p0/sections"
_SECTION = SECTIONS + "/{sectionIdentifier}"
_SESSION = _SECTION + "/sessions/{sessionIdentifier}"
_OPEN = Gauge("shadowcat_open_sessions", "Tests under way", multiprocess_mode="mostrecent")


def create_app(
    database: str = DEFAULT_URL,
    idle_hours: float = 24,
    plugins: Sequence[str] = (),
    list_plan: bool = False,
) -> FastAPI:
    """The ASGI application, for hosts that run their own server. See ``serve``."""
    store = Database(database)
    desk = Desk(store, Catalogue(store, plugins), 3600 * idle_hours, list_plan=list_plan)

    async def sweep() -> None:
        own = anyio.CapacityLimiter(1)
        while True:
            try:
                await anyio.to_thread.run_sync(desk.expire, limiter=own)
            except Exception as error:
                logging.getLogger(__name__).error(
                    "cannot expire sessions: %s", type(error).__name__
                )
            await anyio.sleep(max(0.02, desk.clock.step / 2))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(sweep)
            yield
            tasks.cancel_scope.cancel()
        store.engine.dispose()

    app = FastAPI(
        title="shadowcat",
        summary="Implements 1EdTech Computer Adaptive Testing 1.0.",
        version=version("shadowcat"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_exception_handler(HTTPException, refused)
    app.router.route_class = Gate
    app.state.database = store
    app.state.access = Access(store)
    app.state.bodies = Bodies()
    app.state.rota = Rota(desk.commit)
    _operations(app, desk)
    _housekeeping(app, store)
    app.router.route_class = APIRoute  # For any routes that a host adds.
    flow = {"tokenUrl": "/oauth/token", "scopes": {SCOPE + scope: scope for scope in SCOPES}}
    schemes = {"oauth": {"type": "oauth2", "flows": {"clientCredentials": flow}}}
    app.openapi()["components"]["securitySchemes"] = schemes
    return app


def _operations(app: FastAPI, desk: Desk) -> None:
    def route(
        verb: str, path: str, scope: str, status: int, model: Any = None
    ) -> Callable[[Any], None]:
        def add(endpoint: Any) -> None:
            app.add_api_route(
                path,
                endpoint,
                methods=[verb],
                status_code=status,
                response_model=model,
                operation_id=endpoint.__name__,
                summary=endpoint.__name__,
                responses={key: {"model": m.StatusInfo} for key in ("4XX", "5XX")},
                openapi_extra={
                    "x-scope": scope,
                    "security": [{"oauth": [SCOPE + s]} for s in ("api", scope)],
                },
            )

        return add

    @route("POST", SECTIONS, "configure", 201, m.SectionCreated)
    async def createSection(request: Request, body: m.Section) -> Response:
        id_ = await in_turn(request, desk.create_section, body.configuration(), m.as_sent(body))
        return reply(201, {"sectionIdentifier": id_})

    @route("GET", _SECTION, "configure", 200, m.SectionFound)
    async def getSection(request: Request, sectionIdentifier: str) -> Response:
        items, section = await in_turn(request, desk.get_section, sectionIdentifier)
        return reply(200, {"items": {"itemIdentifiers": items}, "section": section})

    @route("DELETE", _SECTION, "configure", 204)
    async def endSection(request: Request, sectionIdentifier: str) -> Response:
        await in_turn(request, desk.end_section, sectionIdentifier)
        return Response(status_code=204)

    @route("POST", _SECTION + "/sessions", "deliver", 201, m.SessionCreated)
    async def createSession(
        request: Request, sectionIdentifier: str, body: m.NewSession | None = None
    ) -> Response:
        data = [(datum.key, str(datum.value)) for datum in (body and body.priorData) or []]
        turn = await in_turn(request, desk.create_session, sectionIdentifier, data)
        return reply(201, {"sessionIdentifier": turn.session, **m.next_items(turn)})

    @route("POST", _SESSION + "/results", "deliver", 201, m.Progressed)
    async def submitResults(
        request: Request, sectionIdentifier: str, sessionIdentifier: str, body: m.Results
    ) -> Response:
        scores, tao = m.scores(body)
        del body  # The garbage collector would go through it again and again in a queue.
        turn: Turn = await in_turn(
            request, desk.submit, sectionIdentifier, sessionIdentifier, scores
        )
        return reply(201, m.progressed(turn, tao=tao))

    @route("DELETE", _SESSION, "deliver", 204)
    async def endSession(
        request: Request, sectionIdentifier: str, sessionIdentifier: str
    ) -> Response:
        await in_turn(request, desk.end_session, sectionIdentifier, sessionIdentifier)
        return Response(status_code=204)


def _housekeeping(app: FastAPI, database: Database) -> None:
    probe = Health(database)
    # Requests for tokens that wait to write must leave threads for the checks of tokens.
    issuing = anyio.CapacityLimiter(8)

    @app.post("/oauth/token", include_in_schema=False)
    async def token(request: Request, body: bytes) -> Response:
        issue = app.state.access.issue
        headers, text, status = await anyio.to_thread.run_sync(
            issue, body, request.headers, limiter=issuing
        )
        return Response(text, status, headers)

    def figures() -> bytes:
        with database.reading() as connection:
            count = select(func.count()).where(sessions.c.status == "open")
            _OPEN.set(connection.execute(count).scalar_one())
        registry = REGISTRY
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry)

    @app.get("/health", include_in_schema=False)
    async def health(request: Request) -> Response:
        await probe.require()
        return reply(200, {"status": "ok"})

    @app.get("/metrics", include_in_schema=False)
    async def metrics(request: Request) -> Response:
        return Response(await anyio.to_thread.run_sync(figures), media_type=CONTENT_TYPE_LATEST)
