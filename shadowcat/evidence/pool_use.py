"""Exposure in bins, pool use and overlap: of the whole pool, each segment, and the passages."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from shadowcat.evidence.administration import Administration
from shadowcat.evidence.precision import Score, correlation
from shadowcat.evidence.sampling import BLOCKS, Row, half_sampled, means
from shadowcat.evidence.subgroups import Groups
from shadowcat.exposure.overlap import overlap_of
from shadowcat_solvers.compiled import Floats, Ints

SCORED = "scored items"
# Each holds the rates above the bound before it, up to its own.
BINS = {"unused": 0, "0-20%": 20, "20-40%": 40, "40-60%": 60, "60-80%": 80, "80-100%": 100}


class PoolUse:
    """Who saw which item and passage. Every test counts, since an unfinished one exposes too."""

    def __init__(self, given: Administration) -> None:
        self._given, bank = given, given.design.bank
        rows, recorded = given.responses
        seen = recorded.where(~recorded.unreached)
        self._places = np.full(len(given.examinees), -1)
        self._places[rows] = np.arange(len(rows))
        ones, starts = np.ones(len(seen.items), bool), seen.starts
        starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts  # Or items are copied.
        self._seen = sparse.csr_array((ones, seen.items, starts), (len(rows), len(bank)))
        inside = np.flatnonzero((bank.passage >= 0) & bank.attributes.scored)
        self._passages = sparse.csr_array(
            (np.ones(len(inside), bool), (inside, bank.passage[inside])),
            (len(bank), bank.passage_count),
        )
        scored, segments = bank.attributes.scored, bank.attributes.segments
        masks = {SCORED: scored} | {f"segment {n}": own & scored for n, own in segments.items()}
        masks["field-test items"] = ~scored
        parts = {name: np.flatnonzero(mask) for name, mask in masks.items()}
        parts["passages"] = len(bank) + np.unique(bank.passage[inside])
        self._parts = {name: own for name, own in parts.items() if len(own)}

    def _blocks(self, rows: Ints, *, everyone: bool) -> Floats:
        """For `BLOCKS` shares of these examinees: each column's uses, and last their number."""
        size, passages = self._passages.shape
        blocks = np.zeros((BLOCKS, size + passages + 1))
        for k in range(min(BLOCKS, len(rows))):
            places = self._places[rows[k::BLOCKS]]
            seen = self._seen[places[places >= 0]]
            blocks[k, :size] = np.bincount(seen.indices, minlength=size)
            blocks[k, size:-1] = np.bincount((seen @ self._passages).indices, minlength=passages)
            blocks[k, -1] = len(places)
        if everyone:  # Items that were shown and never answered are in no response.
            unanswered = self._given.results.exposure["count"] - blocks[:, :size].sum(0)
            blocks[:, :size] += np.asarray(unanswered) / BLOCKS
        return blocks

    def rows(self, groups: Groups) -> tuple[list[Row], list[Row]]:
        """For each group and part of the pool: its use, and the items in each bin of exposure."""
        uses, bins = [], []
        for group, rows in groups.members(np.ones(len(self._places), bool)):
            blocks = self._blocks(rows, everyone=groups.column is None)
            for part, columns in self._parts.items():
                own, about = blocks[:, [*columns, -1]], {"group": group, "part": part}
                uses.append(about | {"size": len(columns)} | half_sampled(_use, own))
                for name in BINS:
                    found = half_sampled(partial(_in_bin, name), own)
                    bins.append(about | {"bin": name} | found | {"items": int(found["items"])})
        return uses, bins

    def items(self) -> pd.DataFrame:
        """Each item's exposure, with its binomial error."""
        table = self._given.results.exposure.copy()
        errors = np.sqrt(table["rate"] * (1 - table["rate"]) / max(len(self._places) - 1, 1))
        table.insert(3, "rate_error", errors)
        return table

    def targeting(self, score: Score, groups: Groups) -> Iterator[Row]:
        """How the mean difficulty of a test's items follows the score, in one dimension."""
        bank, stated = self._given.design.bank, self._given.design.settings.reporting
        steps = bank.items.difficulties()
        steps = np.ma.masked_invalid(steps).mean(1).filled(0) * bank.items.directions()
        own = steps if stated is None else stated.slope * steps + stated.intercept
        scored = bank.attributes.scored
        totals, counts = (self._seen @ np.column_stack([own * scored, scored]))[self._places].T
        of_pool = np.nan if self._given.withheld[scored].any() else own[scored].mean()
        for group, rows in groups.members(score.known & (counts > 0)):
            tests = totals[rows] / counts[rows]
            found = {"group": group, "pool_difficulty": of_pool}
            found |= means(test_difficulty=tests, mean_score=score.values[rows])
            yield found | correlation("correlation", tests, score.values[rows])


def _use(sums: Floats) -> dict[str, Floats]:
    uses, people = sums[:, :-1], sums[:, -1]
    return {
        "pool_use": (uses > 0).mean(1),
        "top_exposure": uses.max(1) / people,
        "overlap": overlap_of(uses, people),
    }


def _in_bin(name: str, sums: Floats) -> dict[str, Floats]:
    percents = 100 * sums[:, :-1] / np.maximum(sums[:, -1:], 1)
    bins = np.searchsorted(list(BINS.values())[:-1], percents - 1e-9)
    inside = bins == list(BINS).index(name)
    return {"items": inside.sum(1), "share": inside.mean(1)}
