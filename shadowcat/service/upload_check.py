"""The upload check: a dry run of a client's design, in a process that may safely fail.

It reads the pack from standard input. It writes back either the pack, ready to serve, or a
message with the exit status ``REFUSED``.
"""

import os
import sys
import time
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from shadowcat.design.design import Design
from shadowcat.design.packs import contents, unpacked
from shadowcat.errors import InputError, ShadowcatError
from shadowcat.parts import CRITERIA, EXPOSURE_METHODS, METHODS, STOP_RULES
from shadowcat.service.dry_run import engine_from, ready_to_serve, slowest_step
from shadowcat_solvers import SOLVERS, SolverError

MOST_UNPACKED, MOST_ITEMS, MOST_RULES, MOST_LENGTH = 60_000_000, 100_000, 25_000, 500
MOST_NODES, SOLVE_SECONDS = 20_000, 0.5
_MOST_STEP_SECONDS, _MOST_START_SECONDS, _MOST_MEMORY = 2.0, 20.0, 4 * 2**30
REFUSED = 2


def checked(data: bytes, plugins: Collection[str]) -> bytes:
    """Return the pack with its solver limited, or raise `InputError` if it is too large or slow."""
    content = contents(data, "sectionConfiguration", MOST_UNPACKED)
    if len(content.items) > MOST_ITEMS or len(content.rules) > MOST_RULES:
        raise InputError(
            f"an upload can have at most {MOST_ITEMS:,} items and {MOST_RULES:,} rules"
        )
    for registry in (CRITERIA, EXPOSURE_METHODS, METHODS, SOLVERS, STOP_RULES):
        registry.restrict(plugins)
    design = Design.of(unpacked(content, Path("sectionConfiguration"), {}))
    solver = design.settings.solver
    seconds = min(solver.seconds or SOLVE_SECONDS, SOLVE_SECONDS)
    design = design.varied(
        {"solver.nodes": min(solver.nodes, MOST_NODES), "solver.seconds": seconds}
    )
    if (design.settings.stop.length or design.blueprint.lengths[-1]) > MOST_LENGTH:
        raise InputError(
            f"an upload's tests can have at most {MOST_LENGTH} items; state a longest length"
        )
    data = ready_to_serve(design)
    began = time.process_time()
    engine = engine_from(data)
    start, step = time.process_time() - began, slowest_step(engine)
    if start > _MOST_START_SECONDS or step > _MOST_STEP_SECONDS:
        raise InputError(
            f"the design took {start:.1f} s to load and {step:.1f} s for an item, over the "
            f"limits of {_MOST_START_SECONDS:g} and {_MOST_STEP_SECONDS:g}; the operator can "
            "publish it"
        )
    return data


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with suppress(ImportError, ValueError, OSError):  # Not every system has these.
        import resource

        os.nice(10)
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        sys.stdout.buffer.write(checked(sys.stdin.buffer.read(), sys.argv[1:]))
    except (ShadowcatError, SolverError, MemoryError) as error:
        message = str(error) or "the design needs too much memory"
        sys.stdout.buffer.write(message.encode(errors="replace"))
        sys.exit(REFUSED)
