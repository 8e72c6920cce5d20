"""Dry runs of a design: made-up tests that compile its kernels and time its steps."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from shadowcat.design.design import Design
from shadowcat.design.kinds import strictest_kinds
from shadowcat.design.packing import pack
from shadowcat.design.packs import unpacked
from shadowcat.design.preparation import PreparedDesign
from shadowcat.errors import InfeasibleError, LimitError
from shadowcat.live.engine import Engine
from shadowcat.live.session import Session
from shadowcat.sequence.sequence import Sequence


def engine_from(data: bytes) -> Engine:
    """Make an engine from a packed design as a server does, but with counts of its own."""
    return Engine(Design.of(unpacked(data, Path("sectionConfiguration"), {})), seed=0)


def ready_to_serve(design: Design) -> bytes:
    """Calibrate any Sympson-Hetter parameters, compile the kernels, and return the pack."""
    design.chances = PreparedDesign(design).calibrated()
    _compile_kernels(engine_from(data := pack(design)))
    return data


def slowest_step(engine: Engine) -> float:
    """Take one test as the service gives it, and return the CPU seconds of its slowest request."""
    longest, began = 0.0, time.process_time()
    for _ in _steps(engine, _start(engine)):
        longest, began = max(longest, (now := time.process_time()) - began), now
    return longest


def _compile_kernels(engine: Engine) -> None:
    """Run every kernel that requests can reach, which leaves it in numba's cache on disk."""
    ids, prior = engine.design.bank.ids, engine.design.prior
    Sequence(engine.design.blueprint.order).open_items()  # Only some skips come to this.
    # A solve that runs out of nodes has run its kernels all the same.
    with suppress(LimitError):
        slowest_step(engine)
    with suppress(LimitError):
        session = _start(
            engine, pool=ids, avoid=ids[:1], prior_mean=prior.mean, estimate=prior.mean
        )
        session.planned()
        if (item := session.next_item()) is not None:
            session.skip(item)
        for _ in _steps(engine, session):
            pass
    with suppress(LimitError):
        _start(engine).finish()
    with suppress(InfeasibleError, LimitError):
        _start(engine, pool=ids[:1])


def _start(engine: Engine, **own: Any) -> Session:
    """Start a test under as many of the rules as any examinee has."""
    return engine.start(attributes=strictest_kinds(engine.design)[-1].example, **own)


def _steps(engine: Engine, session: Session) -> Iterator[None]:
    score = 1
    while (item := session.next_item()) is not None:
        yield
        session = engine.resume(session.to_json())
        session.answer(item, score)
        score = 1 - score
    session.finish()
    yield
