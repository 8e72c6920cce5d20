"""Rows that let a test be given in order with each passage in one piece.

They are needed only where one passage holds items of different ranks. Such a passage *spans* the
ranks between its lowest and highest chosen item. No other item may have a rank strictly inside the
span, and no two passages may span the step between the same two ranks.
"""

from collections import defaultdict

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat_solvers import ProgramBuilder
from shadowcat_solvers.compiled import Ints


def add_sequencing(builder: ProgramBuilder, blueprint: Blueprint) -> None:
    if not blueprint.orders:
        return
    rank, name = blueprint.rank, blueprint.orders[-1].name
    stepping: dict[int, list[int]] = defaultdict(list)
    covering: dict[int, dict[int, int]] = defaultdict(dict)
    for passage, items in enumerate(blueprint.bank.passage_items):
        own = np.unique(rank[items]).tolist()
        if len(own) < 2:
            continue
        by_rank = [items[rank[items] == r] for r in own]
        up_to = _any_so_far(builder, name, by_rank)
        from_on = _any_so_far(builder, name, by_rank[::-1])[::-1]
        for t in range(len(own) - 1):
            spans = _both(builder, name, up_to[t], from_on[t + 1])
            for r in range(own[t], own[t + 1]):
                stepping[r].append(spans)
                if r > own[t]:
                    covering[r][passage] = spans
            if t:
                covering[own[t]][passage] = _both(builder, name, up_to[t - 1], from_on[t + 1])
    for columns in stepping.values():
        if len(columns) > 1:
            builder.add_row(name, columns, 1, upper=1)
    for item, passage in enumerate(blueprint.bank.passage.tolist()):
        if others := [column for s, column in covering[rank[item]].items() if s != passage]:
            builder.add_row(name, [item, *others], 1, upper=1)


def _any_so_far(builder: ProgramBuilder, name: str, groups: list[Ints]) -> list[int]:
    """Columns that are 1 if an item of this group or an earlier one is chosen."""
    columns: list[int] = builder.add_columns(len(groups)).tolist()
    for t, items in enumerate(groups):
        for cause in [*items.tolist(), *columns[:t][-1:]]:
            builder.add_row(name, [cause, columns[t]], [1, -1], upper=0)
    return columns


def _both(builder: ProgramBuilder, name: str, first: int, second: int) -> int:
    (both,) = builder.add_columns(1)
    builder.add_row(name, [first, second, both], [1, 1, -1], upper=1)
    return int(both)
