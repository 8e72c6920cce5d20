"""Why a bank that has one valid form has too few."""

import bisect
from collections.abc import Callable

import numpy as np

from shadowcat.assembly.conflict import conflict
from shadowcat.assembly.mend import Change
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Include
from shadowcat.errors import InfeasibleError
from shadowcat.forms.aims import Aim
from shadowcat.forms.joint import Model, Sharing
from shadowcat.forms.search import Search
from shadowcat_solvers import Limits, Stop

_KEYS = "forms.max_use", "forms.max_passage_use", "forms.max_overlap"
_WORDS = (
    "no item is in more than {} form(s)",
    "no passage is in more than {} form(s)",
    "no two forms share more than {} item(s)",
)


def too_many(blueprint: Blueprint, count: int, sharing: Sharing, nodes: int) -> InfeasibleError:
    n = len(blueprint.bank)
    anything = Aim(np.empty(0), np.zeros((1, n)), np.zeros(1))
    # What these force is free of the limits, so dropping one could start a conflict.
    includes = [rule for rule in blueprint.rules if isinstance(rule, Include) and not rule.soft]
    exact = Model(blueprint, sharing).relaxed([anything] * count) is not None

    def search(rules: Blueprint = blueprint, forms: int = count, limits: Sharing = sharing) -> Stop:
        model = Model(blueprint.only([*rules.rules, *includes]), limits)
        found = Search(model, [anything] * forms, "auto", Limits(1.0, min(nodes, 2000)))
        if found.bound == -np.inf:
            return Stop.INFEASIBLE
        return found.solve_whole() if exact else Stop.OPTIMAL

    def first(values: range, fails: Callable[[int], Stop]) -> int:
        return values[
            bisect.bisect(
                values, False, key=lambda v: fails(v) is not Stop.INFEASIBLE, hi=len(values) - 1
            )
        ]

    needed = sharing
    for field, free in zip(Sharing._fields[::-1], (None, count, count), strict=True):
        if search(limits=(fewer := needed._replace(**{field: free}))) is Stop.INFEASIBLE:  # type: ignore[arg-type]
            needed = fewer
    rules, proven = conflict(blueprint, lambda part: search(part, limits=needed))
    named = [k for k, free in enumerate((count, count, None)) if needed[k] != free]
    lines = [f"The bank cannot give {count} forms: these rules cannot all hold."]
    lines += [f"  {rule.place}: {rule.describe()}" for rule in rules]
    lines += [f"  {_KEYS[k]}: {_WORDS[k].format(sharing[k])}" for k in named]
    if not proven:
        lines.append("Some searches timed out, so fewer of them may conflict too.")
    most = first(range(count - 1, 0, -1), lambda forms: search(forms=forms))
    changes = [Change("forms", None, most, f"at most {most} form(s)")]
    for k in named:

        def raised(value: int, field: str = Sharing._fields[k]) -> Stop:
            return search(limits=sharing._replace(**{field: value}))

        least = first(range(blueprint.lengths[-1] + 1 if k == 2 else count + 1), raised)
        if raised(least) is not Stop.INFEASIBLE:
            changes.append(Change(_KEYS[k], None, least, f"{_KEYS[k]} of at least {least}"))
    lines.append(f"What could work: {', or '.join(change.words for change in changes)}.")
    return InfeasibleError(
        "\n".join(lines), [rule.id for rule in rules] + [_KEYS[k] for k in named], changes
    )
