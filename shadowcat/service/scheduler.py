"""Which request is worked on next, and when answers are committed.

One thread leads, since Python threads that run side by side slow each other down. Answers that
it reaches in one go share a commit, so the longer the queue, the less each costs. When the lead
is held up, by a hard solve or a slow disk, another thread takes over.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from shadowcat.service.errors import Refusal

MOST_WAITING = 2000  # Requests of one client, in one process.
MOST_AT_WORK = 6
MOST_FOR_A_SECTION = 3
_HANDOVER_SECONDS = 0.01  # Seconds for which the lead may be held up before another takes over.
_BATCH_SECONDS = 0.01  # Seconds for which a write waits for company, if there is more work.


class WriteConflict(Exception):
    """The work's write did not stand."""


class Uncommitted(NamedTuple):
    """A result that stands only if its write does."""

    result: Any
    write: Any
    group: Hashable = None  # Only writes of one group share a commit, or wait for each other.


class _Job(NamedTuple):
    client: str
    section: str | None
    work: Callable[[], Any]
    future: Future[Any]


class _Batch(NamedTuple):
    due: float
    ready: list[tuple[_Job, Uncommitted]]


class Scheduler:
    """``commit`` takes writes, and tells which of them stand."""

    def __init__(self, commit: Callable[[Sequence[Any]], Sequence[bool]]) -> None:
        self._commit = commit
        self._threads = ThreadPoolExecutor(1000, "scheduler")  # Made only as they are needed.
        self._lock = threading.Lock()
        self._waiting: dict[str, dict[str | None, deque[_Job]]] = {}  # Whose turn is next, first.
        self._at_work: list[_Job] = []
        self._unanswered = Counter[str]()
        self._batches: dict[Hashable, _Batch] = {}  # By group, the oldest first.
        self._committing = set[Hashable]()
        self._lead: object = None
        self._lead_until = 0.0
        self._watching = False

    def add(self, client: str, section: str | None, work: Callable[[], Any]) -> Future[Any]:
        """Work on no section is done one at a time, since it may try an upload."""
        job = _Job(client, section, work, Future())
        job.future.set_running_or_notify_cancel()
        with self._lock:
            if self._unanswered[client] >= MOST_WAITING:
                raise Refusal(429, "too many of this client's requests are waiting")
            self._unanswered[client] += 1
            self._waiting.setdefault(client, {}).setdefault(section, deque()).append(job)
            self._rouse()
            if not self._watching and self._unanswered.total() > 1:  # One alone holds up nobody.
                self._threads.submit(self._watch)
                self._watching = True
        return job.future

    def _rouse(self) -> None:
        if (now := time.monotonic()) >= self._lead_until:
            self._lead, self._lead_until = object(), now + _HANDOVER_SECONDS
            self._threads.submit(self._work, self._lead)

    def _watch(self) -> None:
        while True:
            time.sleep(_HANDOVER_SECONDS)
            with self._lock:
                if self._waiting or self._batches.keys() - self._committing:
                    self._rouse()
                if self._unanswered.total() <= 1:
                    self._watching = False
                    return

    def _work(self, me: object) -> None:
        while task := self._next_task(me):
            task()

    def _next_task(self, me: object) -> Callable[[], None] | None:
        """None if another leads. Otherwise a commit that is due, or a job, or any commit."""
        with self._lock:
            now = time.monotonic()
            if self._lead is not me and now < self._lead_until:
                return None
            self._lead, self._lead_until = me, now + _HANDOVER_SECONDS
            free = [group for group in self._batches if group not in self._committing]
            if not (free and now >= self._batches[free[0]].due) and (job := self._take()):
                return partial(self._run, job)
            if free:
                self._committing.add(free[0])
                return partial(self._settle, free[0], self._batches.pop(free[0]).ready)
            self._lead_until = 0  # Whoever brings more work starts a new lead at once.
            return None

    def _take(self) -> _Job | None:
        """Clients take turns, and so do each client's sections."""
        for client, queues in self._waiting.items():
            busy = [job.section for job in self._at_work if job.client == client]
            for section, queue in queues.items() if len(busy) < MOST_AT_WORK else ():
                if busy.count(section) < (1 if section is None else MOST_FOR_A_SECTION):
                    self._at_work.append(job := queue.popleft())
                    del queues[section], self._waiting[client]
                    if queue:
                        queues[section] = queue
                    if queues:
                        self._waiting[client] = queues
                    return job
        return None

    def _run(self, job: _Job) -> None:
        try:
            outcome = job.work()
        except BaseException as error:
            outcome = error
        with self._lock:
            self._at_work.remove(job)
            if isinstance(outcome, Uncommitted):
                new = _Batch(time.monotonic() + _BATCH_SECONDS, [])
                self._batches.setdefault(outcome.group, new).ready.append((job, outcome))
            else:
                self._answer(job, outcome)

    def _settle(self, group: Hashable, ready: list[tuple[_Job, Uncommitted]]) -> None:
        try:
            standing = zip(ready, self._commit([own.write for _, own in ready]), strict=True)
            outcomes = [own.result if stands else WriteConflict() for (_, own), stands in standing]
        except BaseException as error:
            outcomes = [error] * len(ready)
        with self._lock:
            self._committing.remove(group)
            for (job, _), outcome in zip(ready, outcomes, strict=True):
                self._answer(job, outcome)

    def _answer(self, job: _Job, outcome: Any) -> None:
        self._unanswered[job.client] -= 1
        if isinstance(outcome, BaseException):
            job.future.set_exception(outcome)
        else:
            job.future.set_result(outcome)
