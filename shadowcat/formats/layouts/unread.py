"""Checks on the columns that a layout does not read, which would otherwise become attributes."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from shadowcat.attributes import MISSING, Column, is_error
from shadowcat.errors import InputError
from shadowcat.formats.tables import Table
from shadowcat.irt.items import GRADED, Item

# The names under which parameters come, as patterns for a column's key.
GUESSING = (
    r"(.*\.)?(GUESS|ASYMPTOTE).*|LOWER|(C|G)\.(EST|PAR|VAL).*|(IRT|PAR.*)\.?C"
    r"|GUSSNG|PSEUDO\.?(GUESS.*|CHANCE)|LOGIT\.?[CG]"
)
SLOPE = r"(.*\.)?(SLOPE|DISCRIM).*|DISC|DSCRMN|ALPHA\.?\d*|A\.?(EST|PAR|VAL).*|(IRT|PAR.*)\.?A"
STEP = r"(TAU|STEP|THRESHOLD|DELTA|DJ|CB)\.?\d+"
UPPER = (
    r"UPPER(\.?ASYM.*)?|SLIP(PING|PAGE)?|INATTENTION|CARELESS(NESS)?|LOGIT\.?U"
    r"|U\.(EST|PAR|VAL).*|(IRT|PAR.*)\.U"
)
# Each model's keys, and a column that comes with them. Attributes have such names too, but then
# they hold whole numbers or text.
_OTHER_MODELS = [
    (r"LOG\.?S|S|ASYMMETRY", "ID", "the 5PL model"),
    (r"T\d+", "B1", "the unfolding model ggum"),
    (r"(LOG\.)?RHO\d+", "ID", "an unfolding model"),
    (r"ETA\d+|LOG\.LAMBDA\d+", "LOG.LAMBDA1", "the unipolar log-logistic model"),
    (r"S\d+", "S3", "a spline model"),
    (r"OMEGA|XI\d+", "XI1", "the monotone polynomial model"),
    (r"(LOG\.)?D\d+\.\d+", "ID", "partially compensatory items"),
]
_DOUBTFUL = r"AK\d+(\.\d+)?|(BETAJ?|DELTAJ|THRESH?|INTERCEPT|GAMMA|SLOPE)\.?\d+"
# Words that say how a parameter was estimated or scaled, and not which one it is.
_QUALIFIER = (
    r"HAT|EST(IMATED?)?|PAR(A?M|AMETER)?S?|VAL(UE)?|COEF+|IRT|ITEM|[1-4]PLM?|GPCM|PCM|GRM|RASCH"
    r"|LOGISTIC|NORMAL|M?MLE?|EAP|MAP|FINAL|NEW|OLD|(CALIBRAT|EQUAT|SCAL|FIX)ED|BANK|[IJ]|20\d\d"
)
# Names that ordinary attributes have too, but not with probabilities in them.
_ASYMPTOTES = {
    "GUESSING": r"[CG]|GS|(LOW(ER)?\.?)?ASYM(PT?)?|PSEUDO|FLOOR|LOWER\.?(BOUND|LIMIT)?"
    r"|(PSEUDO|P|PROB)?\.?(GUESS|CHANCE)(\.?(LEVEL|PROB.*|RATE|SCORE))?",
    "UPPER": r"U|CEILING|UPPER\.?(BOUND|LIMIT)?",
}
_STEP_WORD = (
    r"TAU|STEP|THR(ESH?(OLD)?)?|DELTA|BOUNDARY|TRANSITION|CATGR|EXTRMT|A?XSI|INTERCEPT"
    r"|DIFF(ICULTY)?|LOC(ATION)?|BETA|[BD]"
)
_STEP_NAME = re.compile(
    rf"(?=.*\b({_STEP_WORD})\b)(?=.*\b\d\d?\b)"
    rf"(({_STEP_WORD}|CAT(EGORY)?|SCORE|MEASURE|ANDRICH|THURSTON\w+|\d\d?|ST|ND|RD|TH)\b ?)+"
)
# A row of standard errors or confidence limits, with what stands before and after its label.
_ERROR_ROW = re.compile(r"(.*[._ ]|)(SE|CI[._]\d+(?:\.5)?)((?:\.*\d+)?)")
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)? ?%?", re.IGNORECASE)

_MODEL_COLUMN = re.compile(r"((IRT|ITEM)\.?)?MODEL(\.?(NAME|TYPE))?")
_TYPE_COLUMN = re.compile(r"((IRT|ITEM)\.?)?(TYPE|CLASS)")  # More often the item's format.
_GRADED = {"graded", "grm", "gr", "gradedresponse", "grsm", "grsmirt", "mgrm"}
_PARTIAL_CREDIT = {"gpcm", "gpc", "pcm", "pc", "rsm", "gpcmirt", "partialcredit", "nominal", "nrm"}
_DICHOTOMOUS = re.compile(r"m?([1-4])plm?u?|dich|dichotomous")
_UNSUPPORTED = re.compile(
    r"5pl|fivepl|cll|ull|ideal(point)?|ggum|g?(hcm|alm|sslm|paralla)|luo2001|lca|sequential|tutz"
    r"|pc([1-3]pl|graded)|partcomp|[2-4]plu?nrm|nestlogit|(mono)?spline|monopoly"
)


def refuse_parameters(
    columns: Mapping[str, Column], own: Collection[str], pattern: str, hint: str, doubtful: str = ""
) -> None:
    """Refuse a column that looks like a parameter and is not among the layout's ``own``.

    Parameters
    ----------
    pattern
        The keys that mean a parameter if the column holds any number.
    hint
        The layout's name, and what the user can do.
    doubtful
        The keys that mean a parameter only if some number in the column is not whole.
    """
    for key, column in columns.items():
        if key in own or key == "ID":
            continue
        for names, companion, model in _OTHER_MODELS:
            named = companion in columns and re.fullmatch(names, key)
            if named and _holds_numbers(column, whole=key == "LOGS"):
                raise InputError(
                    f"the column {column.name} is a parameter of {model}, which is not supported; "
                    "if it is an attribute, rename it with bank.columns or --column"
                )
        sure = bool(re.fullmatch(f"{pattern}|{STEP}", key))
        alias = _usual_name(key, column, own)
        likely = re.fullmatch(f"{doubtful}|{_DOUBTFUL}", key) or (
            alias and re.fullmatch(f"{pattern}|{doubtful}|{STEP}", alias)
        )
        # R and pandas read a second column g as g.1.
        first = columns.get(key[:-2]) if key.endswith(".1") and key[:-2] in own else None
        again = first is not None and first.text != column.text
        if (sure or likely or again) and _holds_numbers(column, sure):
            raise InputError(f"the column {column.name} is not part of {hint}")


def _usual_name(key: str, column: Column, own: Collection[str]) -> str | None:
    """The parameter that a column such as ``c_hat`` or ``tau.Cat1`` would be, if any."""
    bare = ".".join(word for word in key.split(".") if not re.fullmatch(_QUALIFIER, word))
    bare = re.sub(r"^([ACGU])(HAT|[34]PL)$", r"\1", bare)
    for name, pattern in _ASYMPTOTES.items():
        if re.fullmatch(pattern, bare) and not (np.abs(column.numbers - 0.5) > 0.5).any():
            return name
    # Beside the layout's own steps, such a column is a copy for the rules.
    if not any(re.fullmatch(r"(B|D|PAR|BETAJ|DELTAJ?)\.?\d+", each) for each in own):
        andrich = "B" in own and re.fullmatch(r"F\d", bare) and (column.numbers < 0).any()
        if andrich or _STEP_NAME.fullmatch(" ".join(re.findall(r"[A-Z]+|\d+", bare))):
            return "STEP1"
    return "SLOPE" if bare == "A" else None


def refuse_stacked_errors(table: Table) -> None:
    """Refuse the rows of standard errors or confidence limits in mirt's stacked ``coef``."""
    for column in table.columns:
        if not np.isnan(column.numbers[0]) or not re.search("SE|CI[._]", "".join(column.text)):
            continue
        labels = column.by_text
        rows = list(filter(None, map(_ERROR_ROW.fullmatch, labels)))
        for found in rows:
            before, label, after = found.groups()
            # An item can be called SE1, so the row of its estimates must be there too.
            paired = before[:-1] in labels and 2 * len(rows) >= len(table)
            if f"{before}par{after}" in labels or (
                column.name.upper() == "ID" and (paired or label.endswith(".5"))
            ):
                raise InputError(
                    f"{column.place(labels[found[0]][0])}: {found[0]!r} marks standard "
                    "errors or confidence limits, not an item. Keep only the rows of estimates, as "
                    "coef(fit, simplify = TRUE)$items does; or if it is an item, rename it"
                )


def _holds_numbers(column: Column, whole: bool) -> bool:
    """Numbers in any spelling, or errors in their place. Whole ones count only with ``whole``."""
    if (column.numbers[np.isfinite(column.numbers)] % 1 > 0).any():
        return True
    return any(
        (_NUMBER.fullmatch(text) and (whole or np.isnan(column.numbers[at[0]])))
        or (whole and is_error(text))
        for text, at in column.by_text.items()
    )


def refuse_unnamed(table: Table) -> None:
    """Refuse decimals under no heading, but for the first column, which holds row names."""
    for column in table.columns[1:]:
        if re.fullmatch(r"\W*|Unnamed: [1-9]\d*", column.name) and _holds_numbers(column, False):
            index = int(column.missing.argmin())
            raise InputError(
                f"{column.place(index)}: {column.text[index]!r} is in a column with no name; "
                "name the column, or delete it"
            )


def refuse_other_metric(columns: Mapping[str, Column], own: Collection[str], D: float) -> None:
    """Refuse a column of scaling constants that differ from the ``D`` in use."""
    for key, column in columns.items():
        if key not in own and re.fullmatch(r"D|(D\.)?(SCAL(E|ING)|METRIC|CONST(ANT)?)(\..+)?", key):
            values = set(column.by_number)
            normal = values & {1.7, 1.701, 1.702} and values <= {1, 1.7, 1.701, 1.702}
            if normal and not np.allclose(list(values), D, rtol=0.002):
                raise InputError(
                    f"the column {column.name} is not read as the metric, which would be D = "
                    f"{D:g}; set bank.D, or multiply the slopes by the column and delete it"
                )


def model_columns(columns: Mapping[str, Column]) -> list[Column]:
    """The columns that name each item's model."""

    def known(text: str) -> bool:
        name = _plain(text)
        named = _DICHOTOMOUS.fullmatch(name) or _UNSUPPORTED.fullmatch(name)
        return bool(named) or name in _GRADED | _PARTIAL_CREDIT | {"rasch"}

    return [
        column
        for key, column in columns.items()
        if _MODEL_COLUMN.fullmatch(key)
        or (
            _TYPE_COLUMN.fullmatch(key)
            and all(map(known, cells := column.by_text.keys() - MISSING))
            and cells - {"GR", "PC"}  # A gridded response, for one.
        )
    ]


def require_model(column: Column, index: int, item: Item, given: int) -> None:
    """Refuse an item that was read as another model than the one that its row names.

    ``given`` counts the parameters in the row, apart from an upper asymptote.
    """
    name, steps = _plain(column.text[index]), len(item.intercepts)
    size = _DICHOTOMOUS.fullmatch(name)
    if _UNSUPPORTED.fullmatch(name):
        cause = "which is not supported"
    elif steps > 1 and (size or name in (_PARTIAL_CREDIT if item.model == GRADED else _GRADED)):
        kind = "graded" if item.model == GRADED else "partial-credit"
        cause = f"but its parameters were read as those of a {kind} item"
    elif item.lower and (name == "rasch" or (size and size[1] in ("1", "2"))):
        cause = "which has no guessing parameter"
    elif name in ("3pl", "3plm", "m3pl") and not item.lower and given < len(item.slopes) + 2:
        cause = "but it has no guessing parameter; if that is 0, write 0"
    else:
        return
    raise InputError(f"its {column.name} is {column.text[index]}, {cause}")


def size_columns(columns: Mapping[str, Column]) -> list[Column]:
    """The columns that count each item's score categories, as PROsetta and irtQ name them."""
    return [column for key, column in columns.items() if re.fullmatch(r"N\.?CATS?|CATS", key)]


def require_size(column: Column, index: int, item: Item) -> None:
    """Refuse an item that was read with another number of scores than its row states."""
    if (stated := column.numbers[index]) >= 2 and stated != (scores := len(item.intercepts) + 1):
        raise InputError(
            f"its {column.name} is {stated:g}, but its parameters give {scores} score categories"
        )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
