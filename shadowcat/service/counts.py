"""Exposure counts in the database."""

import io
from collections.abc import Callable, Collection

import numpy as np
from sqlalchemy import Connection, select

from shadowcat.exposure.control import Ledger
from shadowcat.live.store import Usage
from shadowcat.service.database import Database
from shadowcat.service.schema import usage

Change = Callable[[Usage], Usage]


class RequestStore:
    """The store of one request. A finished test is counted in the transaction that saves it."""

    def __init__(self, database: Database, design: int, withdrawn: Collection[str]) -> None:
        self._database, self._design, self._withdrawn = database, design, withdrawn
        self._waiting: dict[str, Change] = {}

    def update(self, change: Change, once: str | None = None) -> Usage:
        if once is not None:
            self._waiting[once] = change
            return Usage()
        with self._database.writing() as connection:
            return self._apply(connection, change)

    @property
    def counts(self) -> bool:
        """Whether there is anything to flush."""
        return bool(self._waiting)

    def flush(self, connection: Connection) -> None:
        for change in self._waiting.values():
            self._apply(connection, change)

    def withdraw(self, item: str) -> None:
        raise TypeError("only the operator withdraws an item")

    def withdrawn(self) -> Collection[str]:
        return self._withdrawn

    def _apply(self, connection: Connection, change: Change) -> Usage:
        own = usage.c.design == self._design
        row = connection.execute(select(usage).where(own).with_for_update()).one()
        ledger = claims = None
        if row.ledger is not None:
            file = io.BytesIO(row.ledger)
            examinees, counts, memory, claims = (
                np.load(file, allow_pickle=False) for _ in range(4)
            )
            ledger = Ledger(int(examinees), counts, memory)
        changed = change(Usage(row.begun, ledger, claims))
        file = io.BytesIO()
        if changed.ledger is not None and changed.claims is not None:
            for array in (*changed.ledger, changed.claims):
                np.save(file, np.asarray(array), allow_pickle=False)
        connection.execute(
            usage.update().where(own).values(begun=changed.begun, ledger=file.getvalue() or None)
        )
        return changed
