"""The items that a simulation used too much or never, and why."""

import numpy as np
import pandas as pd

from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.assembly.reach import unusable_items
from shadowcat.blueprint.constraints import Total
from shadowcat.design.design import Design
from shadowcat.design.runs import OnProgress, advancing
from shadowcat.exposure.floor import one_limit, relaxed_floor
from shadowcat.exposure.limits import exempt
from shadowcat.planning.blueprints import rate_limits, tests_of
from shadowcat.planning.parameters import difficulties
from shadowcat_solvers.compiled import Bools, Floats

_NEAR_LIMIT = 0.85  # The default method holds a popular item at about 90% of its limit.
_OVERUSED = 0.3  # The rate from which an item with no limit counts.
OVERUSED, NEVER_USED = "overused", "never used"


def item_use(design: Design, rates: Floats, progress: OnProgress | None) -> pd.DataFrame:
    """A row for each scored item that is overused or never used."""
    bank = design.bank
    limits, scored = rate_limits(design)[0][: len(bank)], bank.attributes.scored
    over = scored & (rates >= np.where(np.isfinite(limits), _NEAR_LIMIT * limits, _OVERUSED))
    never = scored & (rates == 0)
    reasons = np.where(over, _why_overused(design, rates), _why_unused(design, never, progress))
    table = pd.DataFrame(
        {
            "item": bank.id_array,
            "use": np.where(over, OVERUSED, NEVER_USED),
            "rate": rates,
            "slope": np.linalg.norm(bank.items.slopes, axis=1).round(2),
            "difficulty": difficulties(bank.items).round(2),
            "reason": reasons,
        }
    )
    listed: pd.DataFrame = table[over | never]
    return listed.sort_values("rate", ascending=False, kind="stable", ignore_index=True)


def _why_overused(design: Design, rates: Floats) -> np.ndarray:
    blueprint, n = design.blueprint, len(design.bank)
    search, length = tests_of(design)
    usable = search.compiled.usable(design.bank)
    reasons = np.full(
        n, "it is among the most informative that the rules allow in its place", object
    )
    forced = rates / 2  # A rule is the reason if it alone explains half of the rate.
    if np.isfinite(limits := one_limit(blueprint)).any():
        lowest, duals = relaxed_floor(search.compiled, limits, length)
        scarce = (duals[:n] > 1e-9) & (lowest >= forced)
        words = f"the rules together give each of {(duals > 1e-9).sum()} item(s) a rate of"
        reasons[scarce] = f"{words} {lowest:.3g} on average"
        forced[scarce] = lowest * 0.999
    for c in blueprint.constraints:
        if isinstance(c, Total) and c.counts and not c.rule.soft:
            needed = c.bounds(length or blueprint.lengths.start)[0]
            marked = np.bincount(blueprint.columns(c), minlength=len(limits)) > 0
            items = design.bank.items_of(marked) & usable
            supply = items.sum() if c.rule.of == "items" else len(c.members)
            explained = items & (needed / max(supply, 1) > forced)
            reasons[explained] = f"{c.name} needs {needed:g} of only {supply} {c.rule.of}"
            forced[explained] = needed / max(supply, 1)
    reasons[exempt(blueprint, mates=False)[:n]] = "an Include rule forces it"
    return reasons


def _why_unused(design: Design, never: Bools, progress: OnProgress | None) -> np.ndarray:
    bank, population = design.bank, design.population
    slopes = bank.items.slopes
    norms = np.linalg.norm(slopes, axis=1)
    spread = np.sqrt(((slopes @ population.covariance) * slopes).sum(1))
    distance = (difficulties(bank.items) * norms - slopes @ population.mean) / spread
    reasons = np.full(len(bank), "others that meet the same rules are more informative", object)
    reasons[norms < np.median(norms[bank.calibrated])] = "its slope is below the bank's median"
    reasons[distance > 2] = "it is too hard for nearly all examinees"
    reasons[distance < -2] = "it is too easy for nearly all examinees"
    if never.any():
        search = FeasibilitySearch(design.blueprint, design.settings.solver.nodes)
        advance = advancing(progress, "unused items", len(bank))
        reasons[unusable_items(search, advance, among=never)[0]] = "no valid test holds it"
    # An exclusion for only some examinees does not explain it. One that always holds comes last.
    for c in (*design.blueprint.conditional, *design.blueprint.constraints):
        if isinstance(c, Total) and c.allows_only == 0 and not (c.rule.soft or c.rule.examinees):
            columns = np.bincount(
                design.blueprint.columns(c), minlength=len(bank) + bank.passage_count
            )
            reasons[bank.items_of(columns > 0)] = f"{c.rule.id} excludes it" + (
                f" until {c.rule.until}" if c.rule.until else ""
            )
    return reasons
