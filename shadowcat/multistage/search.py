"""The search for panels, which holds valid ones from its first step on.

Any route is a fixed form, and a form that can be cut into the stages is a panel whose modules in
each stage are the same. So panels exist exactly when such forms do. Those are found first, and the
search for forms then goes on from them with each module free.
"""

import time

import numpy as np

from shadowcat.assembly.panels import compile_panel
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.design.design import Design
from shadowcat.design.runs import OnProgress, advancing
from shadowcat.forms.improving import improve_each
from shadowcat.forms.joint import Model, Sharing
from shadowcat.forms.objectives import Objective
from shadowcat.forms.search import Search
from shadowcat.forms.steps import complete, new_search
from shadowcat.multistage.objective import Gradient, place_of, stated_gains, with_targets
from shadowcat.multistage.population import Population
from shadowcat.multistage.request import Aims
from shadowcat.sequence.sequence import Sequence
from shadowcat.sequence.stages import Shape
from shadowcat.settings import PanelsSettings
from shadowcat_solvers.compiled import Floats, Ints


class PanelSearch:
    """The search for ``count`` panels.

    Attributes
    ----------
    forms
        As many fixed forms, under the same limits on sharing; empty until they are found.
    search
        That for the panels themselves, once it has begun.
    """

    def __init__(
        self,
        design: Design,
        blueprint: Blueprint,
        population: Population,
        shape: Shape,
        aims: Aims,
        count: int,
    ) -> None:
        self._blueprint, self._population, self._shape, self._aims = (
            blueprint,
            population,
            shape,
            aims,
        )
        self._solver, self._count = design.settings.solver, count
        self._stated = design.settings.panels or PanelsSettings()
        self._sharing = Sharing.of(self._stated, count, "panel")
        # Without passages, any form can be cut anywhere.
        cut = shape.linear if blueprint.bank.passage_count else None
        self._linear = Model(blueprint, self._sharing, cut)
        self._gradient = Gradient(population, design.prior, self._linear.usable)
        self.forms: list[Ints] = []
        self.search: Search | None = None

    def run(self, progress: OnProgress | None) -> None:
        shape, stated, began = self._shape, self._stated, time.monotonic()
        self.forms = self._forms(self._count, progress)
        compiled = with_targets(
            compile_panel(self._blueprint, shape), self._population, shape, stated
        )
        model, start = Model(self._blueprint, self._sharing, shape, compiled), []
        for form in () if shape.disjoint else self.forms:
            stages = np.split(form, np.cumsum(shape.lengths)[:-1])
            start.append(model.form_of([stages[stage] for stage in shape.stage]))
        objectives = [_objective(self._gains())] * self._count
        self.search = search = new_search(model, objectives, self._solver, stated, start)
        search.deadline = began + search.limits.seconds
        if start:
            improve_each(search, advancing(progress, "modules", self._count))
            if search.is_late:
                return
            search.relax()
        complete(search, self._solver, stated, progress)

    def modules(self) -> list[list[list[Ints]]]:
        """The best panels so far: for each panel, stage and module, its items in order."""
        found, shape = [], self._shape
        assert self.search is not None
        for form in self.search.forms:
            own = [self._in_order(row) for row in form[self.search.model.items]]
            found.append([own[at:][:n] for at, n in zip(shape.firsts, shape.modules, strict=True)])
        return found

    def _gains(self) -> Floats:
        stated, shape = self._stated, self._shape
        if stated.at is None:
            by_shares, tests = stated.routing == "proportions", self._tests(self._count)
            gains = self._gradient.gains(shape, self._aims, by_shares, tests)
        else:
            gains = stated_gains(self._population, self._aims)
        gains[[place_of(target, shape) for target in stated.targets or ()]] = 0
        return gains

    def _forms(self, count: int, progress: OnProgress | None) -> list[Ints]:
        model, whole = self._linear, Shape((1,), (sum(self._shape.lengths),))
        aims = Aims([np.array([self._population.mean])], [np.ones(1)])
        gains = self._gradient.gains(whole, aims, False, self._tests(count))
        objective = _objective(np.tile(gains, (len(model.items), 1)))
        stated = self._stated.model_copy(update={"rounds": 0, "seconds": None})
        search = new_search(model, [objective] * count, self._solver, stated)
        complete(search, self._solver, stated, progress)
        return [
            np.concatenate(list(map(self._in_order, form[model.items]))) for form in search.forms
        ]

    def _tests(self, count: int) -> float:
        """About how many tests must share no item."""
        return max(count / self._sharing.items, 1)

    def _in_order(self, chosen: Floats) -> Ints:
        return np.array(Sequence(self._blueprint.order).arranged(np.flatnonzero(chosen > 0.5)))


def _objective(gains: Floats) -> Objective:
    return Objective(np.empty(0), gains.reshape(1, -1), np.zeros(1))
