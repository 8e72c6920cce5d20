"""Decisions at cuts, by a confidence interval or the sequential probability ratio test."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from shadowcat.errors import InputError
from shadowcat.irt.criteria import Criterion
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import Responses, log_likelihoods
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.scoring.scales import Scale, scales_of
from shadowcat.settings import Classification
from shadowcat_solvers.compiled import Floats, Ints


class Classifier:
    """Places an examinee among a design's cuts, and says whether each is decided.

    By the ``interval`` rule, a cut is decided once it lies outside the estimate's confidence
    interval. By ``sprt``, the sequential probability ratio test, it is decided once the likelihood
    ratio of abilities just above and just below it passes Wald's bounds.
    """

    def __init__(
        self, items: Items, stated: Classification, prior: Prior, dimensions: Sequence[str]
    ) -> None:
        self.scales = scales_of(stated, dimensions, stated.labels)
        self.labels = stated.labels
        if not any(len(scale.cuts) for scale in self.scales):
            raise InputError("cuts is empty")
        self._items, self._stated, self._prior = items, stated, prior
        self._width = NormalDist().inv_cdf(1 - stated.alpha / 2)
        self._above = math.log((1 - stated.beta) / stated.alpha)
        self._below = math.log(stated.beta / (1 - stated.alpha))

    def foresees(self, expected: Estimate) -> bool:
        """Whether such an estimate would decide every cut: by the interval, even for the SPRT."""
        measured = ((s.cuts, *s.measure(expected.theta, expected.covariance)) for s in self.scales)
        return all((abs(value - cuts) > self._width * se).all() for cuts, value, se in measured)

    def decide(self, responses: Responses, estimate: Estimate) -> tuple[list[int], bool]:
        """For each scale, how many cuts lie below the examinee; and whether all are decided.

        A cut that is not decided goes by the side on which the estimate lies.
        """
        classes, decided = [], True
        for scale in self.scales:
            value, error = scale.measure(estimate.theta, estimate.covariance)
            above = value >= scale.cuts
            if self._stated.rule == "interval":
                sure = (np.abs(value - scale.cuts) > self._width * error) & (not estimate.flagged)
            else:
                ratios = self._log_ratios(scale, responses, estimate)
                sure = (ratios > self._above) | (ratios < self._below)
                above = np.where(sure, ratios > self._above, above)
            classes.append(int(above.sum()))
            decided &= bool(sure.all())
        return classes, decided

    def _log_ratios(self, scale: Scale, responses: Responses, estimate: Estimate) -> Floats:
        margin = self._stated.indifference or 0.2 * scale.measure(*self._prior[:2])[1]
        points = _moved(estimate, scale, np.concatenate([scale.cuts + margin, scale.cuts - margin]))
        above, below = log_likelihoods(self._items, responses, points).reshape(2, -1)
        return np.asarray(above - below)


def _moved(estimate: Estimate, scale: Scale, values: Floats) -> Floats:
    """The likeliest abilities at which the scale has these values."""
    pull = estimate.covariance @ scale.weights
    distances = (values - scale.weights @ estimate.theta) / (scale.weights @ pull)
    return np.asarray(estimate.theta + np.outer(distances, pull))


class AtCut:
    """A criterion, judged at the nearest cut and not at the estimate."""

    def __init__(self, criterion: Criterion, scales: Sequence[Scale]) -> None:
        self._criterion = criterion
        self._scales = [scale for scale in scales if len(scale.cuts)]

    def gains(self, standing: Standing) -> Floats:
        return self._criterion.gains(self._at_cut(standing))

    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        inner = getattr(self._criterion, "plan_gains", None)
        return None if inner is None else inner(self._at_cut(standing), planned)

    def _at_cut(self, standing: Standing) -> Standing:
        estimate = standing.estimate
        theta = estimate.theta.copy()
        for scale in self._scales:
            offsets = scale.cuts - scale.weights @ estimate.theta
            theta += (
                scale.weights * offsets[np.abs(offsets).argmin()] / (scale.weights @ scale.weights)
            )
        path = (*standing.path[:-1], estimate._replace(theta=theta))
        return standing._replace(path=path)
