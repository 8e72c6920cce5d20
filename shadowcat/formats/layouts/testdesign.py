"""TestDesign's item pool: ID, MODEL, then slopes and difficulties packed to the left."""

from collections.abc import Mapping

from shadowcat.attributes import Column
from shadowcat.errors import InputError, suggestion
from shadowcat.formats.layouts import base
from shadowcat.irt.items import Item

_MODELS = ("1PL", "2PL", "3PL", "PC", "GPC", "GR", "4PL")


class TestDesign(base.TableLayout):
    headers = (["ID"], ["MODEL"])

    def metric(self, name: str, stated: float | None) -> float:
        return stated or 1.0

    def fits(self, columns: Mapping[str, Column]) -> bool:
        return "MODEL" in columns and bool(base.numbered(columns, "PAR"))

    def parameters(self, columns: Mapping[str, Column]) -> list[str]:
        if "MODEL" not in columns:
            raise InputError("TestDesign's layout needs a column MODEL")
        keys = list(columns)
        keys = base.series(columns, "PAR", 1) or keys[keys.index("MODEL") + 1 :]
        hint = "TestDesign's layout; if it is a parameter, name it PAR1, PAR2, ..."
        base.refuse_foreign(columns, keys, r"(PRA|APR|PARM|PARAM|PARAMETER)\.?\d+", hint)
        if "D" in columns and set(columns["D"].numbers.tolist()) & {1.7, 1.702}:
            raise InputError("the column D is not read as the metric; set bank.D, and rename it")
        if keys[:2] == ["B", "A"]:
            raise InputError("parameters go by position here, and the slope a must come before b")
        stepped = [model.upper() in (*_MODELS[3:6], *"456") for model in columns["MODEL"].text]
        base.refuse_padding([columns[key] for key in keys], stepped)
        return ["MODEL", *keys]

    def item(self, id_: str, row: base.Row, options: base.Options) -> Item:
        code = row["MODEL"][0].upper()
        model = _MODELS[int(code) - 1] if code in list("123456") else code
        if model not in _MODELS:
            raise InputError(f"there is no MODEL {code!r}{suggestion(code, _MODELS)}")
        values = base.packed(row, [key for key in row if key != "MODEL"])
        size = int(model[0]) if model.endswith("PL") else None
        if size in (2, 3) and values[size:] == [0.0, 1.0][size - 2 :][: len(values) - size]:
            values = values[:size]  # Asymptotes of 0 and 1 change nothing.
        if size and len(values) != size:
            names = "b" if size == 1 else ", ".join(["a", "b", "c", "upper asymptote"][:size])
            raise InputError(f"a {model} item has {size} parameter(s) ({names}), not {len(values)}")
        if model in ("1PL", "PC"):
            values.insert(0, 1.0)
        if size:
            return base.dichotomous(*values)
        return base.polytomous("graded" if model == "GR" else "gpcm", values[0], values[1:])
