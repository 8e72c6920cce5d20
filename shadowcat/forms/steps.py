"""The steps of a search for forms or panels, in order: building, a joint solve, and improving."""

import math
from collections.abc import Callable, Sequence

from shadowcat.design.runs import OnProgress, advancing
from shadowcat.errors import LimitError
from shadowcat.forms.building import build
from shadowcat.forms.conflict import shortage_error
from shadowcat.forms.improving import improve
from shadowcat.forms.joint import Model
from shadowcat.forms.objectives import Objective
from shadowcat.forms.search import Search
from shadowcat.settings import AssemblySettings, SolverSettings
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.compiled import Floats

_SMALL = 200  # Items times modules, up to which the search is exact.
_USUAL_GAP = 0.01
_ROUNDS_PER_FORM, _FEWEST_ROUNDS, _MOST_ROUNDS = 6, 20, 40


def new_search(
    model: Model,
    objectives: Sequence[Objective],
    solver: SolverSettings,
    stated: AssemblySettings,
    start: Sequence[Floats] = (),
) -> Search:
    usual = solver.gap if is_small(model, len(objectives)) else _USUAL_GAP
    limits = Limits(
        usual if stated.gap is None else stated.gap, solver.nodes, stated.seconds or math.inf
    )
    return Search(model, objectives, solver.name, limits, start)


def find_forms(search: Search, solver: SolverSettings, advance: Callable[[int], None]) -> None:
    """Build valid forms, or raise the reason why there are none."""
    model, count = search.model, len(search.objectives)
    if not (small := is_small(model, count)):
        build(search, advance)
    # All at once, a large case could run for hours on the usual allowance of nodes.
    thorough = small or "nodes" in solver.chosen()
    if search.bound > -math.inf and (small or not search.forms):
        if search.solve_jointly(quick=not thorough) is Stop.LIMIT and not search.forms:
            raise LimitError(
                f"The search timed out without {count} valid {model.sharing.unit}s. They may still "
                "exist; ask for fewer, or set solver.nodes for a long search of all at once."
            )
        advance(count if small else 0)
    if not search.forms:
        raise shortage_error(model, count, solver.nodes)


def improve_forms(
    search: Search, solver: SolverSettings, stated: AssemblySettings, progress: OnProgress | None
) -> None:
    """Go on until the gap is closed, or the rounds or the seconds are spent."""
    model, count, gap = search.model, len(search.objectives), search.limits.gap
    if search.gap > gap:
        usual = min(max(_ROUNDS_PER_FORM * count, _FEWEST_ROUNDS), _MOST_ROUNDS)
        rounds = (10_000 if stated.seconds else usual) if stated.rounds is None else stated.rounds
        improve(search, rounds, advancing(progress if rounds else None, "improving", rounds))
    is_tractable = search.few_rows and (count == 1 or stated.seconds) and not model.is_staged
    if search.gap > gap and is_tractable and not is_small(model, count):
        search.solve_jointly(quick=not ("nodes" in solver.chosen() or stated.seconds))


def is_small(model: Model, count: int) -> bool:
    """Whether all the forms are solved at once, and exactly."""
    return count * model.items.size <= _SMALL
