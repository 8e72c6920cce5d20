"""The scheduler, which decides which request runs next and when answers are committed.

One thread at a time, the *runner*, takes jobs, since Python threads that run side by side slow
each other down. If a hard solve or a slow disk holds it up, another thread becomes the runner.
Answers that are ready together share a commit (group commit), so a backlog makes each cheaper.
"The service" in docs/benchmarks.md compares this with a plain thread pool.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from shadowcat.service.errors import Refusal, WriteConflict

MOST_WAITING = 2000  # Requests of one client, in one process.
MOST_RUNNING = 6  # Requests of one client.
MOST_FOR_A_SECTION = 3  # Of those that are running.
_HANDOVER_SECONDS = 0.01  # For which the runner may be busy before another thread takes over.
_BATCH_SECONDS = 0.01  # For which a write waits for others to share its commit, under load.


class Uncommitted(NamedTuple):
    """A job's result, which is given out only once its write has been committed."""

    result: Any
    write: Any
    group: Hashable = None  # Only writes of one group share a commit, or wait for each other.


class _Job(NamedTuple):
    """The work of one request, and the future for its result."""

    client: str
    section: str | None
    work: Callable[[], Any]
    future: Future[Any]


class _Batch(NamedTuple):
    """The writes that will share a commit, and the time by which it must begin."""

    due: float
    ready: list[tuple[_Job, Uncommitted]]


class Scheduler:
    """Runs requests in threads, in round-robin order of clients and of each client's sections.

    Parameters
    ----------
    commit
        Commits a batch of writes, and returns for each whether it was saved.
    """

    def __init__(self, commit: Callable[[Sequence[Any]], Sequence[bool]]) -> None:
        self._commit = commit
        self._threads = ThreadPoolExecutor(1000, "scheduler")  # Made only as they are needed.
        self._lock = threading.Lock()
        self._waiting: dict[str, dict[str | None, deque[_Job]]] = {}  # In round-robin order.
        self._running: list[_Job] = []
        self._unanswered = Counter[str]()
        self._batches: dict[Hashable, _Batch] = {}  # By group, the oldest first.
        self._committing = set[Hashable]()
        self._runner: object = None  # A token of the thread that takes the next task.
        self._runner_until = 0.0
        self._watching = False

    def add(self, client: str, section: str | None, work: Callable[[], Any]) -> Future[Any]:
        """Queue a job, or refuse with 429 if its client has too many waiting.

        A client's jobs with no section run one at a time, since they may check an upload. The
        future raises `WriteConflict` if the job's write was not saved.
        """
        job = _Job(client, section, work, Future())
        job.future.set_running_or_notify_cancel()
        with self._lock:
            if self._unanswered[client] >= MOST_WAITING:
                raise Refusal(429, "too many of this client's requests are waiting")
            self._unanswered[client] += 1
            self._waiting.setdefault(client, {}).setdefault(section, deque()).append(job)
            self._start_runner()
            if not self._watching and self._unanswered.total() > 1:  # A lone job delays no other.
                self._threads.submit(self._watch)
                self._watching = True
        return job.future

    def _start_runner(self) -> None:
        if (now := time.monotonic()) >= self._runner_until:
            self._runner, self._runner_until = object(), now + _HANDOVER_SECONDS
            self._threads.submit(self._work, self._runner)

    def _watch(self) -> None:
        """While jobs wait, replace a runner that is held up."""
        while True:
            time.sleep(_HANDOVER_SECONDS)
            with self._lock:
                if self._waiting or self._batches.keys() - self._committing:
                    self._start_runner()
                if self._unanswered.total() <= 1:
                    self._watching = False
                    return

    def _work(self, me: object) -> None:
        while task := self._next_task(me):
            task()

    def _next_task(self, me: object) -> Callable[[], None] | None:
        """Choose a commit that is due, or else a job, or else any commit.

        Returns None if there is nothing to do, or if another thread has become the runner.
        """
        with self._lock:
            now = time.monotonic()
            if self._runner is not me and now < self._runner_until:
                return None
            self._runner, self._runner_until = me, now + _HANDOVER_SECONDS
            free = [group for group in self._batches if group not in self._committing]
            if not (free and now >= self._batches[free[0]].due) and (job := self._next_job()):
                return partial(self._run, job)
            if free:
                self._committing.add(free[0])
                return partial(self._commit_batch, free[0], self._batches.pop(free[0]).ready)
            self._runner_until = 0  # So that the next job starts a new runner at once.
            return None

    def _next_job(self) -> _Job | None:
        """Take the first job within the limits, and move its client and section to the back."""
        for client, queues in self._waiting.items():
            busy = [job.section for job in self._running if job.client == client]
            for section, queue in queues.items() if len(busy) < MOST_RUNNING else ():
                if busy.count(section) < (1 if section is None else MOST_FOR_A_SECTION):
                    self._running.append(job := queue.popleft())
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
            self._running.remove(job)
            if isinstance(outcome, Uncommitted):
                new = _Batch(time.monotonic() + _BATCH_SECONDS, [])
                self._batches.setdefault(outcome.group, new).ready.append((job, outcome))
            else:
                self._answer(job, outcome)

    def _commit_batch(self, group: Hashable, ready: list[tuple[_Job, Uncommitted]]) -> None:
        try:
            saved = zip(ready, self._commit([own.write for _, own in ready]), strict=True)
            outcomes = [own.result if ok else WriteConflict() for (_, own), ok in saved]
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
