"""``assemble`` and ``split``."""

import itertools
import math
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.assembly.conflict import require_feasible
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Include, Length
from shadowcat.delivery.restrictions import items_where, restricted
from shadowcat.design.design import Design, require_design
from shadowcat.design.runs import OnProgress, advancing, run_id
from shadowcat.errors import InfeasibleError, LimitError, prefixed, warn, whole
from shadowcat.exposure.floor import require_reachable
from shadowcat.formats.folders import FORMAT, FORMS, claimed
from shadowcat.forms.aims import Aim, aims_of, information
from shadowcat.forms.conflict import too_many
from shadowcat.forms.joint import Model, Sharing
from shadowcat.forms.pools import dealt
from shadowcat.forms.results import Forms, curves_of, listed, rules_of
from shadowcat.forms.search import Search
from shadowcat.sequence import sequence
from shadowcat.settings import FormsSettings
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.compiled import Floats, Ints
from shadowcat_solvers.interrupts import interruptible

MOST_FORMS = 500
_SMALL = 200  # Items times forms, up to which the search is exact.
_USUAL_GAP = 0.01
_LIGHT_ROUNDS, _HEAVY_ROUNDS = 20, 6


@interruptible()
def assemble(
    design: Design,
    forms: int = 1,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Forms:
    """Fixed forms that each meet the blueprint, by the settings under [forms]."""
    return _run(
        require_design(design),
        whole("forms", forms, 1, MOST_FORMS),
        False,
        out,
        overwrite,
        progress,
    )


@interruptible()
def split(
    design: Design,
    pools: int = 2,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Forms:
    """The bank as parallel pools, under ``tables["pools"]``, each with one valid form as proof."""
    return _run(
        require_design(design), whole("pools", pools, 1, MOST_FORMS), True, out, overwrite, progress
    )


def _run(
    design: Design,
    count: int,
    pools: bool,
    out: str | Path | None,
    overwrite: bool,
    progress: OnProgress | None,
) -> Forms:
    stated = design.settings.forms or FormsSettings()
    bank = design.bank
    with prefixed(f"{design.path or 'the design'}: [forms] "):
        aims = aims_of(design, stated, count)
        anchors = (
            []
            if stated.anchors is None
            else [
                Include(
                    list(bank.id_array[items_where("anchors", stated.anchors, bank)]),
                    id="forms.anchors",
                )
            ]
        )
        with prefixed("anchors must match items that are not on trial: "):
            blueprint = design.blueprint.plus(anchors)
    sharing = Sharing(
        stated.max_use or (1 if stated.max_overlap is None else count),
        stated.max_passage_use or count,
        stated.max_overlap,
    )
    run = run_id(
        [design], [], count, pools, stated.stated("anchors"), [rule.where for rule in anchors]
    )

    with (
        nullcontext()
        if out is None
        else claimed(out, run, FORMS, inputs=design.inputs(), overwrite=overwrite) as folder
    ):
        fixed = _at_one_length(design, blueprint)
        search = _searched(
            design,
            Model(fixed, Sharing(1, 1, None, True) if pools else sharing),
            aims,
            stated,
            progress,
        )
        forms = [_in_order(blueprint, form) for form in search.forms]
        tables = {"forms": listed(design, "form", forms), "form_rules": rules_of(design, forms)}
        sets, kind, balance = forms, "form", {}
        if pools:
            usable = search.model.usable
            abilities = np.unique(np.concatenate([aim.abilities for aim in aims]), axis=0)
            amounts = usable * np.concatenate(
                [information(bank.items, t, stated.composite) for t in abilities]
            )
            masks = dealt(blueprint, forms, amounts, usable)
            _warn_of_limits(design, masks)
            sets = [np.flatnonzero(mask & usable) for mask in masks]
            kind = "pool"
            totals = masks @ amounts.T
            balance = {"spread": float((np.ptp(totals, 0) / (totals.mean(0) + 1e-300)).max())}
            tables["pools"] = listed(design, kind, list(map(np.flatnonzero, masks)))
        tables["form_curves"] = curves_of(design, kind, sets, stated.composite)
        facts: dict[str, Any] = {
            "format": FORMAT,
            "version": version("shadowcat"),
            "run": run,
            "forms": count,
            "objective": stated.objective,
            "worths": search.worths,
            "bound": max(search.bound, min(search.worths)),
            "gap": search.gap,
            "largest_overlap": max(
                (len(np.intersect1d(a, b)) for a, b in itertools.combinations(forms, 2)), default=0
            ),
            "at": [aim.abilities.tolist() for aim in aims],
            "targets": [aim.target.tolist() for aim in aims if aim.target is not None],
            **balance,
            "design": design.resolved(),
        }
        result = Forms(facts, tables)
        if folder is not None:
            folder.publish(result.files())
    return result


def _at_one_length(design: Design, blueprint: Blueprint) -> Blueprint:
    """That of stop.length, or else the longest that is valid."""
    nodes, length = design.settings.solver.nodes, design.settings.stop.length
    blueprint = blueprint.limited([])
    if length is not None:
        blueprint = blueprint.plus([Length(length, id="stop.length")])
    search = require_feasible(blueprint, nodes)
    if len(blueprint.lengths) == 1:
        return blueprint
    longest = len(search.first_valid(reversed(blueprint.lengths)))
    return blueprint.plus([Length(longest, id="stop.length", origin="the longest valid length")])


def _searched(
    design: Design,
    model: Model,
    aims: list[Aim],
    stated: FormsSettings,
    progress: OnProgress | None,
) -> Search:
    solver = design.settings.solver
    small = len(aims) * model.n <= _SMALL
    gap = (solver.gap if small else _USUAL_GAP) if stated.gap is None else stated.gap
    search = Search(model, aims, solver.name, Limits(gap, solver.nodes, stated.seconds or math.inf))
    advance = advancing(progress, "forms", len(aims))
    if not small:
        search.build(advance)
    # All at once, a large case could run for hours on the usual allowance of nodes.
    thorough = small or "nodes" in solver.chosen()
    if search.bound > -math.inf and not search.forms:
        if search.solve_whole(quick=not thorough) is Stop.LIMIT and not search.forms:
            raise LimitError(
                f"The search timed out without {len(aims)} valid forms. They may still exist; ask "
                "for fewer, or set solver.nodes for a long search of all at once."
            )
        advance(len(aims) if small else 0)
    if not search.forms:
        raise too_many(model.blueprint, len(aims), model.sharing, solver.nodes)
    if search.gap > gap:
        usual = 10_000 if stated.seconds else _LIGHT_ROUNDS if search.light else _HEAVY_ROUNDS
        rounds = usual if stated.rounds is None else stated.rounds
        search.improve(rounds, advancing(progress if rounds else None, "improving", rounds))
    if search.gap > gap and search.light and not small and (len(aims) == 1 or stated.seconds):
        search.solve_whole(quick=not (thorough or stated.seconds))
    if stated.each is not None:
        search.polish()
    return search


def _in_order(blueprint: Blueprint, form: Floats) -> Ints:
    items = np.flatnonzero(form[: len(blueprint.bank)] > 0.5)
    return np.array(sequence.Sequence(blueprint.order).arranged(items))


def _warn_of_limits(design: Design, pools: Any) -> None:
    for number, pool in enumerate(pools if design.blueprint.exposure_limits else (), 1):
        own = restricted(design.blueprint, {"pool": ~pool}, np.empty(0, np.int64))
        try:
            require_reachable(require_feasible(own, design.settings.solver.nodes), None)
        except InfeasibleError as error:
            warn(
                f"pool {number} alone cannot hold the exposure limits: "
                f"{'; '.join(c.words for c in error.mend)}"
            )
