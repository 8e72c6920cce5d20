"""Whether each examinee's times fit the lognormal model (van der Linden, 2006).

The model is fitted to the times themselves, so it needs no [timing] and survives a wrong one.
"""

import numpy as np
from scipy.special import chdtrc, ndtri

from shadowcat.evidence.item_drift import FEWEST_ANSWERS
from shadowcat.evidence.person_fit import FEWEST_ITEMS
from shadowcat.simulation.recorded import Recorded
from shadowcat_solvers.compiled import Floats

_STEPS = 5
_POOLED_ANSWERS = 50  # An item's variance is pulled towards that of all, as by so many answers.
_LEAST_SD = 1e-6


def speed_fit(answers: Recorded) -> tuple[Floats, Floats]:
    """Two standard normal statistics for each examinee, which are NaN if they have few times.

    The first is their speed among all the examinees, positive if they are quick. The second is the
    spread of their times about their own speed, positive if it is wide.
    """
    timed = answers.where(answers.columns["seconds"] > 0)
    timed = timed.where(np.bincount(timed.items)[timed.items] >= FEWEST_ANSWERS)
    timed = timed.where(np.repeat(timed.lengths >= FEWEST_ITEMS, timed.lengths))
    blank = np.full(len(answers), np.nan)
    if np.count_nonzero(timed.lengths) < FEWEST_ANSWERS:
        return blank, blank
    items, people, logs = timed.items, timed.people, np.log(timed.columns["seconds"])
    counts, lengths = np.bincount(items).clip(2), np.where(timed.lengths, timed.lengths, np.nan)
    slowness, weights = np.zeros(len(timed)), np.ones(len(logs))
    for _ in range(_STEPS):
        own = logs - (np.bincount(items, logs - slowness[people]) / counts)[items]
        precision = np.bincount(people, weights, len(timed)).clip(_LEAST_SD)
        slowness = np.bincount(people, weights * own, len(timed)) / precision
        # Each item's mean has taken up a share of its residuals, and so has each person's.
        squares = (own - slowness[people]) ** 2 * (counts / (counts - 1))[items]
        sums = np.bincount(items, squares)
        freedom = np.bincount(items, 1 - weights / precision[people])
        if (pooled := sums.sum() / freedom.sum()) < _LEAST_SD**2:
            return blank, blank
        weights = ((freedom + _POOLED_ANSWERS) / (sums + _POOLED_ANSWERS * pooled))[items]
    tail = chdtrc(lengths - 1, np.bincount(people, weights * squares, len(timed)))
    # The quick must not widen the spread that they are judged by.
    errors, is_timed = 1 / precision, timed.lengths > 0
    quickness = np.median(slowness[is_timed]) - slowness
    spread = np.median(np.abs(quickness[is_timed])) / ndtri(0.75)
    between = max(spread**2 - np.median(errors[is_timed]), 0)
    speed = np.where(is_timed, quickness / np.sqrt(between + errors), np.nan)
    return speed, -ndtri(tail.clip(1e-300, 1 - 1e-16))
