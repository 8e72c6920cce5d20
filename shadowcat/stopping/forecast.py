"""Whether a planned test is likely to satisfy the stop rules.

A short plan can use up a time budget, close its passages at their least size, or pass an order key,
and so leave no way to go on. Under such rules, the length must be foreseen.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Ordering, Total
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import information
from shadowcat.irt.standing import Standing
from shadowcat.scoring.estimation import Estimation
from shadowcat.stopping.rules import StopRule
from shadowcat_solvers.compiled import Ints

# A plan must suffice this many standard errors to either side of the estimate: an item too many
# does less harm than a test that cannot go on. A passage that is left short costs the most.
_ERRORS_AWAY, _ERRORS_AWAY_WITH_PASSAGES = 1.0, 1.5


def needs_forecast(blueprint: Blueprint) -> bool:
    """Whether a short test under this blueprint could leave no way to make it longer."""
    return blueprint.bank.passage_count > 0 or any(
        isinstance(c, Ordering)
        or (isinstance(c, Total) and not (c.counts or c.rule.soft) and c.upper < math.inf)
        for c in blueprint.constraints
    )


def forecast_of(
    blueprint: Blueprint, estimation: Estimation, stop_rules: Mapping[str, StopRule], together: bool
) -> Callable[[Standing, Ints], bool] | None:
    """A function that says whether a planned test is expected to satisfy the stop rules.

    It is None where each plan can simply be the shortest, or no stop rule can be forecast.
    """
    rules = [rule.foresees for rule in stop_rules.values() if hasattr(rule, "foresees")]
    if not (rules and len(blueprint.lengths) > 1 and needs_forecast(blueprint)):
        return None
    items, combined = blueprint.bank.items, all if together else any
    errors = _ERRORS_AWAY_WITH_PASSAGES if blueprint.bank.passage_count else _ERRORS_AWAY
    share_of_prior = 1.0 if estimation.bayesian else 1e-6

    def suffices(standing: Standing, planned: Ints) -> bool:
        theta, prior = standing.estimate.theta, estimation.scoring_prior(standing)
        away = errors * np.minimum(standing.estimate.se, prior.sd)
        for ability in (theta - away, theta + away):
            known = information(items, planned, ability, share_of_prior * prior.precision)
            expected = Estimate(theta, np.linalg.inv(known).astype(float))
            if not combined(foresees(expected) for foresees in rules):
                return False
        return True

    return suffices
