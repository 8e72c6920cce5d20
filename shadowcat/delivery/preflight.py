"""What is settled once for a design, before any test: that tests exist, and how long they are."""

import numpy as np

from shadowcat.assembly.conflict import require_feasible
from shadowcat.assembly.feasibility import Prober
from shadowcat.blueprint.rules import Length
from shadowcat.delivery.design import Design
from shadowcat.delivery.forecast import forecast_of
from shadowcat.exposure.floor import require_reachable
from shadowcat.selection.method import Setting
from shadowcat_solvers import Limits, Stop


def preflight(design: Design) -> tuple[Setting, Prober]:
    solver, stop = design.settings.solver, design.settings.stop
    blueprint = design.blueprint
    if stop.length is not None:
        blueprint = blueprint.plus([Length(max=stop.length, id="stop.length")])
    prober = require_feasible(blueprint, solver.nodes)
    lengths = blueprint.lengths
    if stop.length is not None and prober.find(stop.length).stop is Stop.INFEASIBLE:
        require_feasible(
            design.blueprint.plus([Length(stop.length, id="stop.length")]), solver.nodes
        )
    gains = design.criterion.gains(design.opening())
    example = longest = prober.first_valid(reversed(lengths), gains)
    if design.stop_rules and len(lengths) > 1:
        example = prober.first_valid(lengths, gains)
    lengths = range(len(example), len(longest) + 1)
    require_reachable(prober, lengths.start if len(lengths) == 1 else None)
    limits = Limits(solver.gap, solver.nodes)
    target_se = None if stop.max_se is None else np.array(stop.max_se)
    setting = Setting(
        design.blueprint,
        design.criterion,
        lengths,
        example,
        solver.name,
        limits,
        target_se,
        forecast_of(design),
    )
    return setting, prober
