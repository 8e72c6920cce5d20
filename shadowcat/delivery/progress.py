"""What a stop rule sees of a test under way. The costly parts are computed only if asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.irt.estimators import Estimate, Estimator
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Bools

if TYPE_CHECKING:
    from shadowcat.delivery.configuration import Configuration


class Progress:
    def __init__(self, design: Configuration, standing: Standing, pool: Bools | None) -> None:
        self.design, self.standing, self._pool = design, standing, pool

    @property
    def length(self) -> int:
        return len(self.standing.responses.items)

    @cached_property
    def final(self) -> Estimate:
        """The estimate that would be reported if the test ended now."""
        design, standing = self.design, self.standing
        # A flagged estimate can depend on where the examinee started.
        if self.length and self._is_interim(design.final) and not standing.estimate.flagged:
            return standing.estimate
        return design.final_estimate(standing)

    def posterior(self, back: int = 0) -> Estimate:
        """The posterior as it stood this many items ago, whatever the estimator."""
        (items, scores), _, path = self.standing
        if self._is_interim(self.design.posterior):
            return path[-1 - back]
        earlier = Responses(items[: len(items) - back], scores[: len(items) - back])
        return self.design.posterior(earlier, self.prior, path[0].theta)

    @property
    def prior(self) -> Prior:
        """The prior of the final estimate, by which a stop rule must judge precision."""
        return self.design.scoring_prior(self.standing)

    def _is_interim(self, estimator: Estimator) -> bool:
        return estimator is self.design.interim and self.prior is self.standing.prior

    @cached_property
    def remaining(self) -> Bools:
        """The items that could still be given."""
        given = self.standing.responses.items
        found: Bools
        if self.design.settings.selection.method == "unconstrained":
            found = np.bincount(given, minlength=len(self.design.bank)) == 0
        else:
            found = self.design.remaining(given)
        return found if self._pool is None else found & self._pool
