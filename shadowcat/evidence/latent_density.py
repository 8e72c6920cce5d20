"""The distribution of ability among those who took a test, fitted by marginal likelihood.

An item goes to people of a narrow range of ability. Under a prior that is not their real
distribution, their posteriors would all lean one way, and the item would seem to have moved.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats

_PRIOR_PEOPLE = 10  # The design's prior counts as so many, which steadies a fit to a few.
_MOST_STEPS, _SETTLED = 50, 0.002  # The latter in the prior's SDs.
# The shape is a mixture of narrow normals, and of the normal itself for the far tails.
_CENTRES = np.append(np.linspace(-3.6, 3.6, 25), 0)
_WIDTHS = np.append(np.full(25, 0.25), 1)
_SHAPE_PEOPLE, _SHAPE_STEPS = 20, 400


class LatentDensity(NamedTuple):
    """A normal regression of ability on covariates, with a free shape along its principal axis.

    Attributes
    ----------
    coefficients
        A row for each covariate, of which the first is always 1.
    covariance
        That of the residuals.
    shares
        The weights of the shape's components; None for a normal shape.
    """

    coefficients: Floats
    covariance: Floats
    shares: Floats | None = None

    @classmethod
    def of(cls, prior: Prior, covariates: int) -> "LatentDensity":
        return cls(np.outer(np.arange(covariates) == 0, prior.mean), prior.covariance)

    def moments(self, covariates: Floats) -> tuple[Floats, Floats]:
        """The mean and SD on each dimension, over people with these covariates."""
        means = covariates @ self.coefficients
        return means.mean(0), np.sqrt(means.var(0) + self.covariance.diagonal())

    def posterior(self, covariates: Floats, points: Floats, logs: Floats) -> Floats:
        """Each person's mass at their ``points``, where ``logs`` is the likelihood times volume."""
        scores = self._scores(covariates, points)
        logs = logs - np.einsum("ndp,ndp->np", scores, scores) / 2
        if self.shares is not None:
            line = np.linspace(-12, 12, 961)
            ratios = sum(self.shares[k] * _ratio(k, line) for k in range(len(self.shares)))
            logs += np.interp(scores[:, -1], line, np.log(ratios))
        return np.asarray(softmax(logs, 1))

    def refitted(
        self, prior: Prior, covariates: Floats, points: Floats, logs: Floats
    ) -> "LatentDensity":
        """By the EM algorithm from this density: first the regression, and then the shape."""
        found, usual = self._replace(shares=None), self.of(prior, covariates.shape[1])
        inverse = np.linalg.inv(covariates.T @ covariates + np.eye(covariates.shape[1]))
        for _ in range(_MOST_STEPS):
            mass, last = found.posterior(covariates, points, logs), found
            means = np.einsum("ndp,np->nd", points, mass)
            coefficients = inverse @ (covariates.T @ means + usual.coefficients)
            residuals = points - (covariates @ coefficients)[..., None]
            squares = ((residuals * mass[:, None]) @ residuals.transpose(0, 2, 1)).sum(0)
            covariance = (squares + _PRIOR_PEOPLE * prior.covariance) / (len(mass) + _PRIOR_PEOPLE)
            found = LatentDensity(coefficients, covariance)
            moved = np.abs(covariates @ (coefficients - last.coefficients)).mean(0) / prior.sd
            spread = np.abs(covariance - last.covariance) / np.outer(prior.sd, prior.sd)
            if max(moved.max(), spread.max() / 2) < _SETTLED:
                break
        return found._shaped(covariates, points, logs)

    def _shaped(self, covariates: Floats, points: Floats, logs: Floats) -> "LatentDensity":
        mass, along = self.posterior(covariates, points, logs), self._scores(covariates, points)
        fits = np.array([(mass * _ratio(k, along[:, -1])).sum(1) for k in range(len(_CENTRES))])
        narrow = softmax(-(_CENTRES[:-1] ** 2) / (2 - 2 * _WIDTHS[:-1] ** 2))
        shares = normal = np.append(0.9 * narrow, 0.1)
        for _ in range(_SHAPE_STEPS):
            members = shares * (fits @ (1 / (shares @ fits))) + _SHAPE_PEOPLE * normal
            shares = members / members.sum()
        return self._replace(shares=shares)

    def _scores(self, covariates: Floats, points: Floats) -> Floats:
        """Standard scores on the principal axes of the residuals, with the longest axis last."""
        variances, axes = np.linalg.eigh(self.covariance)
        residuals = points - (covariates @ self.coefficients)[..., None]
        return np.asarray((axes / np.sqrt(variances)).T @ residuals)


def _ratio(k: int, scores: Floats) -> Floats:
    """The density of a component of the shape, over that of the standard normal."""
    return np.asarray(
        np.exp((scores**2 - ((scores - _CENTRES[k]) / _WIDTHS[k]) ** 2) / 2) / _WIDTHS[k]
    )
