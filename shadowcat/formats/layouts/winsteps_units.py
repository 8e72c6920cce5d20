"""What an IFILE's scores and errors show of its unit, which it does not state."""

import numpy as np

from shadowcat.errors import InputError
from shadowcat_solvers.compiled import Floats

_ROUNDING = 0.005  # Winsteps prints two decimals.
_ADVICE = "write the IFILE with USCALE=1, or give the difficulties in logits in the abc layout"


def least_errors(count: Floats, score: Floats) -> Floats:
    """The error in logits of a dichotomous item if all were equally able; NaN if it is extreme."""
    mixed = (score > 0) & (score < count)
    return np.sqrt(count / np.where(mixed, score * (count - score), np.nan))


def require_logits(measure: Floats, count: Floats, score: Floats, error: Floats) -> None:
    """Refuse estimated measures that a ``USCALE`` has reversed or stretched."""
    ratios = (error + _ROUNDING) / least_errors(count, score)
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) and np.quantile(ratios, 0.1) > 1.95:  # It nears 2 in a very short test.
        raise InputError(f"the errors are too large for logits; {_ADVICE}")
    if len(measure) >= 4 and np.ptp(count) == 0:
        least, most = _units(measure, score, error)
        if least.max() <= most.min() and (least.min() > 1.1 or most.max() < 0.9):
            unit = (least.max() + most.min()) / 2
            raise InputError(f"its measures have about {unit:.2g} units to the logit; {_ADVICE}")


def require_direction(measure: Floats, count: Floats, score: Floats) -> None:
    """Refuse measures that rise with the share of right answers."""
    # Where groups took different items, two items alone show nothing.
    if len(measure) < 2 or (len(measure) == 2 and np.ptp(count)):
        return
    right = score / count
    if np.ptp(measure) and np.ptp(right) and np.corrcoef(measure, right)[0, 1] > 0.5:
        raise InputError(
            f"the measures rise with SCORE / COUNT, as under a negative USCALE; {_ADVICE}"
        )


def _units(measure: Floats, score: Floats, error: Floats) -> tuple[Floats, Floats]:
    """Bounds on the units to a logit, from each third of the items in order of difficulty.

    Where the same people took every item, the score falls by 1 / error^2 for each logit. In other
    units, it falls by unit / error^2 for each of them.
    """
    order = np.argsort(measure)
    measure, score, error = measure[order], score[order], error[order]
    ends = np.linspace(0, len(order) - 1, 4).round().astype(int)
    bounds = []
    for sign in (-1, 1):
        information = 1 / np.maximum(error + sign * _ROUNDING, 1e-6) ** 2
        means = (information[1:] + information[:-1]) / 2
        areas = np.add.reduceat(np.diff(measure) * means, ends[:-1])
        areas -= sign * 2 * _ROUNDING * information[ends[1:]]
        bounds.append(-np.diff(score[ends]) / np.maximum(areas, 1e-9))
    return bounds[0] * 0.97, bounds[1] * 1.03  # The trapezoid rule is not exact.
