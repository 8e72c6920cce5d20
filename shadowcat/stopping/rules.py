"""Rules that end a test before its longest length. Each is named after its key under [stop]."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from shadowcat.delivery.progress import Progress
from shadowcat.irt.criteria import Trace
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.global_criteria import PosteriorVariance
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import information
from shadowcat.irt.prior import per_dimension
from shadowcat.scoring.classification import Classifier


class StopRule(Protocol):
    """A rule that ends a test of variable length.

    It may also have a method ``foresees(estimate)``, which says whether it would fire on an
    estimate with this mean and covariance. The shadow test then forecasts its length from that.
    """

    def __call__(self, progress: Progress) -> bool:
        """Say whether to stop. It is asked only where the test could end.

        Parameters
        ----------
        progress
            The test so far.

        Returns
        -------
        bool
            True to end the test.
        """


class Classified:
    """Stop once every cut is decided, by the interim estimate and by the final one."""

    def __init__(self, classifier: Classifier) -> None:
        self._decide, self.foresees = classifier.decide, classifier.foresees

    def __call__(self, progress: Progress) -> bool:
        responses, _, path = progress.standing
        return self._decide(responses, path[-1])[1] and self._decide(responses, progress.final)[1]


class Threshold(ABC):
    """A rule that fires once its statistic has fallen to a limit.

    Parameters
    ----------
    items
        The bank's.
    limit
        The value of the rule's key under [stop].
    """

    def __init__(self, items: Items, limit: float) -> None:
        self._items, self._limit = items, limit

    @abstractmethod
    def statistic(self, progress: Progress) -> float:
        """The rule's statistic for the test so far; infinite where it is not defined."""

    def __call__(self, progress: Progress) -> bool:
        return bool(self.statistic(progress) <= self._limit)


class StandardError(Threshold):
    """Stop when every dimension's standard error is small enough: ``max_se``.

    That must hold for the interim estimate and for the final one, so a reported error never exceeds
    its limit.

    Parameters
    ----------
    items
        The bank's.
    limit
        The largest error: one number, or one for each dimension.
    """

    def __init__(self, items: Items, limit: float | Sequence[float]) -> None:
        limits = per_dimension("max_se", np.squeeze(limit), items.dimensions)
        super().__init__(items, limits.max())
        self._weights = limits.max() / limits

    def statistic(self, progress: Progress) -> float:
        estimates = progress.standing.estimate, progress.final
        return max(self._error(progress.measured(estimate)) for estimate in estimates)

    def __call__(self, progress: Progress) -> bool:
        # The final estimate may be costly, and is seldom needed.
        if not self._error(progress.measured(progress.standing.estimate)) <= self._limit:
            return False
        return self._error(progress.measured(progress.final)) <= self._limit

    def foresees(self, expected: Estimate) -> bool:
        return self._error(expected) <= self._limit

    def _error(self, estimate: Estimate) -> float:
        return np.inf if estimate.flagged else float((estimate.se * self._weights).max())


class TotalError(StandardError):
    """Stop when the root of the summed squared errors is small enough: ``max_total_se``."""

    def _error(self, estimate: Estimate) -> float:
        return np.inf if estimate.flagged else float(np.sqrt(estimate.covariance.trace()))


class InformationError(Threshold):
    """Stop when the errors from the items' information alone are small: ``max_information_se``.

    This is the standard-error rule of Gilavert and Freire (2021), whatever the estimator.
    """

    def statistic(self, progress: Progress) -> float:
        (items, _), prior, path = progress.standing
        if path[-1].flagged:
            return np.inf
        known = information(self._items, items, path[-1].theta, 1e-12 * prior.precision)
        estimate = Estimate(path[-1].theta, np.linalg.inv(known).astype(float))
        return float(progress.measured(estimate).se.max())

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.se.max() <= self._limit)


class Variance(Threshold):
    """Stop when every posterior variance is small: ``max_variance`` (Gilavert and Freire, 2021)."""

    def statistic(self, progress: Progress) -> float:
        return float(progress.measured(progress.posterior()).covariance.diagonal().max())

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.covariance.diagonal().max() <= self._limit)


class VarianceOfVariances(Threshold):
    """Stop when the posterior variance has settled: ``max_variance_of_variances``.

    The statistic is the variance of the last five posterior variances, each summed over the
    dimensions (Gilavert and Freire, 2021).
    """

    def statistic(self, progress: Progress) -> float:
        if progress.length < 5:
            return np.inf
        recent = (progress.measured(progress.posterior(back)) for back in range(5))
        return float(np.var([estimate.covariance.trace() for estimate in recent]))


class Information(Threshold):
    """Stop when no item that could still be given has much information: ``min_information``.

    An item's information is taken at the estimate, in its own best direction (Gilavert and Freire,
    2021).

    Parameters
    ----------
    items
        The bank's.
    limit
        The information that the best item must exceed for the test to go on.
    """

    def __init__(self, items: Items, limit: float) -> None:
        super().__init__(items, limit)
        self._criterion = Trace(items)

    def statistic(self, progress: Progress) -> float:
        if progress.standing.estimate.flagged:  # At a fence no item has any.
            return np.inf
        return float(self._criterion.gains(progress.standing)[progress.remaining].max(initial=0))


class Change(Threshold):
    """Stop when the estimate has stopped moving: ``min_change`` (Gilavert and Freire, 2021).

    One small move is no proof, since a weak item or a fence can cause it.

    Parameters
    ----------
    items
        The bank's.
    limit
        The Euclidean distance that no recent move may exceed.
    change_steps
        How many of the latest moves count.
    """

    def __init__(self, items: Items, limit: float, *, change_steps: int = 3) -> None:
        super().__init__(items, limit)
        self._steps = change_steps

    def statistic(self, progress: Progress) -> float:
        recent = list(map(progress.measured, progress.standing.path[-1 - self._steps :]))
        if progress.length < self._steps or any(estimate.flagged for estimate in recent):
            return np.inf
        return max(math.dist(a.theta, b.theta) for a, b in itertools.pairwise(recent))


class VarianceReduction(Threshold):
    """Stop when no item would lower the posterior variance much: ``min_variance_reduction``.

    Parameters
    ----------
    items
        The bank's.
    limit
        The expected fall in the summed posterior variances that the best item must exceed.
    """

    def __init__(self, items: Items, limit: float) -> None:
        super().__init__(items, limit)
        self._criterion = PosteriorVariance(items)

    def statistic(self, progress: Progress) -> float:
        criterion = self._criterion
        if progress.dimensions is not None:
            criterion = PosteriorVariance(self._items, weights=list(1.0 * progress.dimensions))
        gains = criterion.gains(progress.standing._replace(prior=progress.prior))
        return float(gains[progress.remaining].max(initial=0))


class PredictedReduction:
    """Stop by the predicted standard error reduction: ``pser`` (Choi, Grady and Dodd, 2011).

    The test goes past its target while an item would help much, and gives up short of it once none
    would help.

    Parameters
    ----------
    items
        The bank's.
    target
        The standard error to aim for.
    pser_continue
        Below the target, the reduction that is worth another item; 0.03 prior SDs by default.
    pser_stop
        Above the target, the reduction below which the test gives up; 0.01 prior SDs by default.
    """

    def __init__(
        self, items: Items, target: float, *, pser_continue: float = 0, pser_stop: float = 0
    ) -> None:
        self._target, self._continue, self._stop = target, pser_continue, pser_stop
        self._drop = VarianceReduction(items, 0).statistic

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.covariance.trace() < self._target**2)

    def __call__(self, progress: Progress) -> bool:
        variance = progress.measured(progress.posterior()).covariance.trace()
        drop = self._drop(progress)
        reduction = np.sqrt(variance) - np.sqrt(max(variance - drop, 0))
        unit = progress.estimation.prior.sd.mean()
        if variance < self._target**2:
            return bool(reduction < (self._continue or 0.03 * unit))
        return bool(reduction < (self._stop or 0.01 * unit))
