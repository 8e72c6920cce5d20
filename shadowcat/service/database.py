"""Opens the service's database, brings it up to date, and gives out transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from alembic import command, config, util
from sqlalchemy import Connection, Row, Table
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from shadowcat.errors import InputError
from shadowcat.formats.databases import cause_of, engine_for
from shadowcat.formats.staging import writing
from shadowcat.service import connections

DEFAULT_URL = "sqlite:///shadowcat.db"
# A host that vanishes in a transaction would keep its locks until TCP gave up on it, hours later.
_MOST_IDLE = "20s"
_LOCK = 0x5CA7  # The key of PostgreSQL's advisory lock on rare, administrative changes.


class Database:
    """The service's SQLite or PostgreSQL database, migrated to the latest format on opening.

    Parameters
    ----------
    url
        Its URL, or ``$NAME`` for an environment variable that holds it.
    create
        Whether to create a SQLite file that does not exist.
    """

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
        self._writer = threading.Lock()
        if self._sqlite:
            path = Path(self.engine.url.database)
            if not (create or path.exists()):
                raise InputError(f"there is no database {path}; name the service's with --database")
            if not path.exists():
                with writing(path):
                    path.touch(0o600)  # It holds item parameters and examinees' answers.
        elif self.engine.dialect.name != "postgresql":
            raise InputError("the service runs on SQLite or PostgreSQL")
        connections.prepare(self.engine)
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
        """Give a connection on which each statement is a transaction of its own."""
        connection: Connection = self.engine.connect()
        return connection

    def rows(self, query: Any, keys: Mapping[str, Any] | None = None) -> Sequence[Row[Any]]:
        """Run one query, outside any transaction."""
        with self.reading() as connection:
            return connection.execute(query, keys).all()

    def first(self, query: Any, keys: Mapping[str, Any] | None = None) -> Any:
        """Run one query, and return its first row or None."""
        return next(iter(self.rows(query, keys)), None)

    @contextmanager
    def writing(self, *, alone: bool = False, single: bool = False) -> Iterator[Connection]:
        """Give a connection in a transaction, which is on disk when the context ends.

        Parameters
        ----------
        alone
            Whether to wait for, and shut out, other transactions that are ``alone``.
        single
            Whether there is only one statement, which then needs no BEGIN and COMMIT.
        """
        with self._queued() if self._sqlite else nullcontext(), self.engine.connect() as connection:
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

    def shrink(self) -> None:
        """Give the space of what was deleted back to the disk. PostgreSQL sees to that itself."""
        if self._sqlite:
            with self.writing(single=True) as connection:
                # As a statement, it would free only one page.
                driver: Any = connection.connection.driver_connection
                with suppress(sqlite3.Error):  # The space is then used again, or freed next time.
                    driver.executescript("PRAGMA incremental_vacuum")

    def overwrite_deleted(self, table: Table) -> bool:
        """Clear the files of a table's deleted rows. False if a reader has kept that from SQLite.

        SQLite leaves copies of a row in free pages, in the gaps of pages that it has split, and in
        its log. Its ``secure_delete`` reaches only some of those, so the file is written anew.
        PostgreSQL frees the rows for reuse, and drops their values from its statistics.
        """
        with self.writing(single=True) as connection:
            if not self._sqlite:
                connection.exec_driver_sql(f"VACUUM (ANALYZE) {table.name}")
                return True
            connection.exec_driver_sql("VACUUM")
            # Answers wait while it waits for a reader, so it tries often and briefly. It also fails
            # at once while a server is copying the log.
            deadline = time.monotonic() + 3 * connections.LOCK_SECONDS
            try:
                connection.exec_driver_sql("PRAGMA busy_timeout = 100")
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    if time.monotonic() > deadline:
                        return False
                    time.sleep(0.2)
            finally:
                connection.invalidate()  # So that nothing else gets its short timeout.
            return True

    @contextmanager
    def _queued(self) -> Iterator[None]:
        """Queue this process's writers, since SQLite's own wait for a lock sleeps in long steps."""
        if not self._writer.acquire(timeout=connections.LOCK_SECONDS):
            raise PoolTimeout("database is locked")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn a database error into an `InputError` that shows no password."""
        try:
            yield
        except SQLAlchemyError as error:
            raise InputError(f"the database failed: {cause_of(error, self.engine)}") from None
