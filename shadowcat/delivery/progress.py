"""What a stop rule sees of a test under way."""

from collections.abc import Callable
from functools import cached_property

from shadowcat.irt.estimators import Estimate, Estimator
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.scoring.estimation import Estimation
from shadowcat_solvers.compiled import Bools


class Progress:
    """A test under way, as a stop rule sees it. The costly parts are computed only if asked for.

    Attributes
    ----------
    standing
        The responses so far, and the interim estimate after each.
    estimation
        The design's prior and estimators.
    length
        The number of scored responses; for a segment's rule, in that segment.
    dimensions
        For a segment's rule, a mask of the dimensions that its items measure; otherwise None.
    """

    def __init__(
        self, estimation: Estimation, standing: Standing, remaining: Callable[[], Bools]
    ) -> None:
        self.estimation, self.standing, self._remaining = estimation, standing, remaining
        self.length = len(standing.responses.items)
        self.dimensions: Bools | None = None
        self._whole: Progress | None = None

    def of_segment(self, items: Bools, dimensions: Bools, length: int) -> "Progress":
        own = Progress(self.estimation, self.standing, lambda: self.remaining & items)
        own.length, own.dimensions, own._whole = length, dimensions, self
        return own

    def measured(self, estimate: Estimate) -> Estimate:
        """Keep the part of an estimate that the rule is to judge.

        Parameters
        ----------
        estimate
            On all the dimensions.

        Returns
        -------
        Estimate
            The same; but for a segment's rule, with 0 for the dimensions that it does not measure.
        """
        if (kept := self.dimensions) is None:
            return estimate
        theta, covariance, flagged = estimate
        return Estimate(theta * kept, covariance * kept * kept[:, None], flagged)

    @property
    def prior(self) -> Prior:
        """The prior of the final estimate, by which a stop rule must judge precision."""
        return self.estimation.scoring_prior(self.standing)

    @cached_property
    def final(self) -> Estimate:
        """The estimate that would be reported if the test ended now."""
        if self._whole is not None:
            return self._whole.final
        if self.length and self._is_interim(self.estimation.final):
            return self.standing.estimate
        return self.estimation.final_estimate(self.standing)

    @cached_property
    def remaining(self) -> Bools:
        """A mask of the items that could still be given."""
        return self._remaining()

    def posterior(self, back: int = 0) -> Estimate:
        """The posterior of ability, whatever the design's estimators.

        Parameters
        ----------
        back
            How many of the latest responses to leave out. If there are no more, it is the prior.

        Returns
        -------
        Estimate
            Its mean and covariance; in several dimensions its mode, unless EAP steers the test.
        """
        (items, scores), _, path = self.standing
        if (kept := max(len(items) - back, 0)) and self._is_interim(self.estimation.posterior):
            return path[kept]
        earlier = Responses(items[:kept], scores[:kept])
        return self.estimation.posterior(earlier, self.prior, path[0].theta)

    def _is_interim(self, estimator: Estimator) -> bool:
        return estimator is self.estimation.interim and self.prior is self.standing.prior
