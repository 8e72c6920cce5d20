"""What a form is judged by. Under every objective, its value is the least of some linear terms."""

from dataclasses import dataclass

import numpy as np

from shadowcat.design.design import Design
from shadowcat.errors import InputError
from shadowcat.irt import curves
from shadowcat.irt.items import Items
from shadowcat.irt.prior import composite_of, per_dimension
from shadowcat.irt.weights import InformationWeights
from shadowcat.settings import FormAim, FormsSettings
from shadowcat_solvers.compiled import Floats


@dataclass(frozen=True, eq=False)
class Objective:
    """What one form is to maximise: the least of the terms ``amounts @ chosen + constants``.

    For a target, the terms are the distances above and below it, negated. The gap is then a share
    of ``scale``, the mean target; otherwise ``scale`` is 0 and the gap is a share of the bound.
    """

    abilities: Floats
    amounts: Floats
    constants: Floats
    target: Floats | None = None
    scale: float = 0.0


def information(items: Items, theta: Floats, composite: list[float] | None) -> Floats:
    """Each item's Fisher information, in a row for each dimension or one for the composite."""
    slopes = items.slopes.T
    if composite is not None:
        weights = composite_of(composite, items.dimensions)
        slopes = (weights @ slopes)[None] / np.linalg.norm(weights)
    return np.asarray(InformationWeights(items)(theta) * slopes**2)


def expected_scores(items: Items, theta: Floats) -> Floats:
    """Each item's expected score at this ability."""
    return np.asarray(curves.probabilities(items, theta) @ np.arange(items.scoring.shape[1]))


def objectives_of(design: Design, stated: FormsSettings, count: int) -> list[Objective]:
    """Each form's objective. Forms that are judged alike share one object."""
    if stated.each is None:
        return [_objective(design, stated, stated)] * count
    if len(stated.each) != count:
        raise InputError(f"each has {len(stated.each)} entries, but there are {count} forms")
    return [_objective(design, stated, own) for own in stated.each]


def _objective(design: Design, stated: FormsSettings, own: FormAim) -> Objective:
    items, prior, at = design.bank.items, design.prior, own.at or stated.at
    abilities = prior.mean + np.outer([-1, 0, 1], prior.sd)
    if at is not None:
        abilities = np.array(
            [per_dimension("each ability under at", np.squeeze(t), items.dimensions) for t in at]
        )
    if stated.objective == "target-score":
        amounts = np.array([expected_scores(items, theta) for theta in abilities])
    else:
        amounts = np.concatenate(
            [information(items, theta, stated.composite) for theta in abilities]
        )
    if ((target := own.target or stated.target) is None) == stated.objective.startswith("target"):
        raise InputError(
            f"the objective {stated.objective} {'takes no' if target else 'needs a'} target"
        )
    if target is None:
        if amounts.max(1).min() < 1e-6:
            raise InputError("no item has information at one of the abilities under at")
        if stated.objective == "information":
            amounts = amounts.mean(0, keepdims=True)
        return Objective(abilities, amounts, np.zeros(len(amounts)))
    if len(target) != len(abilities) or min(target) < 0:
        raise InputError(
            f"target needs {len(abilities)} numbers, one for each ability, none negative"
        )
    wanted = np.repeat(target, len(amounts) // len(target))
    terms = np.concatenate([amounts, -amounts]), np.concatenate([-wanted, wanted])
    return Objective(abilities, *terms, np.array(target), float(wanted.mean()) or 1.0)
