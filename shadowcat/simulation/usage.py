"""How the bank was used: exposure, overlap and pool use, overall and by ability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.design.design import Design
from shadowcat.errors import warn
from shadowcat.exposure.chances import labels
from shadowcat.exposure.limits import limits_with
from shadowcat.exposure.overlap import overlap_of
from shadowcat.simulation.accuracy import CENTRES
from shadowcat.simulation.batch import Record
from shadowcat_solvers.compiled import Bools, Ints


class BankUse:
    """Running counts of the uses of each item and passage, overall and by band of ability."""

    def __init__(self, design: Design) -> None:
        self._design, bank = design, design.bank
        self._examinees, stated = 0, design.settings.exposure
        self._limits, _ = limits_with(design.blueprint, stated.max_rate_by_ability)
        self._has_limits = bool(design.blueprint.exposure_limits or stated.max_rate_by_ability)
        self._uses = np.zeros(len(bank) + bank.passage_count, np.int64)
        self._by_band = np.zeros((bank.dimensions, len(CENTRES), len(bank)), np.int32)

    def add(self, record: Record, bands: Ints) -> None:
        bank = self._design.bank
        people = np.repeat(np.arange(len(bands)), record.lengths)[record.seen]
        passages, count = bank.passage[items := record.items[record.seen]], bank.passage_count + 1
        entered = np.unique((people * count + passages)[passages >= 0]) % count
        used = np.concatenate([items, record.unscored, len(bank) + entered])
        np.add.at(self._uses, used, 1)
        for counts, own in zip(self._by_band, bands.T, strict=True):
            np.add.at(counts.ravel(), own[people] * len(bank) + items, np.int32(1))
        self._examinees += len(bands)

    def figures(self) -> dict[str, Any]:
        found = self._figures(self._uses[: len(self._design.bank)], np.array(self._examinees))
        if self._has_limits:
            found["over_limit"] = self._over().sum()
        return found

    def _over(self) -> Bools:
        """Which items and passages pass their limits by more than rounding explains."""
        return self._uses - self._limits * self._examinees > max(2, 0.01 * self._examinees)

    def tables(self, by_ability: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The tables of exposure, and ``by_ability`` with the figures of exposure added."""
        bank = self._design.bank
        people = by_ability["examinees"].to_numpy()
        counts = self._by_band.reshape(len(people), -1)
        rows, items = np.nonzero(counts)
        used = by_ability[["dimension", "ability"]].iloc[rows].reset_index(drop=True)
        used = used.assign(item=bank.id_array[items], count=counts[rows, items])
        by_ability = by_ability.assign(**self._figures(counts, people))
        tables = {
            "exposure": self._rates("item", bank.ids, 0),
            "exposure_by_ability": used.assign(rate=used["count"] / people[rows]),
            "by_ability": by_ability[people > 0].reset_index(drop=True),
        }
        if bank.passage_count:
            tables["passage_exposure"] = self._rates("passage", bank.passages.ids, len(bank))
        return tables

    def warn_of_overexposure(self, name: str) -> None:
        if self._over().any():
            worst = int((self._uses - self._limits * (n := self._examinees)).argmax())
            kind, id_ = labels(self._design.bank)[worst]
            warn(
                f"{name}: {kind} {id_} has the exposure rate {self._uses[worst] / n:.3f}, over "
                f"its limit of {self._limits[worst]:g}, since hard rules outrank exposure limits"
            )
        most, overlap = self._design.settings.exposure.max_overlap, self.figures()["overlap"]
        if most is not None and overlap > most + 1 / max(self._examinees, 1):
            warn(
                f"{name}: the overlap is {overlap:.3f}, over its limit of {most:g}, since hard "
                "rules outrank exposure limits"
            )

    def _figures(self, uses: Any, people: Any) -> dict[str, Any]:
        counts = uses[..., self._design.bank.attributes.scored].astype(float)
        return {
            "top_exposure": counts.max(-1) / np.maximum(people, 1),
            "pool_use": (counts > 0).mean(-1),
            "overlap": overlap_of(counts, people),
        }

    def _rates(self, kind: str, ids: Sequence[str], first: int) -> pd.DataFrame:
        counts, limits = self._uses[first:][: len(ids)], self._limits[first:][: len(ids)]
        table = pd.DataFrame({kind: ids, "count": counts, "rate": counts / self._examinees})
        if self._has_limits:
            table["limit"] = np.where(np.isinf(limits), np.nan, limits)
        return table
