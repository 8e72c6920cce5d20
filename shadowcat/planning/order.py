"""An order for item writers: the new items and passages, and the table that describes them."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.bank.exports import attribute_frame
from shadowcat.blueprint.constraints import Total
from shadowcat.design.design import Design
from shadowcat.planning.candidates import Candidates
from shadowcat.planning.enlarging import Description, NewItem, Source
from shadowcat.planning.kinds import Kinds
from shadowcat.planning.model import Counts
from shadowcat.planning.parameters import difficulties, missing_difficulties, with_difficulty

_OWN_COLUMNS = ("count", "difficulty", "passage", "dimension", "top_score", "slope", "rules")


class Order(NamedTuple):
    """The items and passages to write."""

    items: list[NewItem]
    passages: list[Description]


def order_of(source: Source, kinds: Kinds, candidates: Candidates, counts: Counts) -> Order:
    """So many of each candidate. A new passage's items are dealt among its copies."""
    written, passages = source.bank.passage_count, list[Description]()
    copies = {passage: [passage] for passage in range(-1, written)}
    homes = np.array([item.passage for item in candidates.items], int)
    for k, wanted in enumerate(counts.passages.tolist()):
        held = int(counts.items[homes == written + k].sum())
        count = min(max(wanted, 1), held)  # Rounding can leave the two out of step.
        copies[written + k] = [written + len(passages) + copy for copy in range(count)]
        passages += [candidates.passages[k]] * count
    dealt: dict[int, int] = defaultdict(int)
    by_kind: dict[int, list[NewItem]] = defaultdict(list)
    for k in np.repeat(np.arange(len(counts.items)), counts.items).tolist():
        item = candidates.items[k]
        places = copies[item.passage]
        by_kind[candidates.kinds[k]].append(
            item._replace(passage=places[dealt[item.passage] % len(places)])
        )
        dealt[item.passage] += 1
    design = candidates.design
    if design.settings.plan.max_se is None and not source.reads_parameters:
        known = difficulties(source.bank.items)
        for kind, items in by_kind.items():
            present = known[kinds.items[kind].members]
            take_turns = design.controls_exposure and not items[0].description.changed
            wanted = missing_difficulties(
                items[0].parameters, present, len(items), design.population, take_turns=take_turns
            )
            # In a fixed but mixed order, so that no passage gets all the hard ones.
            wanted = np.random.default_rng(0).permutation(wanted)
            by_kind[kind] = [
                item._replace(parameters=with_difficulty(item.parameters, difficulty))
                for item, difficulty in zip(items, wanted.tolist(), strict=True)
            ]
    return Order([item for items in by_kind.values() for item in items], passages)


def to_write(source: Source, design: Design) -> pd.DataFrame:
    """A row for each group of identical new items in the enlarged ``design``."""
    bank, first = design.bank, len(source.bank)
    columns: dict[str, Any] = {}
    cells = attribute_frame(bank.attributes)
    for name in (bank.attributes[key].name for key in source.read["items"].keys):
        columns[f"item_{name}" if name in _OWN_COLUMNS else name] = cells[name].to_numpy()[first:]
    if bank.dimensions > 1:
        strongest = np.abs(bank.items.slopes[first:]).argmax(1)
        columns["dimension"] = np.array(design.dimensions, object)[strongest]
    if (bank.items.categories[first:] > 2).any():
        columns["top_score"] = bank.items.categories[first:] - 1
    columns["difficulty"] = difficulties(bank.items)[first:].round(2) + 0.0
    columns["slope"] = np.linalg.norm(bank.items.slopes[first:], axis=1).round(2)
    homes = bank.passage[first:]
    columns["passage"] = np.array([*bank.passages.ids, ""], object)[homes]
    if bank.passage_count > source.bank.passage_count:
        cells = attribute_frame(bank.passages)
        for name in (bank.passages[key].name for key in source.read["passages"].keys):
            columns[f"passage_{name}"] = np.append(cells[name].to_numpy(), "")[homes]
    table = pd.DataFrame(columns | {"rules": _rules_served(design, first)})
    counted = table.groupby(list(table.columns)).size().reset_index(name="count")
    counted = counted.sort_values("passage", kind="stable", ignore_index=True)
    return counted[["count", *table.columns]]


def _rules_served(design: Design, first: int) -> list[str]:
    """For each item from ``first``, the quotas with a lower bound that count it."""
    served: list[list[str]] = [[] for _ in range(len(design.bank) - first)]
    scored = design.bank.attributes.scored.sum()
    for c in design.blueprint.all_constraints():
        if (
            isinstance(c, Total)
            and c.rule.of == "items"
            and c.lower > 0
            and len(c.members) < scored
        ):
            for item in c.members[c.members >= first].tolist():
                served[item - first].append(c.name)
    return list(map(", ".join, served))
