"""How low exposure can go: the least factor on the limits that some mix of valid tests meets.

The linear relaxation proves a floor. Mixing real tests gives a factor that can be reached, and the
mix's dual values ask for the next test, which may in turn raise the floor.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.assembly.mend import Change
from shadowcat.errors import InfeasibleError, listing
from shadowcat.exposure.limits import limits_of
from shadowcat_solvers import Limits, Round, SolverError
from shadowcat_solvers.compiled import Floats, Ints
from shadowcat_solvers.fractional import solve_fractional

MOST_TESTS = 60
_MOST_COLUMNS_PRICED = 200  # On a larger bank an exact search for each next test takes too long.
_MOST_RAISES = 10
_CLOSE = 1e-6


class Floor(NamedTuple):
    """Bounds on the least factor by which the limits must be multiplied to be reachable."""

    proven: float  # No mix does better.
    reached: float  # A mix that was found.
    duals: Floats  # Each column's share in the proof.
    tests: int  # How many were tried.


def require_reachable(search: FeasibilitySearch, length: int | None) -> None:
    """Refuse limits that no mix of valid tests, of this length or of any, can meet."""
    blueprint, stated = search.blueprint, search.blueprint.exposure_limits
    raised = list(stated)
    scarce = np.zeros(len(blueprint.bank) + blueprint.bank.passage_count)
    # Once the tightest limits are raised, others may prove too low in their turn.
    for _ in range(_MOST_RAISES):
        if np.isinf(limits := limits_of(blueprint.limited(raised))).all():
            break
        floor = exposure_floor(search, limits, length, enough=1.0)
        if floor.proven <= 1 + _CLOSE:
            break
        scarce += floor.duals
        for k, limit in enumerate(raised):
            if (floor.duals * (limits == limit.rate))[blueprint.columns(limit)].max(
                initial=0
            ) > 1e-9:
                raised[k] = replace(limit, rate=min(rounded_up(limit.rate * floor.proven), 1.0))
    changes = [
        Change(
            new.name,
            None,
            new.rate,
            f"{new.rule.place}: {new.rule.describe()}; the lowest that could work is {new.rate:g}",
        )
        for old, new in zip(stated, raised, strict=True)
        if new is not old
    ]
    if changes:
        ids = [*blueprint.bank.ids, *blueprint.bank.passages.ids]
        lines = [
            "The blueprint is infeasible: no mix of valid tests can meet its exposure limits.",
            *(f"  {change.words}" for change in changes),
            "The rules depend too much on: "
            f"{listing([ids[c] for c in np.flatnonzero(scarce > 1e-9)], 10)}.",
            "What an Include rule forces is exempt.",
        ]
        raise InfeasibleError("\n".join(lines), [change.rule for change in changes], changes)


def rounded_up(rate: float) -> float:
    return math.ceil(round(rate * 1e4, 3)) / 1e4


def exposure_floor(
    search: FeasibilitySearch,
    limits: Floats,
    length: int | None,
    enough: float = 0,
    advance: Callable[[int], None] = lambda done: None,
) -> Floor:
    """Bound that factor, for tests of this length or of any.

    The search ends early on finding a mix of tests within the factor ``enough``. ``advance``
    is told of each test that it tries, of at most `MOST_TESTS`.
    """
    use, tests = np.zeros(len(limits)), list[Ints]()
    # Short tests expose least, and keep the search from simply taking more items.
    shortest = length or len(search.first_valid(search.blueprint.lengths))

    def add(test: Ints) -> None:
        tests.append(search.blueprint.bank.columns_of(test))
        use[tests[-1]] += 1
        advance(1)

    def avoiding(costs: Floats) -> Floats:
        n = len(search.tie_breaks)
        gains = -costs / (costs.max() or 1)
        gains[:n] += 1 + search.tie_breaks / 1e3
        return gains

    for _ in range(MOST_TESTS // 3):
        add(search.first_valid([shortest], avoiding((use + 0.5) ** 2 / limits)))
        if (reached := float((use / limits).max()) / len(tests)) <= enough:
            return Floor(0.0, reached, use * 0, len(tests))

    proven, duals = _relaxed(search, limits, length)
    while True:
        reached, costs = _best_mix(tests, limits)
        if reached <= max(enough, proven * (1 + 1e-4)) or len(tests) == MOST_TESTS:
            return Floor(proven, reached, duals, len(tests))
        if len(limits) > _MOST_COLUMNS_PRICED:
            add(search.first_valid([shortest], avoiding(costs / costs.max() + use / use.max())))
            continue
        round_ = search.compiled.round(length)
        round_.objective[:] = 0
        round_.objective[: len(costs)] = -costs
        answer = search.own_solver.solve(round_, Limits(0, min(search.nodes, 1000)))
        if -answer.bound > proven * (1 + _CLOSE):  # Every test costs this much, so every mix does.
            proven, duals = -answer.bound, costs
        if answer.point is None:
            return Floor(proven, reached, duals, len(tests))
        add(search.items(answer))


def _relaxed(search: FeasibilitySearch, limits: Floats, length: int | None) -> tuple[float, Floats]:
    matrix = search.compiled.program.matrix
    uses = sparse.csr_array(sparse.eye_array(len(limits), matrix.shape[1]))
    return _least_factor(uses, limits, matrix, search.compiled.round(length))


def _best_mix(tests: list[Ints], limits: Floats) -> tuple[float, Floats]:
    starts = np.cumsum([0, *map(len, tests)])
    entries = np.ones(starts[-1]), np.concatenate(tests), starts
    uses = sparse.csc_array(entries, shape=(len(limits), len(tests))).tocsr()
    zeros = np.zeros(len(tests))
    shares = Round(zeros, zeros, zeros + 2, np.ones(1), np.full(1, np.inf))
    return _least_factor(uses, limits, sparse.csr_array(np.ones((1, len(tests)))), shares)


def _least_factor(
    uses: sparse.csr_array, limits: Floats, rows: sparse.csr_array, bounds: Round
) -> tuple[float, Floats]:
    """The least f with ``uses @ x <= f * limits`` for x within those rows, and the duals."""
    limited = np.flatnonzero(np.isfinite(limits))
    factor = sparse.csr_array(-limits[limited, None])
    blocks: list[list[sparse.csr_array | None]] = [[uses[limited], factor], [rows, None]]
    matrix = sparse.csr_array(sparse.block_array(blocks))
    round_ = Round(
        np.append(np.zeros(len(bounds.upper)), -1),
        np.append(bounds.lower, 0),
        np.append(bounds.upper, np.inf),
        np.append(np.full(len(limited), -np.inf), bounds.row_lower),
        np.append(np.zeros(len(limited)), bounds.row_upper),
    )
    if (best := solve_fractional(matrix, round_)) is None:
        raise SolverError("the search for the lowest exposure found no test, though one exists")
    duals = np.zeros(len(limits))
    duals[limited] = best.duals[: len(limited)]
    return -best.worth, duals
