"""Which variable to branch on."""

import numpy as np

from shadowcat_solvers.compiled import routine

from .core import Core
from .model import NEVER
from .relaxation import FREE, TIGHT, WHOLE, Relaxation


@routine
def choose_branch(lp: Relaxation, core: Core) -> int:
    """A fractional variable of the highest priority, or -1 if there is none.

    Among columns it takes the one that the basis can least easily make whole, which is the steepest
    edge: its branches lower the bound most.
    """
    k, best, best_priority, best_score = lp.counts[TIGHT], -1, 0, 0.0
    for b in range(k + len(core.counting)):
        j = lp.basic[b] if b < k else core.counting[b - k]
        fraction = lp.value[j] - np.floor(lp.value[j])
        if core.priority[j] != NEVER and WHOLE < fraction < 1 - WHOLE:
            length = 1e-9
            for t in range(k if b < k else 0):
                length += lp.inverse[b, t] * lp.inverse[b, t]
            score = fraction * (1 - fraction) / np.sqrt(length)
            if best < 0 or (core.priority[j], score) > (best_priority, best_score):
                best, best_priority, best_score = int(j), core.priority[j], score
    return best


@routine
def free_leader(lp: Relaxation, core: Core) -> int:
    """The free column with a priority that is nearest to 1, or -1 if there is none."""
    best = -1
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        if core.priority[j] > 0 and (best < 0 or lp.value[j] > lp.value[best]):
            best = int(j)
    return best
