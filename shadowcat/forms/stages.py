"""Improves valid panels, by assembling a few of their modules again while the rest are held."""

import numpy as np

from shadowcat.forms.joint import Block, Model
from shadowcat.forms.search import OTHER_PASSAGES, Search
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from shadowcat_solvers.compiled import Bools, Floats

_MODULE_EFFORT = 10  # A single module's nodes are cheap, and exact sums need many.


def by_stages(search: Search, which: tuple[int, ...], floor: float, width: int) -> bool:
    """Raise these panels' values to ``floor``, by ``width`` stages at a time; say if that worked.

    A stage's modules must agree on exact quotas, so they change together. Where that is too hard
    a search, each changes alone.
    """
    assert search.model.shape is not None
    stage, before = search.model.shape.stage, search.forms
    for last in range(stage[-1], min(width - 2, stage[-1] - 1), -1):
        free = (last - width < stage) & (stage <= last)
        steps = [free]
        for step in steps:
            if search.is_late:
                break
            if search.forms is not before:
                floor = min(search.values[k] for k in which) + search.least_rise
            if _assembled(search, which, step, floor) is Stop.LIMIT and step is free:
                is_split = width == len(which) == 1 and free.sum() > 1
                steps += list(np.eye(len(stage), dtype=bool)[free & is_split])
    return search.forms is not before


def _assembled(search: Search, which: tuple[int, ...], free: Bools, floor: float) -> Stop | None:
    """Replace the ``free`` modules of these panels; or else say why the search found no better."""
    model, forms = search.model, [search.forms[k] for k in which]
    assert model.shape is not None
    among = np.any(forms, axis=0)[model.items] | free[:, None]
    # Within one stage, the held modules say which ranks are open, and that needs no rows.
    is_one_stage = len(set(model.shape.stage[free])) == 1
    open_ = [_in_order(model, form) if is_one_stage else among for form in forms]
    among &= np.any(open_, axis=0) | ~free[:, None]
    if search.relaxed is not None and (len(which) > 1 or not is_one_stage):
        among &= search.neighbourhood(forms, search.relaxed, OTHER_PASSAGES[len(which) - 1])
    fixed = [form for k, form in enumerate(search.forms) if k not in which]
    blocks = [Block(search.objectives[k]) for k in which]
    joint = model.join(blocks, fixed, among, ordered=not is_one_stage)
    round_, gap = search.round_for(joint, search.limits.gap / 4, floor)
    for block, (form, own) in enumerate(zip(forms, open_, strict=True)):
        held, closed = (
            model.items[~free],
            np.intersect1d(model.items[~own & free[:, None]], joint.kept),
        )
        round_.lower[joint.columns(block, held[form[held] > 0.5])] = 1
        round_.upper[joint.columns(block, closed)] = 0
    engine = BranchAndBound if search.solver == "auto" else search.solver
    nodes = search.step_nodes(joint, _MODULE_EFFORT if free.sum() == len(which) == 1 else 1)
    found, stop, _ = search.run(engine, joint, round_, Limits(gap, nodes))
    if not found:
        return stop
    search.replace(which, found)
    return None


def _in_order(model: Model, panel: Floats) -> Bools:
    """For each module, the items whose ranks lie between those of the modules on either side."""
    assert model.shape is not None
    rank, chosen = model.blueprint.order.rank, panel[model.items] > 0.5
    found = np.ones_like(chosen)
    for before, after in model.shape.moves:
        found[before] &= rank <= rank[chosen[after]].min()
        found[after] &= rank >= rank[chosen[before]].max()
    return found
