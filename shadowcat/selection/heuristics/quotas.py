"""A blueprint as the heuristics see it: quotas to pace, and a schedule for any order.

Columns are the items, then the passages.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat.assembly.linear import linear_rows
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.constraints import Average, Bundle, Total
from shadowcat.blueprint.rules import Length
from shadowcat_solvers import Program, ProgramBuilder
from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints


class Lists(NamedTuple):
    """A sparse matrix, by row."""

    start: Indices
    other: Indices
    amount: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array | sparse.csc_array) -> "Lists":
        rows = sparse.csr_array(matrix)
        return cls(rows.indptr.astype(np.uint32), rows.indices.astype(np.uint32), rows.data)


class Quotas(NamedTuple):
    """Each row is scaled so that a typical member adds 1."""

    members: Lists
    memberships: Lists  # The same by column.
    lower: Floats
    upper: Floats
    weight: Floats
    counts: Bools  # Whether every member adds exactly 1.
    hard: Bools
    bundle: Bools  # Whether the lower bound waits for the first member.
    of_passages: Bools
    slots: Floats  # The test's length, or its number of passages.
    usual: Floats  # [k, row]: what the k-th slot adds on average.
    # [k, row]: what the slots after the k-th add on average, at least and at most.
    expected: Floats
    least: Floats
    most: Floats


class Structure(NamedTuple):
    """What the heuristics obey outright."""

    length: int
    passage: Ints
    rank: Ints
    window: Ints  # What is scheduled at each position.
    allowed: Floats  # 0 for an excluded column.
    enemies: Lists
    enemy_sets: Lists  # The same by column.
    fewest_items: Floats  # In each passage.
    most_items: Floats
    usual_items: float
    fewest_passages: float
    most_passages: float


def view(blueprint: Blueprint, example: Ints, length: int) -> tuple[Quotas, Structure]:
    """For a test of this length. ``example`` is a valid test, which sets the schedule of ranks."""
    bank = blueprint.bank
    n, columns = len(bank), len(bank) + len(bank.passages)
    quotas, enemies = ProgramBuilder(), ProgramBuilder()
    quotas.add_columns(columns)
    enemies.add_columns(columns)
    allowed = np.ones(columns)
    forced = np.zeros(columns)
    facts = []
    fewest, most = 0.0, float(len(bank.passages))
    for constraint in blueprint.constraints:
        rule, members = constraint.rule, blueprint.columns(constraint)
        fact = rule.weight, not rule.soft, isinstance(constraint, Bundle), rule.of == "passages"
        if isinstance(constraint, Bundle):
            quotas.add_row(constraint.name, members, 1, lower=len(members))
            facts.append(fact)
        if isinstance(rule, Length) or not isinstance(constraint, Total | Average):
            continue
        if isinstance(constraint, Total) and not rule.soft:
            lower, upper = constraint.bounds(length)
            if constraint.allows_only == 0:
                allowed[members] = 0
                continue
            if constraint.allows_only == 1:
                enemies.add_row(constraint.name, members, 1)
                continue
            if constraint.counts and rule.of == "passages" and len(members) == len(bank.passages):
                fewest, most = max(fewest, lower), min(most, upper)
                continue
            if constraint.counts and lower >= len(members):
                forced[members] = 1
                continue
        for row in linear_rows(constraint, length):
            unit = row.unit
            quotas.add_row(
                constraint.name, members, row.amounts / unit, row.lower / unit, row.upper / unit
            )
            facts.append(fact)

    # What is forced in brings its passage, and shuts out its enemies.
    forced[n + np.setdiff1d(bank.passage[forced[:n] > 0], [-1])] = 1
    for column in np.flatnonzero(forced):  # A row each, as each has its own last chance.
        quotas.add_row("included", [column], 1, lower=1)
        facts.append((1.0, True, False, bool(column >= n)))
    sets = enemies.build().matrix
    allowed[(sets.T @ (sets @ forced) > 0) & (forced == 0)] = 0
    allowed[:n] *= np.append(allowed[n:], 1)[bank.passage]

    passages = len(np.setdiff1d(bank.passage[example], [-1]))
    window = _schedule(blueprint.order.rank, bank.passage >= 0, example, length)
    structure = Structure(
        length,
        bank.passage,
        blueprint.order.rank,
        window,
        allowed,
        Lists.of(sets),
        Lists.of(sets.T),
        *blueprint.passage_sizes(soft=True),
        float((bank.passage[example] >= 0).sum() / max(passages, 1)),
        float(fewest),
        float(most),
    )
    return _paced(
        quotas.build(), np.array(facts, float).reshape(-1, 4), structure, passages
    ), structure


def _schedule(rank: Ints, inside: Bools, example: Ints, length: int) -> Ints:
    """For each position: the lowest and highest rank, and 1 for passages, 0 for lone items.

    To leave a rank closes it for good, so each stays open as long as in the example. Passages come
    first within a rank, as lone items are the better means of mending quotas at the end. Past the
    example's end anything of the ranks left will do, which is marked -1.
    """
    high, kind = np.full(length, rank.max()), np.full(length, -1)
    model = example[np.lexsort((~inside[example], rank[example]))][:length]
    if len(model) == length:
        high[:-1], kind[:] = rank[model][:-1], inside[model]
    else:
        high[: len(model)] = rank[model]
    return np.column_stack([np.minimum(np.append(0, high[:-1] + 1), high), high, kind])


def _paced(rows: Program, facts: Floats, structure: Structure, passages: int) -> Quotas:
    """Work out what later slots can add, from the columns that each is scheduled to draw on."""
    matrix = rows.matrix
    n = len(structure.rank)
    rank = structure.rank
    weight, hard, bundle, of_passages = np.ascontiguousarray(facts.T)
    by_column, open_ = matrix.tocsc(), structure.allowed > 0
    slots = np.zeros((3, structure.length + 2, matrix.shape[0]))
    windows, which = np.unique(structure.window, axis=0, return_inverse=True)
    draws = []
    for w, (low, high, kind) in enumerate(windows):
        suits = (low <= rank) & (rank <= high) & ((kind < 0) | ((structure.passage >= 0) == kind))
        draws.append((np.flatnonzero(open_[:n] & suits), np.flatnonzero(which == w)))
    draws.append((n + np.flatnonzero(open_[n:]), np.arange(passages)))
    for columns, positions in draws:
        if len(columns) and matrix.shape[0]:
            part = by_column[:, columns]
            figures = part.mean(axis=1), part.min(axis=1).toarray(), part.max(axis=1).toarray()
            slots[:, positions] += np.array([np.ravel(figure) for figure in figures])[:, None]
    later = np.ascontiguousarray(slots[:, ::-1].cumsum(1)[:, ::-1][:, 1:])
    counts = np.array(
        [(row == 1).all() for row in np.split(matrix.data, matrix.indptr[1:])[:-1]], bool
    )
    return Quotas(
        Lists.of(matrix),
        Lists.of(matrix.T),
        rows.row_lower,
        rows.row_upper,
        weight,
        counts,
        hard > 0,
        bundle > 0,
        of_passages > 0,
        np.where(of_passages, passages, structure.length).astype(float),
        slots[0],
        *later,
    )
