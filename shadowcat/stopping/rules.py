"""Rules that end a test before its longest length. Each is named after its key under [stop]."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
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
    """It may also have ``foresees``: whether it would fire on an estimate that a plan promises."""

    def __call__(self, progress: Progress) -> bool:
        """Whether to stop. It is asked only where the test could end."""


def fired(rules: Mapping[str, StopRule], together: bool, progress: Progress) -> str | None:
    """The name of the first rule that fires; or, if they must all fire ``together``, of all."""
    if together:
        return "+".join(rules) if all(rule(progress) for rule in rules.values()) else None
    return next((name for name, rule in rules.items() if rule(progress)), None)


class Classified:
    """Stop once every cut is decided, by the interim estimate and by the final one."""

    def __init__(self, classifier: Classifier) -> None:
        self._decide, self.foresees = classifier.decide, classifier.foresees

    def __call__(self, progress: Progress) -> bool:
        responses, _, path = progress.standing
        return self._decide(responses, path[-1])[1] and self._decide(responses, progress.final)[1]


class Threshold(ABC):
    """A rule that fires once its statistic has fallen to a limit."""

    def __init__(self, items: Items, limit: float) -> None:
        self._items, self._limit = items, limit

    @abstractmethod
    def statistic(self, progress: Progress) -> float:
        """Infinite where it is not defined."""

    def __call__(self, progress: Progress) -> bool:
        return bool(self.statistic(progress) <= self._limit)


class StandardError(Threshold):
    """The largest error of any dimension, in the interim estimate and in the final one."""

    def __init__(self, items: Items, limit: float | Sequence[float]) -> None:
        limits = per_dimension("max_se", np.squeeze(limit), items.dimensions)
        super().__init__(items, limits.max())
        self._weights = limits.max() / limits

    def statistic(self, progress: Progress) -> float:
        return max(self._error(progress.standing.estimate), self._error(progress.final))

    def __call__(self, progress: Progress) -> bool:
        # The final estimate may be costly, and is seldom needed.
        return self._error(progress.standing.estimate) <= self._limit and super().__call__(progress)

    def foresees(self, expected: Estimate) -> bool:
        return self._error(expected) <= self._limit

    def _error(self, estimate: Estimate) -> float:
        return np.inf if estimate.flagged else float((estimate.se * self._weights).max())


class TotalError(StandardError):
    """The root of the covariance's trace."""

    def _error(self, estimate: Estimate) -> float:
        return np.inf if estimate.flagged else float(np.sqrt(estimate.covariance.trace()))


class InformationError(Threshold):
    """The largest error that the items' information gives at the estimate, with no prior."""

    def statistic(self, progress: Progress) -> float:
        (items, _), prior, path = progress.standing
        if path[-1].flagged:
            return np.inf
        known = information(self._items, items, path[-1].theta, 1e-12 * prior.precision)
        return float(np.sqrt(np.linalg.inv(known).diagonal().max()))

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.se.max() <= self._limit)


class Variance(Threshold):
    """The largest posterior variance."""

    def statistic(self, progress: Progress) -> float:
        return float(progress.posterior().covariance.diagonal().max())

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.covariance.diagonal().max() <= self._limit)


class VarianceOfVariances(Threshold):
    """Of the last five posterior variances, each summed over the dimensions."""

    def statistic(self, progress: Progress) -> float:
        if progress.length < 5:
            return np.inf
        return float(np.var([progress.posterior(back).covariance.trace() for back in range(5)]))


class Information(Threshold):
    """The most of any item that could still be given, in its own best direction."""

    def __init__(self, items: Items, limit: float) -> None:
        super().__init__(items, limit)
        self._criterion = Trace(items)

    def statistic(self, progress: Progress) -> float:
        if progress.standing.estimate.flagged:  # At a fence no item has any.
            return np.inf
        return float(self._criterion.gains(progress.standing)[progress.remaining].max(initial=0))


class Change(Threshold):
    """The estimate's largest move over several items; one weak item, or a fence, is no proof."""

    def __init__(self, items: Items, limit: float, *, change_steps: int = 3) -> None:
        super().__init__(items, limit)
        self._steps = change_steps

    def statistic(self, progress: Progress) -> float:
        recent = progress.standing.path[-1 - self._steps :]
        if progress.length < self._steps or any(estimate.flagged for estimate in recent):
            return np.inf
        return max(math.dist(a.theta, b.theta) for a, b in itertools.pairwise(recent))


class VarianceReduction(Threshold):
    """The most by which an item is expected to lower the sum of the posterior variances."""

    def __init__(self, items: Items, limit: float) -> None:
        super().__init__(items, limit)
        self._criterion = PosteriorVariance(items)

    def statistic(self, progress: Progress) -> float:
        gains = self._criterion.gains(progress.standing._replace(prior=progress.prior))
        return float(gains[progress.remaining].max(initial=0))


class PredictedReduction:
    """PSER: go past the target while an item would help much; give up short of it if none would."""

    def __init__(
        self, items: Items, target: float, *, pser_continue: float = 0, pser_stop: float = 0
    ) -> None:
        self._target, self._continue, self._stop = target, pser_continue, pser_stop
        self._drop = VarianceReduction(items, 0).statistic

    def foresees(self, expected: Estimate) -> bool:
        return bool(expected.covariance.trace() < self._target**2)

    def __call__(self, progress: Progress) -> bool:
        variance = progress.posterior().covariance.trace()
        drop = self._drop(progress)
        reduction = np.sqrt(variance) - np.sqrt(max(variance - drop, 0))
        unit = progress.estimation.prior.sd.mean()
        if variance < self._target**2:
            return bool(reduction < (self._continue or 0.03 * unit))
        return bool(reduction < (self._stop or 0.01 * unit))
