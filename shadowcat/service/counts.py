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
        ledger = claims = None
        if row.ledger is not None:
            file = io.BytesIO(row.ledger)
            examinees, counts, memory, claims = (
                np.load(file, allow_pickle=False) for _ in range(4)
            )
            ledger = Ledger(int(examinees), counts, memory)
        changed = Usage(row.begun, ledger, claims)
        for change in changes:
            changed = change(changed)
        file = io.BytesIO()
        if changed.ledger is not None and changed.claims is not None:
            for array in (*changed.ledger, changed.claims):
                np.save(file, np.asarray(array), allow_pickle=False)
        values = {"own": self._design, "begun": changed.begun, "ledger": file.getvalue() or None}
        connection.execute(_WRITE, values)
        return changed
