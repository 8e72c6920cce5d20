"""Picks the item, once every column has its barrier, misses and merit."""

import numpy as np

from shadowcat.selection.heuristics.quotas import Structure
from shadowcat_solvers.compiled import Bools, Floats, Ints, kernel

_MISS = 1e7  # Outweighs any merit.


@kernel
def choose(
    plan: Structure, given: Ints, eligible: Bools, misses: Floats, merit: Floats, worth: Floats
) -> int:
    """The eligible item with the fewest certain misses, then the best score.

    To enter a passage commits the test to several of its items, so it is judged by the mean of
    that many of its best, and by its own quotas.
    """
    n = len(eligible)
    passages = len(merit) - n
    current = plan.passage[given[-1]] if len(given) else -1
    depth = 1
    for s in range(passages):
        depth = max(depth, int(min(plan.fewest_items[s], plan.length)))
    # The best items of each passage in descending order; last, the best lone item.
    tops = np.full((passages + 1, depth), -np.inf)
    leaders = np.full(passages + 1, -1)
    for i in range(n):
        if eligible[i]:
            s, score = plan.passage[i], worth[i] + merit[i] - _MISS * misses[i]
            if score > tops[s, 0]:
                leaders[s] = i
            for place in range(depth):
                if score > tops[s, place]:
                    score, tops[s, place] = tops[s, place], score

    usual_merit = -np.inf
    for s in range(passages):
        if leaders[s] >= 0 and s != current:
            usual_merit = max(usual_merit, merit[n + s])
    best, highest = -1, -np.inf
    for s in range(passages + 1):
        score = tops[s, 0]
        if s < passages and s != current and leaders[s] >= 0:
            count = 1
            while count < min(plan.fewest_items[s], depth) and tops[s, count] > -np.inf:
                score, count = score + tops[s, count], count + 1
            score = score / count + merit[n + s] - usual_merit - _MISS * misses[n + s]
        if score > highest:
            best, highest = leaders[s], score
    return best
