"""The steps of a search for forms or panels, in order: building, a joint solve, and improving."""

import math
from collections.abc import Sequence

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
    usual = solver.gap if _is_small(model, len(objectives)) else _USUAL_GAP
    limits = Limits(
        usual if stated.gap is None else stated.gap, solver.nodes, stated.seconds or math.inf
    )
    return Search(model, objectives, solver.name, limits, start)


def complete(
    search: Search, solver: SolverSettings, stated: AssemblySettings, progress: OnProgress | None
) -> None:
    """Find valid forms and improve them, or raise the reason why there are none."""
    model, count, gap = search.model, len(search.objectives), search.limits.gap
    small, kind = _is_small(model, count), "panels" if model.sharing.kind == "panel" else "forms"
    advance = advancing(progress, "panels" if model.is_staged and search.forms else "forms", count)
    if not small:
        build(search, advance)
    # All at once, a large case could run for hours on the usual allowance of nodes.
    thorough = small or "nodes" in solver.chosen()
    if search.bound > -math.inf and (small or not search.forms):
        if search.solve_jointly(quick=not thorough) is Stop.LIMIT and not search.forms:
            raise LimitError(
                f"The search timed out without {count} valid {kind}. They may still "
                "exist; ask for fewer, or set solver.nodes for a long search of all at once."
            )
        advance(count if small else 0)
    if not search.forms:
        raise shortage_error(model, count, solver.nodes)
    if search.gap > gap:
        usual = min(max(_ROUNDS_PER_FORM * count, _FEWEST_ROUNDS), _MOST_ROUNDS)
        rounds = (10_000 if stated.seconds else usual) if stated.rounds is None else stated.rounds
        improve(search, rounds, advancing(progress if rounds else None, "improving", rounds))
    is_tractable = search.few_rows and (count == 1 or stated.seconds) and not model.is_staged
    if search.gap > gap and is_tractable and not small:
        search.solve_jointly(quick=not (thorough or stated.seconds))


def _is_small(model: Model, count: int) -> bool:
    return count * model.items.size <= _SMALL
