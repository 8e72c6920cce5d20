"""The health check, which writes as many bytes as an answer to see whether one could be saved."""

import asyncio
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy import false, func, select

from shadowcat.service.database import Database
from shadowcat.service.errors import Refusal
from shadowcat.service.schema import metadata, service, sessions, usage

DEADLINE_SECONDS = 3.0
_PAUSE_SECONDS = 0.1  # Between probes, since anyone may ask for one.
_SESSION_BYTES = 64_000  # More than a saved session, apart from what grows with the counts.


class Health:
    """Probes the database from a thread of its own, so that it never waits behind requests."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "health")
        self._latest: Future[None] | None = None
        self._ended = 0.0

    async def require(self) -> None:
        """Raise unless a probe succeeds in time. Callers share the one that is under way."""
        if self._latest is None or self._latest.done():
            self._latest = self._thread.submit(self._probe)
        waiting = asyncio.wrap_future(self._latest)
        # A failure after the deadline has been reported already.
        waiting.add_done_callback(lambda done: done.cancelled() or done.exception())
        if not (await asyncio.wait([waiting], timeout=DEADLINE_SECONDS))[0]:
            raise Refusal(503, f"the database did not take a write in {DEADLINE_SECONDS:g} s")
        waiting.result()

    def _probe(self) -> None:
        time.sleep(max(0, self._ended + _PAUSE_SECONDS - time.monotonic()))
        try:
            with self._database.reading() as connection:
                # On PostgreSQL, a lock on any one table or on a design's counts stops answers.
                for table in metadata.tables.values():
                    connection.execute(select(table).limit(0))
                sizes = select(func.length(usage.c.ledger))
                found = connection.scalars(sizes.with_for_update(read=True, key_share=True))
                counts = max(filter(None, found), default=0)
            with self._database.writing() as connection:
                connection.execute(sessions.update().where(false()).values(version=0))
                # Random bytes, which can neither be compressed nor skipped as unchanged.
                probe = os.urandom(_SESSION_BYTES + counts)
                connection.execute(service.update().values(probe=probe))
        finally:
            self._ended = time.monotonic()
