"""Exposure counts in the database."""

import io
from collections.abc import Callable, Collection

import numpy as np
from sqlalchemy import Connection, bindparam, select

from shadowcat.exposure.control import Ledger
from shadowcat.live.store import Usage
from shadowcat.service.database import Database
from shadowcat.service.schema import usage

Change = Callable[[Usage], Usage]

_OWN = usage.c.design == bindparam("own")
_READ, _WRITE = select(usage).where(_OWN).with_for_update(), usage.update().where(_OWN)


class RequestStore:
    """The store of one request. A finished test is counted in the transaction that saves it."""

    def __init__(self, database: Database, design: int, withdrawn: Collection[str]) -> None:
        self._database, self._design, self._withdrawn = database, design, withdrawn
        self._waiting: dict[str, Change] = {}

    @property
    def changes(self) -> Collection[Change]:
        """Those that wait for that transaction."""
        return self._waiting.values()

    def update(self, change: Change, once: str | None = None) -> Usage:
        if once is not None:
            self._waiting[once] = change
            return Usage()
        with self._database.writing() as connection:
            return self.apply(connection, [change])

    def withdraw(self, item: str) -> None:
        raise TypeError("only the operator withdraws an item")

    def withdrawn(self) -> Collection[str]:
        return self._withdrawn

    def apply(self, connection: Connection, changes: Collection[Change]) -> Usage:
        if not changes:
            return Usage()
        row = connection.execute(_READ, {"own": self._design}).one()
        before = changed = _stored(row.begun, row.ledger)
        for change in changes:
            changed = change(changed)
        if changed is before:
            return changed
        file = io.BytesIO()
        if changed.ledger is not None:
            for array in (*changed.ledger, changed.claims, changed.waiting, changed.waiting_claims):
                np.save(file, np.asarray(array), allow_pickle=False)
        values = {"own": self._design, "begun": changed.begun, "ledger": file.getvalue() or None}
        connection.execute(_WRITE, values)
        return changed


def _stored(begun: int, data: bytes | None) -> Usage:
    if data is None:
        return Usage(begun)
    file, arrays = io.BytesIO(data), []
    while file.tell() < len(data):
        arrays.append(np.load(file, allow_pickle=False))
    examinees, counts, memory, claims, *rest = arrays
    waiting, waiting_claims = rest or (0, 0 * claims)  # Format 1 does not tell who is waiting.
    return Usage(
        begun, Ledger(int(examinees), counts, memory), claims, int(waiting), waiting_claims
    )
