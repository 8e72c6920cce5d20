"""The search for an order: solve the model, simulate the enlarged pool, and aim higher if need be."""

from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from shadowcat.design.design import Design
from shadowcat.design.preparation import PreparedDesign
from shadowcat.design.runs import advancing
from shadowcat.errors import InfeasibleError, InputError, LimitError
from shadowcat.exposure.floor import CLOSE, exposure_floor
from shadowcat.exposure.limits import limits_of
from shadowcat.exposure.overlap_floor import overlap_floor
from shadowcat.exposure.reachable import with_limit_by_ability
from shadowcat.planning.aims import Aims, abilities_of, errors_of
from shadowcat.planning.blueprints import has_test, strictest, tests_of
from shadowcat.planning.candidates import Candidates, candidates_of
from shadowcat.planning.demanded import demanded
from shadowcat.planning.enlarging import Source
from shadowcat.planning.kinds import Kinds, kinds_of
from shadowcat.planning.model import Model
from shadowcat.planning.order import Order, order_of
from shadowcat.planning.proof import Proof, Trial

MOST_ORDERED = 20_000
_MOST_SOLVES, _MOST_TRIALS = 16, 5
_STEP = 0.97  # Aims are tightened by at least this factor.
_SPARE = 0.99  # And by this much more than a simulation missed by.


class Outcome(NamedTuple):
    """An order, the design with its placeholders, a lower bound on its size, and its proof."""

    order: Order
    design: Design
    bound: int
    proof: Proof


class Search:
    """Finds the smallest order whose pool passes its simulations."""

    def __init__(self, source: Source, trial: Trial) -> None:
        self._source, self._trial, self._written = source, trial, len(source.bank)
        self.base: Design | None = None
        try:
            self.base = source.design()
        except InputError:  # A rule that matches nothing in the bank cannot be bound to it.
            if not (demanded(source, "items") or demanded(source, "passages")):
                raise
        base = self.base
        self._has_tests = [has_test(base, own) for own in strictest(base)] if base else []
        self.is_feasible = base is not None and all(self._has_tests)
        self._length = tests_of(base).length if base and self.is_feasible else None

    @cached_property
    def _kinds(self) -> Kinds:
        return kinds_of(self._source)

    @cached_property
    def example(self) -> Design:
        """A design from which to read settings, even if the bank alone makes none."""
        return self.base or candidates_of(self._source, self._kinds, np.empty(0)).design

    @cached_property
    def _model(self) -> Model:
        candidates = candidates_of(self._source, self._kinds, abilities_of(self.example))
        blueprints = strictest(candidates.design)
        met = self._has_tests or [False] * len(blueprints)
        lacking = [own for own, has in zip(blueprints, met, strict=True) if not has]
        return Model(candidates, self._written, self._length, lacking)

    def run(self) -> Outcome:
        aims, bound, trials, tried = Aims.stated(self.example), None, 0, list[Order]()
        best: Outcome | None = None
        for _ in range(_MOST_SOLVES):
            if (found := self._order(aims, len(tried) + 1)) is None:
                break
            order, bound = found[0], found[1] if bound is None else bound
            design = self._source.design(*order)
            if order in tried:
                aims = _further(aims, Aims.stated(design))
                continue
            tried.append(order)
            if (stricter := self._within_reach(design, aims)) is not None:
                aims = stricter
                continue
            trials += 1
            proof = self._trial.prove(design, _name(order, trials))
            if (
                best is not None
                and proof.excess >= best.proof.excess
                and not _got_further(proof, best.proof)
            ):
                break  # More items are not what is lacking.
            best = Outcome(order, design, bound, proof)
            if proof.holds or trials == _MOST_TRIALS:
                break
            aims = self._after(design, aims, proof)
        if best is None:
            self._refuse(bool(tried))
        proof = self._trial.completed(best.proof, best.design, _name(best.order, trials + 1))
        return best._replace(proof=proof)

    def _order(self, aims: Aims, number: int) -> tuple[Order, int] | None:
        """The fewest items that meet these aims in the model, and the bound."""
        if self.base and self.is_feasible and self._without_candidates(self.base).fewest(aims):
            return Order([], []), 0
        advance = advancing(self._trial.progress, f"choosing items ({number})", 1)
        counts = self._model.fewest(aims)
        advance(1)
        if counts is None:
            return None
        if counts.items.sum() > MOST_ORDERED:
            raise LimitError(
                f"The aims need {counts.bound:,} new items or more, and a plan orders at most "
                f"{MOST_ORDERED:,}. Raise the exposure limits or plan.max_se."
            )
        return order_of(self._source, self._kinds, self._model.candidates, counts), counts.bound

    def _without_candidates(self, design: Design) -> Model:
        return Model(Candidates.none(design), len(design.bank), self._length, [])

    def _within_reach(self, design: Design, aims: Aims) -> Aims | None:
        """Stricter aims, if the design would be refused although the model allows it."""
        if not all(has_test(design, own) for own in strictest(design)):
            self._refuse(True)
        (search, length), stated = tests_of(design), design.settings.exposure
        if length != self._length:  # New items can make longer tests valid.
            self._length = length
            vars(self).pop("_model", None)
        limits = limits_of(with_limit_by_ability(design.blueprint, stated))
        if np.isfinite(limits).any():
            factor = exposure_floor(search, limits, length, enough=1.0).proven
            if factor > 1 + CLOSE:
                return aims._replace(rates=aims.rates * max(min(_STEP, 1 / factor), 0.8))
        if aims.overlap is not None and (most := stated.max_overlap) is not None:
            limits = limits * (1 + 2 * CLOSE)
            lowest = overlap_floor(search.compiled, len(design.bank), length, limits).proven
            if lowest > most:
                return aims._replace(overlap=aims.overlap * most / lowest * _SPARE)
        return None

    def _after(self, design: Design, aims: Aims, proof: Proof) -> Aims:
        """Aims beyond what this pool could do at best, by as much as its simulation fell short."""
        if proof.rates > 1:
            aims = aims._replace(rates=aims.rates * min(_STEP, _SPARE / proof.rates))
        if aims.overlap is not None and proof.overlap > 1:
            search, length = tests_of(design)
            lowest = overlap_floor(search.compiled, len(design.bank), length).proven
            aims = aims._replace(overlap=min(aims.overlap, lowest) * _SPARE / proof.overlap)
        model, precision = self._without_candidates(design), aims.precision.copy()
        for point in np.flatnonzero(proof.variances > 1).tolist():
            best = max(model.best_precision(point, aims), precision[point])
            precision[point] = best * proof.variances[point] / _SPARE**2
        return aims._replace(precision=precision)

    def _refuse(self, has_tried: bool) -> NoReturn:
        """Raise the reason why no order was found."""
        design = self.example
        aims = Aims.stated(design)
        if len(aims.precision) and self._model.fewest(aims._replace(precision=np.empty(0))):
            best = [self._model.best_precision(k, aims) for k in range(len(aims.precision))]
            if (factor := min(best)) < 1:
                at = ", ".join(f"{theta:.3g}" for theta in abilities_of(design)[np.argmin(best)])
                lowest = ", ".join(f"{se:.3g}" for se in errors_of(design) / np.sqrt(factor))
                raise InfeasibleError(
                    f"No number of new items reaches plan.max_se at the ability {at}. With items "
                    f"as steep as is usual, tests of this length reach {lowest} at best.",
                    ["plan.max_se"],
                )
        try:
            PreparedDesign(Design.of(self._source.contents))
        except (InfeasibleError, InputError) as error:
            found = "were found to" if has_tried else "can"
            error.args = (
                f"{error}\nNo new items of the kinds that the bank has or a rule demands {found} "
                "mend this.",
            )
            raise
        raise LimitError("The search ended without an order that meets all the aims together.")


def _further(aims: Aims, stated: Aims) -> Aims:
    """The aims that are stricter than stated, made a step stricter again."""
    overlap = aims.overlap and aims.overlap * (_SPARE if aims.overlap != stated.overlap else 1)
    precision = aims.precision / np.where(aims.precision > 1, _STEP, 1)
    return Aims(aims.rates * (_STEP**2 if aims.rates < 1 else 1), overlap, precision)


def _got_further(proof: Proof, earlier: Proof) -> bool:
    """Whether this is the first to be precise enough, so that its limits were judged too."""
    return proof.simulation is not None and earlier.simulation is None


def _name(order: Order, number: int) -> str:
    return f"simulation {number}, with {len(order.items)} new item(s)"
