"""What the order of delivery allows: passages come in one piece, and ranks never fall."""

import numpy as np

from shadowcat_solvers.compiled import Floats, Ints, kernel


@kernel
def close_passed(passage: Ints, rank: Ints, given: Ints, upper: Floats) -> None:
    """Set ``upper`` to 0 for lower ranks and for the items of passages that were left.

    ``upper`` has an entry for each item, then for each passage.
    """
    if len(given) == 0:
        return
    n = len(passage)
    current = passage[given[-1]]
    floor = rank[given[-1]]
    left = False
    for item in given:
        if passage[item] >= 0 and passage[item] != current:
            upper[n + passage[item]], left = 0.0, True
    if floor > 0:
        for i in range(n):
            upper[i] = upper[i] if rank[i] >= floor else 0.0
    if left:
        for i in range(n):
            if passage[i] >= 0 and upper[n + passage[i]] == 0:
                upper[i] = 0.0


@kernel
def history_bounds(
    passage: Ints, rank: Ints, given: Ints, known: int, template: Floats, climbs: bool
) -> tuple[Floats, Floats]:
    """Column bounds that force in the given items and shut out what can no longer follow.

    An open passage either ``climbs`` to higher ranks, or lets other items of its present rank
    follow it. No bound can offer both.
    """
    n = len(passage)
    lower = np.zeros(len(template))
    upper = template.copy()
    close_passed(passage, rank, given[known:], upper)
    if len(given) > known and passage[given[-1]] >= 0:
        current, floor = passage[given[-1]], rank[given[-1]]
        for i in range(n):
            inside = passage[i] == current
            if (not inside and rank[i] == floor) if climbs else (inside and rank[i] > floor):
                upper[i] = 0.0
    for item in given:
        lower[item] = upper[item] = 1.0
        if passage[item] >= 0:
            lower[n + passage[item]] = upper[n + passage[item]] = 1.0
    return lower, upper


@kernel
def deliverable(passage: Ints, rank: Ints, given: Ints, known: int, planned: Ints) -> Ints:
    """The plan's items that can come next."""
    current = passage[given[-1]] if len(given) > known else -1
    seen = np.zeros(len(passage), np.bool_)
    for i in given:
        seen[i] = True
    found = np.empty(len(planned), np.int64)
    count = 0
    best = (2, 0, 0)
    for i in planned:
        if seen[i]:
            continue
        # A passage that reaches higher ranks must wait for everything else at its lowest.
        climbs = 0
        if passage[i] >= 0:
            for j in planned:
                climbs |= passage[j] == passage[i] and rank[j] > rank[i]
        key = (0 if current >= 0 and passage[i] == current else 1, rank[i], climbs)
        if key < best:
            best, count = key, 0
        if key == best:
            found[count] = i
            count += 1
    return found[:count]
