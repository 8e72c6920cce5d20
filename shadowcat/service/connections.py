"""How each connection to SQLite or PostgreSQL is set up."""

import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import Engine, event
from sqlalchemy.exc import DisconnectionError

LOCK_SECONDS = 20  # The longest wait for SQLite's write lock.
# The longest wait for a word from PostgreSQL. It outlasts the locks of a host that has failed.
SILENCE_SECONDS = 30
_CONNECT_SECONDS = 10


def prepare(engine: Engine) -> None:
    """Make the engine's commits durable, and put a limit on each of its waits."""
    if engine.dialect.name == "sqlite":
        event.listen(engine, "connect", _set_pragmas)
    elif engine.dialect.driver == "psycopg":
        event.listen(engine, "do_connect", _connect)
        event.listen(engine, "checkout", _require_open)


def _set_pragmas(connection: Any, _: object) -> None:
    connection.execute(f"PRAGMA busy_timeout = {1000 * LOCK_SECONDS:.0f}")
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        # It lets the file shrink, and can be chosen only while the file is empty.
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    for pragma in (
        "journal_mode = WAL",
        "synchronous = FULL",
        "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
        "foreign_keys = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")


class _TimedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server.

    A frozen server enforces no timeout of its own, and its host still answers keepalives.
    """

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._timed(gen), *arguments, **options)

    def _timed(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes a statement when its socket is ready, or else every 0.1 s with 0."""
        heard = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    heard = time.monotonic()
                elif time.monotonic() - heard > SILENCE_SECONDS:
                    self.close()
                    raise psycopg.OperationalError(f"no reply in {SILENCE_SECONDS:g} s")
                awaited = steps.send(ready)
        except StopIteration as done:
            return done.value


def _connect(_dialect: object, _record: object, arguments: Any, options: Any) -> Any:
    return _TimedConnection.connect(*arguments, **{"connect_timeout": _CONNECT_SECONDS} | options)


def _require_open(connection: Any, *_: object) -> None:
    """Have the pool replace a connection that the server has closed, without a round trip."""
    try:
        connection.pgconn.consume_input()  # This may read only the server's last message.
        connection.pgconn.consume_input()
    except psycopg.OperationalError as error:
        raise DisconnectionError from error
