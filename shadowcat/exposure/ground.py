"""From a design's settings to what its exposure method is built from."""

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.exposure.limits import exempt, limits_with
from shadowcat.exposure.methods import Ground
from shadowcat.exposure.overlap import OverlapLimit
from shadowcat.exposure.strata import USUAL_CUTS, AbilityStrata
from shadowcat.irt.criteria import Criterion, Trace
from shadowcat.irt.prior import Prior
from shadowcat.irt.weights import InformationWeights
from shadowcat.settings import ExposureSettings


def has_limit(blueprint: Blueprint, stated: ExposureSettings) -> bool:
    """Whether the design limits any item's rate, or overlap."""
    others = stated.max_rate_by_ability or 1, stated.max_overlap or 1
    return bool(blueprint.exposure_limits) or min(others) < 1


def ground_of(
    blueprint: Blueprint,
    stated: ExposureSettings,
    prior: Prior,
    criterion: Criterion,
    lengths: range,
) -> Ground:
    bank, longest = blueprint.bank, lengths[-1]
    items, scored = bank.items, bank.attributes.scored
    limits, by_ability = limits_with(blueprint, stated.max_rate_by_ability)
    overlap = information = None
    if stated.max_overlap is not None and stated.max_overlap < 1:
        closable = scored & ~exempt(blueprint, mates=False)[: len(bank)]
        overlap = OverlapLimit(stated.max_overlap, scored, closable, longest)
    if isinstance(criterion, Trace) and bank.dimensions == 1:
        own = InformationWeights(items, scored * items.slopes[:, 0] ** 2)(prior.mean)
        information = float(np.sort(own)[-longest:].sum() + prior.precision[0, 0])
    cuts = np.array(USUAL_CUTS if stated.segments is None else stated.segments, float)
    known = lengths[0], by_ability, overlap, items, scored, information
    return Ground(limits, bank.passage, AbilityStrata(prior, cuts), longest, *known)
