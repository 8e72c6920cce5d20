"""The tables of a technical report: for everyone together, and again for each subgroup."""

from collections.abc import Iterable, Sequence

import pandas as pd

from shadowcat.evidence.administration import Administration
from shadowcat.evidence.agreement import agreement_rows
from shadowcat.evidence.blueprint_match import ALL, blueprint_rows, condition_rows
from shadowcat.evidence.lengths import length_rows, stop_rows
from shadowcat.evidence.levels import cut_rows, levels_of
from shadowcat.evidence.pool_use import SCORED, PoolUse
from shadowcat.evidence.precision import decile_rows, score_rows, scores_of
from shadowcat.evidence.sampling import Row
from shadowcat.evidence.subgroups import Groups
from shadowcat.report.technical_cells import BY_GROUP, CONTENTS

TABLES = (*CONTENTS, *(f"{name}{BY_GROUP}" for name in CONTENTS))
# These are written even if they have no rows.
_FIXED = {
    "classification": ["cut", "accuracy", "consistency", "kappa"],
    "subgroups": ["group", "count"],
}


def technical_tables(given: Administration, subgroups: Groups | None) -> dict[str, pd.DataFrame]:
    """Those that apply to this design, by the names of their files."""
    divisions = [Groups.everyone(len(given.examinees)), *([subgroups] if subgroups else [])]
    scores, classifications, pool = scores_of(given), levels_of(given), PoolUse(given)
    totals = [score for score in scores if score.weights is not None]
    blueprints = blueprint_rows(given, classifications, divisions)
    tables = {name: pd.DataFrame(columns=columns) for name, columns in _FIXED.items()}
    tables["item_exposure"] = pool.items()
    for groups, (segments, rules) in zip(divisions, blueprints, strict=True):
        agreements = [agreement_rows(levels, groups) for levels in classifications]
        uses, bins = pool.rows(groups)
        rows: dict[str, list[Row]] = {
            "scores": _chained(score_rows(given, own, groups) for own in totals),
            "subscores": _chained(score_rows(given, own, groups) for own in scores[len(totals) :]),
            "deciles": _chained(decile_rows(own, groups) for own in totals),
            "cuts": _chained(cut_rows(given, own, totals, groups) for own in classifications),
            "classification": _chained(by_cut for by_cut, _ in agreements),
            "levels": _chained(by_level for _, by_level in agreements),
            "segments": segments,
            "attainment": rules,
            "conditions": list(condition_rows(given, groups)),
            "pool": uses,
            "exposure": bins,
            "length": list(length_rows(given, groups)),
            "stop_reasons": list(stop_rows(given, groups)),
        }
        if len(given.design.dimensions) == 1:
            rows["targeting"] = list(pool.targeting(totals[0], groups))
        found = {name: _frame(own) for name, own in rows.items() if own}
        if groups.column is None:
            tables |= {name: own.drop(columns="group") for name, own in found.items()}
        else:
            tables |= {f"{name}{BY_GROUP}": own for name, own in found.items()}
            tables["subgroups"] = _frame(_main_figures(given, groups, rows))
    return {name: tables[name] for name in TABLES if name in tables}


def _chained(parts: Iterable[Iterable[Row]]) -> list[Row]:
    return [row for part in parts for row in part]


def _frame(rows: Sequence[Row]) -> pd.DataFrame:
    """With the columns in the order of the fullest row, since a figure may be lacking in some."""
    return pd.DataFrame(rows, columns=list(max(rows, key=len) | {k: 0 for r in rows for k in r}))


def _main_figures(given: Administration, groups: Groups, rows: dict[str, list[Row]]) -> list[Row]:
    """A row for each group. With several scores or classifications, a figure names its own."""
    counts = pd.Series(groups.codes[given.finished]).value_counts()
    found: dict[str, Row] = {
        name: {"group": name, "count": int(counts.get(k, 0))} for k, name in enumerate(groups.names)
    }

    def take(table: str, figures: dict[str, str], each: str = "", **where: str) -> None:
        own = [row for row in rows[table] if where.items() <= row.items()]
        several = each and len({row[each] for row in own}) > 1
        for row in own:
            for key, name in figures.items():
                name += f"_{row[each]}" if several else ""
                if key in row:
                    found[row["group"]] |= {name: row[key], f"{name}_error": row[f"{key}_error"]}

    def same(names: str) -> dict[str, str]:
        return {name: name for name in names.split()}

    take("scores", same("mean sd rms_se reliability bias rmse"), "score")
    take("classification", same("accuracy consistency kappa"), "classification", cut=ALL)
    take("segments", {"met": "valid_tests"}, segment=ALL, level=ALL)
    take("length", {"mean": "mean_length"}, measure="items")
    take("length", {"mean": "mean_seconds"}, measure="seconds")
    take("pool", same("pool_use top_exposure overlap"), part=SCORED)
    return list(found.values())
