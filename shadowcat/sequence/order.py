"""What binds the order of delivery in one design, before any examinee."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from shadowcat_solvers import ProgramBuilder
from shadowcat_solvers.compiled import Bools, Floats, Ints


class DeliveryOrder(NamedTuple):
    """Each item's passage and rank. A passage comes in one piece, and ranks never fall.

    Attributes
    ----------
    passage
        Each item's passage, or -1 if it stands alone.
    rank
        Each item's place under all of the blueprint's orders. Items that tie share one.
    scored
        False for a field-test item, which has no rank.
    top
        For each passage, the highest rank of its items; 0 if they all have the same.
    spans
        Whether any passage holds items of different ranks.
    """

    passage: Ints
    rank: Ints
    scored: Bools
    top: Ints
    spans: bool

    @classmethod
    def of(cls, passage: Ints, passages: int, keys: list[Floats], scored: Bools) -> "DeliveryOrder":
        """From each item's sort keys, outermost first, in a bank of this many passages."""
        table = np.column_stack([np.zeros(len(passage)), *keys])
        rank = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        low, high = np.full(passages + 1, len(rank)), np.zeros(passages + 1, np.int64)
        np.minimum.at(low, passage[scored], rank[scored])
        np.maximum.at(high, passage[scored], rank[scored])
        top = np.where(low < high, high, 0)[:-1]
        return cls(passage, rank, scored, top, bool(top.any()))

    def add_rows(self, builder: ProgramBuilder, name: str) -> None:
        """Add the rows under which a 0-1 program's test can be given in order.

        They are needed only where one passage holds items of different ranks. Such a passage
        *spans* the ranks between its lowest and highest chosen item. No other item may have a rank
        strictly inside the span, and no two passages may span the step between the same two ranks.
        """
        rank = self.rank
        stepping: dict[int, list[int]] = defaultdict(list)
        covering: dict[int, dict[int, int]] = defaultdict(dict)
        for passage in np.flatnonzero(self.top).tolist():
            items = np.flatnonzero((self.passage == passage) & self.scored)
            own = np.unique(rank[items]).tolist()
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
        for item, passage in enumerate(self.passage.tolist() if covering else []):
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
