"""Cuts against a near miss: a point that passes a bound by less than its engine can see.

A cut is a further row that every valid point meets and that this point clearly breaks.
"""

import math
from fractions import Fraction

import numpy as np
from scipy import sparse

from shadowcat_solvers.compiled import Bools, Floats, Ints
from shadowcat_solvers.program import PRECISION, Point, Program, ProgramBuilder, Round

_NEAR = 1e-3  # Of the row's largest term. An engine that misses by more is at fault.
_LARGEST_DENOMINATOR = 100


class Cuts:
    """A round, with the cuts found so far. Their rows and columns follow the program's."""

    def __init__(self, program: Program, round_: Round) -> None:
        self._program, self._round = program, round_
        self._builder = ProgramBuilder()
        self._builder.add_columns(len(program.upper))

    def add(self, row: int, point: Point) -> bool:
        """Cut off a point that breaks this row, and those like it. False unless a near miss."""
        own = self._program.matrix[[row]]
        columns, name = own.indices.astype(np.int64), self._program.row_names[row]
        chosen = np.isin(columns, point.columns)
        terms, bound = own.data, self._round.row_upper[row]
        if terms[chosen].sum() <= bound:
            terms, bound = -terms, -self._round.row_lower[row]
        is_near = terms[chosen].sum() - bound < _NEAR * np.abs(terms).max(initial=0)
        if not (is_near and self._program.binary[columns].all()):
            return False
        most = self._most_chosen(columns)
        self._add_dominance(name, columns, terms, chosen, most)
        if magnified := _magnified(terms, bound, chosen, most):
            self._builder.add_row(name, columns, magnified[0], upper=magnified[1])
        return True

    def applied(self) -> tuple[Program, Round]:
        program, round_, cuts = self._program, self._round, self._builder.build()
        added = len(cuts.upper) - len(program.upper)
        padded = sparse.hstack([program.matrix, sparse.csr_array((len(program.row_names), added))])
        wider = Program(
            sparse.csr_array(sparse.vstack([padded, cuts.matrix])),
            np.append(round_.row_lower, cuts.row_lower),
            np.append(round_.row_upper, cuts.row_upper),
            program.row_names + cuts.row_names,
            np.pad(program.upper, (0, added), constant_values=1),
            np.pad(program.binary, (0, added), constant_values=True),
            np.pad(program.priority, (0, added), constant_values=program.priority.max() + 1),
        )
        return wider, Round(
            np.pad(round_.objective, (0, added)),
            np.pad(round_.lower, (0, added)),
            np.pad(round_.upper, (0, added), constant_values=1),
            wider.row_lower,
            wider.row_upper,
        )

    def _add_dominance(
        self, name: str, columns: Ints, terms: Floats, chosen: Bools, most: int
    ) -> None:
        """A smaller total needs fewer terms above some level, or more below some negative one.

        Each of those ways gets a column that enforces it, and one of them must be 1.
        """
        ways = []
        for level in np.unique(np.append(terms[chosen], 0)).tolist():
            counted = terms >= level if level > 0 else terms < level
            count = int((counted & chosen).sum())
            ways.append(way := int(self._builder.add_columns(1)[0]))
            members, ones = np.append(columns[counted], way), np.ones(counted.sum())
            if level > 0:
                self._builder.add_row(name, members, np.append(ones, most - count + 1), upper=most)
            else:
                self._builder.add_row(name, members, np.append(ones, -count - 1), lower=0)
        self._builder.add_row(name, ways, 1, lower=1)

    def _most_chosen(self, columns: Ints) -> int:
        """How many of these columns can be 1 at once, by any row that counts them all."""
        matrix = self._program.matrix
        counting = (matrix[:, columns] >= 1).sum(axis=1) == len(columns)
        counting &= (matrix < 0).sum(axis=1) == 0
        return math.ceil(float(self._round.row_upper[counting].min(initial=len(columns))))


def _magnified(
    terms: Floats, bound: float, chosen: Bools, most: int
) -> tuple[Floats, float] | None:
    """``terms @ x <= bound`` with its small differences enlarged, if the chosen terms allow that.

    Near misses come in great numbers where terms are nearly whole multiples of one unit, as
    300.000002 and 200 are of 100. The remainders then matter only where the multiples tie, so the
    unit can shrink until it just outweighs them.
    """
    if not (largest := np.abs(terms[chosen]).max(initial=0)):
        return None
    ratios = [Fraction(t / largest).limit_denominator(_LARGEST_DENOMINATOR) for t in terms[chosen]]
    parts = math.lcm(*(ratio.denominator for ratio in ratios))
    unit = largest / min(parts, _LARGEST_DENOMINATOR)
    multiples, whole_bound = np.round(terms / unit), round(bound / unit)
    remainders = terms - unit * multiples - PRECISION * np.abs(terms)
    small = np.abs(remainders[chosen | (np.abs(remainders) < _NEAR * unit / most)]).max()
    bound_remainder = bound - unit * whole_bound
    shrunk = 2 * (most * small + abs(bound_remainder))
    if not 0 < shrunk < unit:
        return None
    # Terms with a larger remainder are rounded down, which loses no valid point.
    multiples -= remainders < -small
    remainders = np.where(np.abs(remainders) > small, small, remainders)
    return multiples + remainders / shrunk, whole_bound + bound_remainder / shrunk
