"""Groups of people of like ability, within each of which a limit should hold."""

import math

import numpy as np

from shadowcat.irt.estimators import Estimate
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, kernel

USUAL_CUTS = (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)


class AbilityStrata:
    """Groups of people of like ability. The design's key for their cuts is ``exposure.segments``.

    The cuts are in the prior's SDs from its mean, along the sum of the standardised dimensions.
    """

    def __init__(self, prior: Prior, cuts: Floats) -> None:
        weights = 1 / prior.sd
        self._weights = weights / np.sqrt(weights @ prior.covariance @ weights)
        self._cuts = cuts + self._weights @ prior.mean
        self.count = len(cuts) + 1

    def of(self, estimate: Estimate) -> int:
        """The stratum that holds this estimate."""
        return int(self._cuts.searchsorted(self._weights @ estimate.theta))

    def shares(self, estimate: Estimate) -> Floats:
        """The probability that an examinee with this estimate is in each stratum."""
        return _shares(estimate.theta, estimate.covariance, self._weights, self._cuts)


@kernel
def _shares(theta: Floats, covariance: Floats, weights: Floats, cuts: Floats) -> Floats:
    mean = variance = 0.0
    for j in range(len(theta)):
        mean += weights[j] * theta[j]
        for k in range(len(theta)):
            variance += weights[j] * covariance[j, k] * weights[k]
    # An estimate without a prior can be vaguer than the population itself.
    width = math.sqrt(2 * min(max(variance, 1e-9), 1.0))
    shares = np.empty(len(cuts) + 1)
    below = 0.0
    for k in range(len(cuts)):
        shares[k] = math.erfc((mean - cuts[k]) / width) / 2 - below
        below += shares[k]
    shares[-1] = 1 - below
    return shares
