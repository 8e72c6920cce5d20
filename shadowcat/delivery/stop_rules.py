"""Rules that end a test before its longest length. Each is named after its key under [stop]."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from shadowcat.delivery.progress import Progress
from shadowcat.irt.criteria import Trace
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.global_criteria import PosteriorVariance
from shadowcat.irt.items import Items
from shadowcat.irt.prior import per_dimension


class StopRule(Protocol):
    def __call__(self, progress: Progress) -> bool:
        """Whether to stop. It is asked only where the test could end."""


class StandardError:
    """Every dimension's error is small enough, for the interim estimate and for the final one."""

    def __init__(self, items: Items, limit: Sequence[float]) -> None:
        self._limit = per_dimension(
            "max_se", limit[0] if len(limit) == 1 else limit, items.dimensions
        )

    def __call__(self, progress: Progress) -> bool:
        return self._precise(progress.standing.estimate) and self._precise(progress.final)

    def _precise(self, estimate: Estimate) -> bool:
        return not estimate.flagged and bool((estimate.se <= self._limit).all())


class TotalError(StandardError):
    """The root of the covariance's trace."""

    def __init__(self, items: Items, limit: float) -> None:
        self._variance = limit**2

    def _precise(self, estimate: Estimate) -> bool:
        return not estimate.flagged and bool(estimate.covariance.trace() <= self._variance)


class Variance:
    """Every dimension's posterior variance."""

    def __init__(self, items: Items, limit: float) -> None:
        self._limit = limit

    def __call__(self, progress: Progress) -> bool:
        return bool(progress.posterior().covariance.diagonal().max() <= self._limit)


class VarianceOfVariances:
    """Of the last five posterior variances, each summed over the dimensions."""

    def __init__(self, items: Items, limit: float) -> None:
        self._limit = limit

    def __call__(self, progress: Progress) -> bool:
        if progress.length < 5:
            return False
        variances = [progress.posterior(back).covariance.trace() for back in range(5)]
        return bool(np.var(variances) <= self._limit)


class Information:
    """No item that could still be given has more information, in its own best direction."""

    def __init__(self, items: Items, limit: float) -> None:
        self._limit, self._criterion = limit, Trace(items)

    def __call__(self, progress: Progress) -> bool:
        if progress.standing.estimate.flagged:  # At a fence no item has any.
            return False
        gains = self._criterion.gains(progress.standing)
        return bool(gains[progress.remaining].max(initial=0) <= self._limit)


class Change:
    """The estimate has hardly moved for several items; one weak item, or a fence, is no proof."""

    def __init__(self, items: Items, limit: float, *, change_steps: int = 3) -> None:
        self._limit, self._steps = limit, change_steps

    def __call__(self, progress: Progress) -> bool:
        recent = progress.standing.path[-1 - self._steps :]
        if progress.length < self._steps or any(estimate.flagged for estimate in recent):
            return False
        moves = np.diff([estimate.theta for estimate in recent], axis=0)
        return bool(np.linalg.norm(moves, axis=1).max() <= self._limit)


class PredictedReduction:
    """PSER: go past the target while an item would help much; give up short of it if none would."""

    def __init__(
        self, items: Items, target: float, *, pser_continue: float = 0, pser_stop: float = 0
    ) -> None:
        self._target, self._continue, self._stop = target, pser_continue, pser_stop
        self._criterion = PosteriorVariance(items)

    def __call__(self, progress: Progress) -> bool:
        variance = progress.posterior().covariance.trace()
        drop = self._criterion.gains(progress.standing)[progress.remaining].max(initial=0)
        reduction = np.sqrt(variance) - np.sqrt(max(variance - drop, 0))
        unit = progress.design.prior.sd.mean()
        if variance < self._target**2:
            return bool(reduction < (self._continue or 0.03 * unit))
        return bool(reduction < (self._stop or 0.01 * unit))
