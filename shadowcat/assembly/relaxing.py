"""Blueprints with their hard rules made soft, for when no test can meet them all."""

from dataclasses import replace

from shadowcat.assembly.linear import linear_rows
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Average, Constraint, Total
from shadowcat.blueprint.rules import AllOrNone, Count, Enemies, Exclude, Include, Length, Order

_ALREADY_SOFT = 1e-3  # Beside a hard rule's weight.


def least_violation(blueprint: Blueprint, length: int) -> Blueprint:
    """To deliver what can be delivered. Exclusions, enemies and order stay hard.

    A missing item costs more than any rules that it could break.
    """
    constraints = []
    for c in _besides_length(blueprint):
        if c.rule.soft:
            c = _priced(c, _ALREADY_SOFT * c.rule.weight)
        elif not (
            isinstance(c.rule, Order) or (isinstance(c, Total) and c.allows_only is not None)
        ):
            c = _priced(c, c.rule.weight / _unit(c, length))
        constraints.append(c)
    wanted = Count(min=length, soft=True, weight=2 * sum(rule.weight for rule in blueprint.rules))
    return _with_length(blueprint, constraints, wanted, length)


def least_change(blueprint: Blueprint) -> Blueprint:
    """To find a mend: moving a bound by one typical item costs 1, and dropping a rule much more."""
    hard = [c for c in _besides_length(blueprint) if not c.rule.soft]
    lengths, constraints = [rule.range for rule in blueprint.rules if isinstance(rule, Length)], []
    shortest, longest = max(low for low, _ in lengths), min(high for _, high in lengths)
    for c in hard:
        if isinstance(c.rule, Include | Exclude | Enemies | AllOrNone):
            c = _priced(c, 10.0)
        elif not isinstance(c.rule, Order):
            c = _priced(c, 1 / _unit(c, int(shortest)))
        constraints.append(c)
    # Slightly dearer, since the length is what users are least willing to change.
    wanted = Count(min=min(shortest, longest), max=longest, soft=True, weight=1.1)
    return _with_length(blueprint, constraints, wanted, int(min(3 * longest, len(blueprint.bank))))


def _besides_length(blueprint: Blueprint) -> list[Constraint]:
    return [c for c in blueprint.constraints if not isinstance(c.rule, Length)]


def _unit(constraint: Constraint, length: int) -> float:
    rows = linear_rows(constraint, length) if isinstance(constraint, Total | Average) else []
    return rows[0].unit if rows else 1.0


def _priced(constraint: Constraint, price: float) -> Constraint:
    return replace(constraint, rule=replace(constraint.rule, soft=True, weight=price))


def _with_length(
    blueprint: Blueprint, constraints: list[Constraint], wanted: Count, longest: int
) -> Blueprint:
    bank = blueprint.bank
    constraints = [*Length(max=longest).bind(bank), *wanted.bind(bank), *constraints]
    return Blueprint(bank, tuple(c.rule for c in constraints), tuple(constraints))
