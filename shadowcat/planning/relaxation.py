"""A blueprint's rows, where a candidate's column counts any number of items that are alike."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from shadowcat.assembly.compiler import Compiler
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import PassageSizes
from shadowcat.blueprint.rules import Order
from shadowcat_solvers import Round
from shadowcat_solvers.compiled import Floats


def stated_sizes(blueprint: Blueprint) -> tuple[Floats, Floats]:
    """The fewest and the most items that hard rules let each passage give, whatever it holds."""
    fewest = blueprint.passage_sizes()[0]
    most = np.full(len(fewest), float(blueprint.lengths.stop - 1))
    for constraint in blueprint.constraints:
        if isinstance(constraint, PassageSizes) and not constraint.rule.soft:
            most = np.fmin(most, constraint.upper)
    return fewest, most


class _Counting(Compiler):
    """Leaves out the rows of passages that hold only if each column is one item."""

    def __init__(self, blueprint: Blueprint, written: int) -> None:
        super().__init__(blueprint)
        self._written = written

    def _passages(self) -> None:
        fewest, most = stated_sizes(self.blueprint)
        for s, items in enumerate(self.blueprint.bank.passage_items):
            columns, ones = np.append(items, self.passages[s]), np.ones(len(items))
            self.builder.add_row("passages", columns, np.append(ones, -fewest[s]), lower=0)
            self.builder.add_row("passages", columns, np.append(ones, -most[s]), upper=0)
            for item in items[items < self._written].tolist():
                self.builder.add_row("passages", [item, self.passages[s]], [1, -1], upper=0)


def relaxation(
    blueprint: Blueprint, written: int, length: int | None
) -> tuple[sparse.csr_array, Round]:
    """The rows and bounds of the hard rules but orders. The first ``written`` items are real."""
    rules = [rule for rule in blueprint.rules if not (rule.soft or isinstance(rule, Order))]
    compiled = _Counting(blueprint.only(rules), written).run()
    # The counts of passages that presolve infers depend on the items that the bank has.
    return compiled.program.matrix, replace(compiled, passage_counts=None).round(length)
