"""What is settled once for a design, before any test: that tests exist, and how long they are."""

import numpy as np

from shadowcat.assembly.conflict import require_feasible
from shadowcat.assembly.feasibility import Prober
from shadowcat.delivery.design import Design
from shadowcat.errors import InfeasibleError
from shadowcat.exposure.floor import require_reachable
from shadowcat.selection.method import Setting
from shadowcat_solvers import Limits, Stop


def preflight(design: Design) -> tuple[Setting, Prober]:
    solver, stop = design.settings.solver, design.settings.stop
    prober = require_feasible(design.blueprint, solver.nodes)
    gains, lengths = design.criterion.gains(design.opening(design.prior)), design.blueprint.lengths
    if stop.length is not None:
        if prober.find(stop.length).stop is Stop.INFEASIBLE:
            raise InfeasibleError(
                f"stop.length is {stop.length}, but no valid test has that length"
            )
        lengths = range(lengths.start, stop.length + 1)
    example = longest = prober.first_valid(reversed(lengths), gains)
    if design.stop_rules and len(lengths) > 1:
        example = prober.first_valid(lengths, gains)
    lengths = range(len(example), len(longest) + 1)
    require_reachable(prober, lengths.start if len(lengths) == 1 else None)
    limits = Limits(solver.gap, solver.nodes)
    target_se = None if stop.max_se is None else np.array(stop.max_se)
    return Setting(
        design.blueprint, design.criterion, lengths, example, solver.name, limits, target_se
    ), prober
