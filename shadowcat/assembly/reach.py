"""Which items and lengths a feasible blueprint can use."""

import numpy as np

from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat_solvers import Stop

_MOST_LENGTHS = 300


def unusable_items(search: FeasibilitySearch) -> tuple[list[int], list[int]]:
    """The items that no valid test holds, and those for which the search timed out."""
    never: list[int] = []
    undecided: list[int] = []
    allowed = search.compiled.usable(search.blueprint.bank)
    unseen, lengths = allowed.copy(), search.blueprint.lengths
    shortest = len(
        search.first_valid(lengths)
    )  # Under an order, long tests are far harder to find.
    for item in np.flatnonzero(allowed).tolist():
        if unseen[item]:
            # Each test found clears as many other items as it can.
            gains = unseen + search.tie_breaks / 100
            answer = search.find(shortest, gains, holding=item)
            if not answer.point and len(lengths) > 1:
                answer = search.find(None, gains, holding=item)
            if answer.point:
                unseen[search.items(answer)] = False
            else:
                unseen[item] = False
                (never if answer.stop is Stop.INFEASIBLE else undecided).append(item)
    return sorted([*np.flatnonzero(~allowed).tolist(), *never]), undecided


def feasible_lengths(search: FeasibilitySearch) -> tuple[list[int], list[int]]:
    """Of those that the length rule allows: the ones with a valid test, and the ones undecided."""
    lengths = search.blueprint.lengths
    stops = {length: search.find(length).stop for length in lengths[:_MOST_LENGTHS]}
    undecided = [length for length in lengths if stops.get(length, Stop.LIMIT) is Stop.LIMIT]
    return [length for length, stop in stops.items() if stop is Stop.OPTIMAL], undecided
