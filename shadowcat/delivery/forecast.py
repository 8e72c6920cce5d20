"""Whether a planned test is likely to satisfy the stop rules.

A short plan can use up a time budget, close its passages at their least size, or pass an order key,
and so leave no way to go on. Under such rules, the length must be foreseen.
"""

import math
from collections.abc import Callable

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Ordering, Total
from shadowcat.delivery.design import Design
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import information
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Ints

_MARGIN = 1.05  # On the variance: an item too many does less harm than a test that cannot go on.


def needs_foresight(blueprint: Blueprint) -> bool:
    return blueprint.bank.passage_count > 0 or any(
        isinstance(c, Ordering)
        or (isinstance(c, Total) and not (c.counts or c.rule.soft) and c.upper < math.inf)
        for c in blueprint.constraints
    )


def forecast_of(design: Design) -> Callable[[Standing, Ints], bool] | None:
    """None where each plan can simply be the shortest, or no stop rule can be foreseen."""
    rules = [rule.foresees for rule in design.stop_rules.values() if hasattr(rule, "foresees")]
    if not (rules and len(design.blueprint.lengths) > 1 and needs_foresight(design.blueprint)):
        return None
    items, combined = design.bank.items, all if design.settings.stop.combine == "all" else any
    share_of_prior = 1.0 if design.settings.estimation.final in ("eap", "map") else 1e-6

    def suffices(standing: Standing, planned: Ints) -> bool:
        # The plan suits the estimate, so it tells less of an ability that lies an error away.
        theta, prior = standing.estimate.theta, design.scoring_prior(standing)
        away = np.minimum(standing.estimate.se, prior.sd)
        known = share_of_prior * prior.precision
        below = information(items, planned, theta - away, known)
        above = information(items, planned, theta + away, known)
        expected = Estimate(theta, _MARGIN * np.linalg.inv((below + above) / 2).astype(float))
        return combined(foresees(expected) for foresees in rules)

    return suffices
