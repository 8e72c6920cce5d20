"""What binds the order of delivery in one design, before any examinee."""

from typing import NamedTuple

import numpy as np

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
