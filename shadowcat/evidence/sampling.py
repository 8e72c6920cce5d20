"""Figures with their standard errors, from the sampling of examinees.

In a simulation these are Monte Carlo errors. A figure ``x`` has its error under ``x_error``.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from shadowcat_solvers.compiled import Floats

Row = dict[str, Any]
BLOCKS = 32
_HALVES = (hadamard(BLOCKS)[1:] > 0).astype(float)


def with_errors(figures: Mapping[str, Any], errors: Mapping[str, Any]) -> Row:
    """Each figure, followed by its error. What is not finite is not defined."""
    pairs = (((name, figures[name]), (f"{name}_error", errors[name])) for name in figures)
    return {key: float(own) if np.isfinite(own) else np.nan for pair in pairs for key, own in pair}


def jackknifed(figures: Callable[..., Mapping[str, Any]], **terms: Any) -> Row:
    """Functions of the terms' means, with errors from leaving out each examinee in turn.

    Each term has examinees along its last axis, and ``figures`` takes the means by name.
    """
    count = next(iter(terms.values())).shape[-1]
    if not count:
        return {}
    sums = {name: term.sum(-1, keepdims=True, dtype=float) for name, term in terms.items()}
    with np.errstate(all="ignore"):
        whole = figures(**{name: total / count for name, total in sums.items()})
        others = figures(**{name: (sums[name] - terms[name]) / (count - 1) for name in terms})
        errors = {name: np.sqrt((count - 1) * own.var()) for name, own in others.items()}
    return with_errors({name: own.item() for name, own in whole.items()}, errors)


def means(**terms: Any) -> Row:
    """The mean of each term, with its error."""
    return jackknifed(dict, **terms)


def quantiles(values: Floats, **shares: float) -> Row:
    """Each with half the span of the order statistics that lie within one binomial error of it."""
    at = np.array(list(shares.values()))
    step = np.sqrt(at * (1 - at) / len(values))
    low, middle, high = np.quantile(values, np.clip([at - step, at, at + step], 0, 1))
    errors = dict(zip(shares, (high - low) / 2, strict=True))
    return with_errors(dict(zip(shares, middle, strict=True)), errors)


def half_sampled(figures: Callable[[Floats], Mapping[str, Floats]], blocks: Floats) -> Row:
    """Figures of the sum of `BLOCKS` rows, with errors from balanced halves of those rows.

    Unlike the jackknife, this holds for figures that move in steps, such as a count in a bin.
    ``figures`` gives a value for each row of sums.
    """
    with np.errstate(all="ignore"):
        found = figures(np.vstack([blocks.sum(0), _HALVES @ blocks]))
        errors = {name: own[1:].std() for name, own in found.items()}
    return with_errors({name: own[0] for name, own in found.items()}, errors)
