"""The barred items that a heuristic must be let take, if it is to meet its hard quotas."""

import numpy as np

from shadowcat.selection.heuristics.quotas import Quotas, Structure
from shadowcat.selection.heuristics.tally import Tally
from shadowcat_solvers.compiled import Bools, Floats, Ints, kernel


@kernel
def needed(
    quotas: Quotas,
    plan: Structure,
    now: Tally,
    given: Ints,
    pool: Bools,
    spare: Bools,
    weights: Floats,
) -> Bools:
    """For each hard quota that the pool cannot fill, the lightest ``spare`` items that would.

    An item of a passage brings the rest of that passage with it.
    """
    n, members = len(pool), quotas.members
    unseen = spare.copy()
    # By column: whether the pool supplies it, and what it would weigh to let it in.
    supplied, weight = np.zeros(len(plan.allowed)), np.full(len(plan.allowed), np.inf)
    entered = np.zeros(len(plan.allowed) + 1, np.bool_)
    for item in given:
        unseen[item] = False
        entered[n + plan.passage[item] if plan.passage[item] >= 0 else -1] = True
    for i in range(n):
        if unseen[i]:
            supplied[i], weight[i] = pool[i], weights[i]
            s = n + plan.passage[i]
            if s >= n and not entered[s]:
                supplied[s] += pool[i]
                weight[s] = min(weight[s], weights[i])
    for s in range(len(supplied) - n):
        supplied[n + s] = supplied[n + s] >= plan.fewest_items[s]
    for i in range(n):  # An item is no supply if its passage cannot be entered.
        if plan.passage[i] >= 0 and not entered[n + plan.passage[i]]:
            supplied[i] *= supplied[n + plan.passage[i]]

    found = np.zeros(n, np.bool_)
    for row in range(len(now.have)):
        owed = now.lower[row] - now.have[row]
        while quotas.hard[row] and quotas.counts[row] and owed > 0:
            supply, lightest = 0.0, -1
            for entry in range(members.start[row], members.start[row + 1]):
                column = int(np.int64(members.other[entry]))
                supply += supplied[column]
                least = np.inf if lightest < 0 else weight[lightest]
                if not supplied[column] and weight[column] < least:
                    lightest = column
            if supply >= owed or lightest < 0:
                break
            supplied[lightest] = 1
            passage = plan.passage[lightest] if lightest < n else lightest - n
            whole = passage >= 0 and not entered[n + passage]
            for i in range(n):
                if i == lightest or (whole and plan.passage[i] == passage and unseen[i]):
                    found[i], supplied[i] = True, 1
            if whole:
                supplied[n + passage] = 1
    return found
