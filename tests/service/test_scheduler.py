"""Work is held up by events, so that no test depends on speed."""

import random
import threading
import time
from collections import Counter
from functools import partial
from itertools import compress

import pytest

from shadowcat.service import scheduler as module
from shadowcat.service.errors import Refusal, WriteConflict
from shadowcat.service.scheduler import Scheduler, Uncommitted

HUNG = 60


class Hold:
    def __init__(self):
        self.entered, self.release = threading.Semaphore(0), threading.Event()

    def __call__(self):
        self.entered.release()
        assert self.release.wait(HUNG)

    def holds(self, count):
        return all(self.entered.acquire(timeout=HUNG) for _ in range(count))


@pytest.fixture
def hold():
    yield (hold := Hold())
    hold.release.set()


@pytest.fixture
def one_thread(monkeypatch):
    monkeypatch.setattr(module, "_HANDOVER_SECONDS", HUNG)
    monkeypatch.setattr(module, "_BATCH_SECONDS", HUNG)
    monkeypatch.setattr(Scheduler, "_watch", lambda _: None)


def stands(writes):
    return [True] * len(writes)


@pytest.mark.parametrize(
    ("sections", "most", "others"),
    [
        ([None] * 9, 1, [("a", "x"), ("b", None)]),
        (["x"] * 9, 3, [("a", "y"), ("a", None), ("b", "x")]),
        (list("rstuvwxyz"), 6, [("b", "x")]),
    ],
)
def test_slow_work_takes_its_share_of_threads_and_no_more(hold, sections, most, others):
    scheduler = Scheduler(stands)
    slow = [scheduler.add("a", section, hold) for section in sections]
    assert hold.holds(most)
    for other in others * 3:
        assert scheduler.add(*other, lambda: Uncommitted("saved", None)).result(HUNG) == "saved"
    assert not hold.entered.acquire(blocking=False)
    hold.release.set()
    assert [future.result(HUNG) for future in slow] == [None] * 9


def test_clients_and_their_sections_take_turns_and_share_a_commit(hold, one_thread):
    commits = []
    scheduler = Scheduler(lambda writes: commits.append(writes) or stands(writes))
    scheduler.add("c", "x", hold)
    assert hold.holds(1)
    names = ["ax1", "ax2", "ax3", "ay1", "bx1", "bx2"]
    futures = [scheduler.add(name[0], name[1], partial(Uncommitted, name, name)) for name in names]
    hold.release.set()
    assert [future.result(HUNG) for future in futures] == names
    assert commits == [["ax1", "bx1", "ay1", "bx2", "ax2", "ax3"]]


def test_a_thread_that_is_no_longer_the_runner_takes_no_job(hold, one_thread):
    scheduler = Scheduler(stands)
    scheduler.add("a", "x", hold)
    assert hold.holds(1)
    waiting = scheduler.add("a", "x", threading.current_thread)
    scheduler._work(object())
    hold.release.set()
    assert waiting.result(HUNG) is not threading.current_thread()


def test_an_answer_is_committed_while_the_queue_stays_busy(one_thread, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_SECONDS", 0.001)
    committed = threading.Event()
    scheduler = Scheduler(lambda writes: committed.set() or stands(writes))

    def more():
        if not committed.is_set():
            scheduler.add("a", "x", more)

    try:
        assert scheduler.add("a", "x", lambda: more() or Uncommitted(1, None)).result(HUNG) == 1
    finally:
        committed.set()


def test_an_answer_does_not_wait_for_a_slow_one_behind_it(hold):
    scheduler, queued = Scheduler(stands), threading.Event()
    quick = scheduler.add("a", "x", lambda: Uncommitted(queued.wait(HUNG), None))
    slow = scheduler.add("a", "x", hold)
    queued.set()
    assert quick.result(HUNG) is True and not slow.done()


def test_nothing_is_acknowledged_before_its_commit_or_after_a_failed_one(hold):
    def commit(writes):
        if "bad" in writes:
            hold()
            raise OSError("disk full")
        return stands(writes)

    scheduler = Scheduler(commit)
    first = scheduler.add("a", "x", lambda: Uncommitted(1, "bad"))
    assert hold.holds(1)
    second = scheduler.add("a", "x", lambda: Uncommitted(2, "good"))
    assert scheduler.add("a", "x", lambda: "a repeat").result(HUNG) == "a repeat"
    assert scheduler.add("a", "x", lambda: Uncommitted(3, "apart", group=7)).result(HUNG) == 3
    assert not first.done() and not second.done()
    hold.release.set()
    assert (str(first.exception(HUNG)), second.result(HUNG)) == ("disk full", 2)


def test_a_client_with_too_many_waiting_is_refused_until_they_are_answered(hold, monkeypatch):
    monkeypatch.setattr(module, "MOST_WAITING", 5)
    scheduler = Scheduler(stands)
    waiting = [scheduler.add("a", "x", hold) for _ in range(5)]
    with pytest.raises(Refusal, match="too many"):
        scheduler.add("a", "y", int)
    assert scheduler.add("b", "x", int).result(HUNG) == 0
    hold.release.set()
    assert not any(future.result(HUNG) for future in waiting)
    assert isinstance(scheduler.add("a", "x", lambda: 1 / 0).exception(HUNG), ZeroDivisionError)


def test_racing_increments_each_count_once(monkeypatch):
    monkeypatch.setattr(module, "_HANDOVER_SECONDS", 0.0005)
    monkeypatch.setattr(module, "_BATCH_SECONDS", 0.0005)
    rng, stored = random.Random(0), Counter()

    def increment(key, pause):
        read = stored[key]
        time.sleep(pause)
        return Uncommitted((key, read), (key, read))

    def commit(writes):
        standing = []
        for key, read in writes:
            standing.append(stored[key] == read)
            stored[key] += standing[-1]
        time.sleep(0.001 * (len(writes) % 2))
        return standing

    scheduler, keys = Scheduler(commit), [rng.randrange(60) for _ in range(400)]
    left, results = keys, []
    while left:
        futures = [
            scheduler.add(
                *rng.sample("abc", 2), partial(increment, key, rng.choice([0, 0, 0, 0.002]))
            )
            for key in left
        ]
        lost = [isinstance(future.exception(HUNG), WriteConflict) for future in futures]
        results += [future.result() for future in futures if not future.exception()]
        left = list(compress(left, lost))
    expected = [(key, read) for key, count in Counter(keys).items() for read in range(count)]
    assert sorted(results) == sorted(expected)
