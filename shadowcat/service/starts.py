"""The start of a session, which claims its items before its first solve and is saved after it.

In between, a placeholder row records the claim, so that a failure does not keep the items for good.
"""

import time
from collections.abc import Collection
from functools import partial
from typing import Any

from sqlalchemy import Connection, bindparam, select

from shadowcat.live.counts import Counts
from shadowcat.live.saved import pack, unpack
from shadowcat.live.store import Usage
from shadowcat.service.authentication import new_id
from shadowcat.service.clock import NOW
from shadowcat.service.counts import Change, RequestStore, claims_added
from shadowcat.service.database import Database
from shadowcat.service.errors import Refusal
from shadowcat.service.schema import sections, sessions

STARTING = "starting"
LONGEST_START = 600  # Seconds.
_INSERT = sessions.insert().values(touched=NOW)
_REMOVE = sessions.delete().where(sessions.c.id == bindparam("own"), sessions.c.status == STARTING)


class StartingStore(RequestStore):
    """The store of a starting session, which commits its claims at once with a placeholder."""

    def __init__(
        self, database: Database, design: int, withdrawn: Collection[str], section: str
    ) -> None:
        super().__init__(database, design, withdrawn)
        self.session, self._section = new_id("ses"), section
        self._claim: Any = 0
        self._waiting = 0  # 1 while the counts hold this one as waiting.

    def update(self, change: Change, once: str | None = None) -> Usage:
        if once is not None:
            return super().update(change, once)

        def claiming(before: Usage) -> Usage:
            self._claim += claims_added(before, after := change(before))
            self._waiting += after.waiting - before.waiting
            return after

        with self._database.writing() as connection:
            self._remove(connection)
            usage = self.apply(connection, [claiming])
            if self._waiting:
                values = {"status": STARTING, "version": 0, "turn": []}
                self._insert(connection, values | {"state": pack(self._claim)})
        return usage

    def save(self, values: dict[str, Any]) -> None:
        """Replace the placeholder by the session."""
        with self._database.writing() as connection:
            self._remove(connection)
            self._insert(connection, values)
            self.apply(connection, self.changes)

    def abandon(self) -> None:
        """Remove the placeholder of a session that has been finished and will not be saved."""
        with self._database.writing() as connection:
            self._remove(connection)
            self.apply(connection, self.changes)

    def _remove(self, connection: Connection) -> None:
        if self._waiting and not connection.execute(_REMOVE, {"own": self.session}).rowcount:
            raise Refusal(503, "the start took so long that its items were released; start again")

    def _insert(self, connection: Connection, values: dict[str, Any]) -> None:
        own = {"id": self.session, "section": self._section, "began": time.time()}
        connection.execute(_INSERT, own | values | {"answers": []})


def release_failed_starts(database: Database) -> None:
    """Give back the claims of placeholders older than ``LONGEST_START``."""
    query = (
        select(sessions.c.id, sessions.c.state, sections.c.design)
        .join(sections)
        .where(sessions.c.status == STARTING, sessions.c.touched < NOW - LONGEST_START)
    )
    for row in database.rows(query):
        with database.writing() as connection:
            if connection.execute(_REMOVE, {"own": row.id}).rowcount:
                store = RequestStore(database, row.design, ())
                store.apply(connection, [partial(_never_begun, claim=row.state)])


def _never_begun(usage: Usage, claim: str) -> Usage:
    assert usage.ledger is not None
    counts = Counts.of(usage, usage.ledger)
    return Usage(*counts.plus(-1, -unpack(claim, len(counts.claims)).astype(int), waiting=True))
