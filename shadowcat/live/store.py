"""What an engine's sessions share: exposure counts and withdrawn items."""

import threading
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from shadowcat.exposure.control import Ledger
from shadowcat_solvers.compiled import Ints


class Usage(NamedTuple):
    """The last two are None without exposure control."""

    begun: int = 0
    ledger: Ledger | None = None  # Of the finished sessions.
    claims: Ints | None = None  # To how many running sessions each item and passage is open.


class Store(Protocol):
    """For one design. Each call must be atomic, across every process that uses the store."""

    def update(self, change: Callable[[Usage], Usage], once: str | None = None) -> Usage:
        """Replace the usage by its change and return it; but only once for each ``once``."""

    def withdraw(self, item: str) -> None:
        """Add an id to those that are withdrawn."""

    def withdrawn(self) -> Collection[str]:
        """Those ids."""


class MemoryStore:
    """For one process."""

    def __init__(self) -> None:
        self.usage, self._events = Usage(), set[str]()
        self._withdrawn: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def update(self, change: Callable[[Usage], Usage], once: str | None = None) -> Usage:
        with self._lock:
            if once not in self._events:
                self.usage = change(self.usage)
                self._events.update([] if once is None else [once])
            return self.usage

    def withdraw(self, item: str) -> None:
        with self._lock:
            self._withdrawn |= {item}

    def withdrawn(self) -> Collection[str]:
        return self._withdrawn
