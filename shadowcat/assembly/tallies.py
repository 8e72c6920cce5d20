"""Columns that count how many passages, or all-or-none sets, of one size a test holds.

Passages of exactly 4 items cannot make a test of 31, but a relaxation takes 7.75 of them, and
branching on passages would try every choice of 7. One branch on their number settles it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, pairwise

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat_solvers import ProgramBuilder
from shadowcat_solvers.compiled import Ints

# A column, and the fewest and the most items that come with it.
_Block = tuple[int, float, float]


def add_tallies(builder: ProgramBuilder, blueprint: Blueprint, bundles: Iterable[Ints]) -> None:
    longest = blueprint.lengths.stop - 1
    _tally(builder, zip(count(len(blueprint.bank)), *blueprint.passage_sizes()), longest)
    _tally(builder, _apart(bundles), longest)


def _apart(bundles: Iterable[Ints]) -> Iterator[_Block]:
    taken: set[int] = set()
    for bundle in bundles:
        if len(bundle) and taken.isdisjoint(items := bundle.tolist()):
            taken.update(items)
            yield items[0], len(items), len(items)


def _tally(builder: ProgramBuilder, blocks: Iterable[_Block], longest: int) -> None:
    """The blocks must share no item, for the test's length to limit their number."""
    alike = defaultdict(list)
    for column, fewest, most in blocks:
        # Unless a length lies between two such blocks and three, few choices are left to try.
        if 2 * most + 1 < 3 * fewest and fewest <= min(most, longest):
            alike[fewest, most].append(column)
    for (fewest, _), columns in alike.items():
        if len(columns) < 3:
            continue
        at_least = builder.add_columns(min(len(columns), int(longest // fewest)), priority=2)
        amounts = np.repeat([1, -1], [len(columns), len(at_least)])
        builder.add_row("tally", np.append(columns, at_least), amounts, 0, 0)
        for fewer, more in pairwise(at_least):
            builder.add_row("tally", [more, fewer], [1, -1], upper=0)
