"""The table of mirt's ``mod2values``, which has a row for each parameter."""

import numpy as np

from shadowcat.attributes import column_key
from shadowcat.errors import InputError
from shadowcat.formats.layouts import base
from shadowcat.formats.tables import Table, table_of

COLUMNS = ["ITEM", "CLASS", "NAME", "VALUE"]
# The supported classes, with the model where the parameters' names do not show it.
_CLASSES = {
    **dict.fromkeys(["dich", "graded", "gpcm", "nominal"]),
    "gpcmirt": "gpcm",
    "grsmirt": "graded",
}
_UNSUPPORTED = {
    "fivepl": "5PL items",
    "ideal": "ideal-point items",
    "partcomp": "partially compensatory items",
    "nestlogit": "nested logit items",
    "lrpars": "a latent regression; delete those rows, and state the prior",
}


def by_item(
    table: Table, options: base.Options
) -> tuple[Table, dict[str, str], base.Population | None]:
    """The parameters of the chosen group, with a row for each item."""
    ids, classes, names, values = map(table.need, COLUMNS)
    columns = table.keyed()
    groups = columns["GROUP"].by_text if "GROUP" in columns else {"": np.arange(len(table))}
    chosen = groups[options.group_among(table.source, groups)].tolist()
    numbers = values.quantities(np.isin(np.arange(len(table)), chosen)).tolist()
    items: dict[str, dict[str, str]] = {}
    rows: dict[str, int] = {}
    models: dict[str, str] = {}
    moments: dict[str, list[float]] = {}
    faults = table.faults()
    for k in chosen:
        id_, kind, name = ids.text[k], classes.text[k].lower(), column_key(names.text[k])
        place = f"{table.place(k)} (item {id_})"
        if kind == "grouppars":
            moments.setdefault(name.partition(".")[0], []).append(numbers[k])
            continue
        if id_ not in rows and kind not in _CLASSES:
            meaning = f" ({_UNSUPPORTED[kind]})" if kind in _UNSUPPORTED else ""
            faults.add(place, f"mirt's class {classes.text[k]} is not supported{meaning}")
        if name in items.setdefault(id_, {}):
            faults.add(place, f"{names.text[k]} is given twice")
        items[id_][name] = repr(numbers[k])
        rows.setdefault(id_, table.rows[k])
        if model := _CLASSES.get(kind):
            models[id_] = model
    faults.raise_any()
    keys = dict.fromkeys(name for own in items.values() for name in own)
    cells = {"ID": list(items)} | {
        key: [own.get(key, "") for own in items.values()] for key in keys
    }
    mean, spread = moments.get("MEAN", []), moments.get("COV", [])
    if 0 < len(mean) < len(slopes := base.numbered(keys, "A")):
        raise InputError(
            f"{table.source}: it has {len(slopes)} slopes for {len(mean)} factor(s); products of "
            "factors, as (F1*F2), are not supported"
        )
    population = None
    if mean and len(spread) == len(mean) * (len(mean) + 1) // 2:
        population = base.Population.of(mean, spread, by_row=False)
    return table_of(table.source, cells, list(rows.values())), models, population
