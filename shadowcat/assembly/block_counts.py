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


def add_block_counts(
    builder: ProgramBuilder, blueprint: Blueprint, bundles: Iterable[tuple[int, Ints]]
) -> None:
    """Each bundle is the column that says whether a set is given, and its items."""
    longest = blueprint.lengths.stop - 1
    _count(builder, zip(count(len(blueprint.bank)), *blueprint.passage_sizes(soft=True)), longest)
    _count(builder, _apart(bundles), longest)


def _apart(bundles: Iterable[tuple[int, Ints]]) -> Iterator[_Block]:
    taken: set[int] = set()
    for column, bundle in bundles:
        if taken.isdisjoint(items := bundle.tolist()):
            taken.update(items)
            yield column, len(items), len(items)


def _count(builder: ProgramBuilder, blocks: Iterable[_Block], longest: int) -> None:
    """The blocks share no item, and where their sizes are soft, each may give only one."""
    alike = defaultdict(list)
    for column, fewest, most in blocks:
        # Unless a length lies between two such blocks and three, few choices are left to try.
        if 2 * most + 1 < 3 * fewest and fewest <= min(most, longest):
            alike[fewest, most].append(column)
    for columns in alike.values():
        if len(columns) < 3:
            continue
        at_least = builder.add_columns(min(len(columns), longest), priority=2)
        amounts = np.repeat([1, -1], [len(columns), len(at_least)])
        builder.add_row("block count", np.append(columns, at_least), amounts, 0, 0)
        for fewer, more in pairwise(at_least):
            builder.add_row("block count", [more, fewer], [1, -1], upper=0)
