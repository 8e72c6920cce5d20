"""Opens the service's database, brings it up to date, and gives out transactions."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from alembic import command, config, util
from sqlalchemy import Connection, event
from sqlalchemy.exc import SQLAlchemyError

from shadowcat.errors import InputError
from shadowcat.formats.databases import cause_of, engine_for
from shadowcat.formats.staging import writing

DEFAULT_URL = "sqlite:///shadowcat.db"
# A host that vanishes in a transaction would keep its locks until TCP gave up on it, hours later.
_MOST_IDLE = "20s"
_LOCK = 0x5CA7  # The key of PostgreSQL's advisory lock on rare, administrative changes.


class Database:
    def __init__(self, url: str = DEFAULT_URL, *, create: bool = True) -> None:
        self.engine = engine_for(
            url,
            Path(),
            pool_size=8,
            max_overflow=16,
            isolation_level="AUTOCOMMIT",
            pool_reset_on_return=None,
        )
        self._sqlite = self.engine.dialect.name == "sqlite"
        # SQLite's own wait for a lock sleeps in long steps, so threads queue here first.
        self._writer: AbstractContextManager[Any] = (
            threading.Lock() if self._sqlite else nullcontext()
        )
        if self._sqlite:
            if not (path := Path(self.engine.url.database)).exists():
                if not create:
                    raise InputError(
                        f"there is no database {path}; name the service's with --database"
                    )
                with writing(path):
                    path.touch(0o600)  # It holds item parameters and examinees' answers.
            event.listen(self.engine, "connect", _prepare_sqlite)
        elif self.engine.dialect.name != "postgresql":
            raise InputError("the service runs on SQLite or PostgreSQL")
        with self.explaining(), self.writing(alone=True) as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "shadowcat.service:migrations")
            try:
                command.upgrade(settings, "head")
            except util.CommandError:
                raise InputError(
                    "the database was written by a later version of shadowcat"
                ) from None

    def reading(self) -> Connection:
        """Each statement stands alone."""
        connection: Connection = self.engine.connect()
        return connection

    @contextmanager
    def writing(self, *, alone: bool = False, single: bool = False) -> Iterator[Connection]:
        """On leaving, it is on disk. With ``alone``, no other such transaction runs meanwhile.

        A ``single`` statement is a transaction by itself.
        """
        with self._writer, self.engine.connect() as connection:
            if single:
                yield connection
                return
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self._sqlite
                else f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{_MOST_IDLE}'"
            )
            try:
                if alone and not self._sqlite:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()  # Closing it rolls back, whatever state it is in.
                raise

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            raise InputError(f"the database failed: {cause_of(error, self.engine)}") from None


def _prepare_sqlite(connection: Any, _: object) -> None:
    for pragma in (
        "busy_timeout = 20000",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
