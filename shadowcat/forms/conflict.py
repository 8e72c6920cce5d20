"""Why a bank that has one valid form has too few."""

from bisect import bisect
from typing import Any

import numpy as np

from shadowcat.assembly.conflict import conflict, conflict_lines
from shadowcat.assembly.mend import Change
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Include
from shadowcat.errors import InfeasibleError
from shadowcat.forms.joint import Model, Sharing
from shadowcat.forms.objectives import Objective
from shadowcat.forms.search import Search
from shadowcat_solvers import Limits, Stop

_LIMITS = {
    "items": ("forms.max_use", "no item is in more than {} form(s)"),
    "passages": ("forms.max_passage_use", "no passage is in more than {} form(s)"),
    "overlap": ("forms.max_overlap", "no two forms share more than {} item(s)"),
}


def shortage_error(
    blueprint: Blueprint, count: int, sharing: Sharing, nodes: int
) -> InfeasibleError:
    """The error that names the rules and limits in conflict, and the changes that could help."""
    anything = Objective(np.empty(0), np.zeros((1, len(blueprint.bank))), np.zeros(1))
    # What these force is free of the limits, so dropping one could start a conflict.
    includes = [rule for rule in blueprint.rules if isinstance(rule, Include) and not rule.soft]
    exact = Model(blueprint, sharing).relaxed([anything] * count) is not None

    def search(changes: dict[str, Any], rules: Blueprint = blueprint) -> Stop:
        """Look for forms, with changes to the limits on sharing or to the number of ``forms``."""
        limits = sharing._asdict() | changes
        forms = limits.pop("forms", count)
        model = Model(blueprint.only([*rules.rules, *includes]), Sharing(**limits))
        found = Search(model, [anything] * forms, "auto", Limits(1.0, min(nodes, 2000)))
        if found.bound == -np.inf:
            return Stop.INFEASIBLE
        return found.solve_jointly() if exact else Stop.OPTIMAL

    def first(values: range, key: str) -> int | None:
        """The first value of this change that is not proven infeasible."""
        place = bisect(values, False, key=lambda v: search({key: v}) is not Stop.INFEASIBLE)
        return values[place] if place < len(values) else None

    lifted: dict[str, Any] = {}
    for field, free in (("overlap", None), ("passages", count), ("items", count)):
        if sharing.pools or search(lifted | {field: free}) is Stop.INFEASIBLE:
            lifted[field] = getattr(sharing, field) if sharing.pools else free
    rules, proven = conflict(blueprint, lambda part: search(lifted, part))
    if blueprint.bank.passage_count:  # An included item draws others of its passage in.
        rules += [rule for rule in includes if rule not in rules]
    kind = "pool" if sharing.pools else "form"
    lines = [f"The bank cannot give {count} {kind}s: these rules cannot all hold in each."]
    lines += conflict_lines({rule: rule.meaning for rule in rules}, proven=proven)
    most = first(range(count - 1, 0, -1), "forms")
    ids = [rule.id for rule in rules]
    changes = [Change(f"{kind}s", None, most, f"at most {most} {kind}(s)")]
    for field, (key, words) in _LIMITS.items():
        if field not in lifted:
            ids.append(key)
            lines.append(f"  {key}: {words.format(getattr(sharing, field))}")
            if least := first(range(1, max(count, blueprint.lengths[-1]) + 1), field):
                changes.append(Change(key, None, least, f"{key} of at least {least}"))
    shorter = ", or a lower stop.length" if "stop.length" in ids else ""
    lines.append(f"It takes {', or '.join(change.words for change in changes)}{shorter}.")
    lines.append("Those are proven limits; near them, there may still be no solution.")
    return InfeasibleError("\n".join(lines), ids, changes)
