"""Which items may not be in one test with which."""

import numpy as np
from scipy import sparse

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Total
from shadowcat_solvers.compiled import Bools, Ints


class EnemySets:
    """The sets of items, or of passages, of which the hard rules allow at most one."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._bank = bank = blueprint.bank
        sets = [
            blueprint.columns(c)
            for c in blueprint.constraints
            if isinstance(c, Total) and c.allows_only == 1 and not c.rule.soft
        ]
        members = np.concatenate([np.empty(0, np.int64), *sets])
        entries = np.ones(len(members)), members, np.cumsum([0, *map(len, sets)])
        self._sets = sparse.csr_array(entries, shape=(len(sets), len(bank) + bank.passage_count))

    def of(self, items: Ints | list[int]) -> Bools:
        """The enemies of any of these items."""
        chosen = np.bincount(self._bank.columns_of(items), minlength=self._sets.shape[1]) > 0
        return self._bank.items_of(((self._sets @ chosen) @ self._sets > 0) & ~chosen)
