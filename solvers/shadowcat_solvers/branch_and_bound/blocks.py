"""Finds the blocks of a program.

A *block* is a leader, such as a passage's column, with members that are 0 unless it is 1, and of
which it then takes between a fewest and a most. It has one or more alternatives; see `Alternative`.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints
from shadowcat_solvers.program import Alternative, Program

# The entries of a block in `Blocks.table`.
LEADER, FEWEST, MOST, FIRST, ALTERNATIVES, END = range(6)


class Blocks(NamedTuple):
    """The blocks, which share no column."""

    table: Ints
    # From a block's FIRST on, its members and helpers. From ALTERNATIVES to END, for each one: the
    # number of its helpers, that of its members, the helpers and the members.
    lists: Indices
    inner: Bools  # The rows that say no more than a block does.


def find_blocks(program: Program, priority: Ints) -> Blocks:
    """From the rows that compare a count of ordinary columns with a multiple of a leading one."""
    matrix, n = program.matrix, len(priority)
    sizes, negative = np.diff(matrix.indptr), matrix < 0
    compares = ones_among(matrix, priority == 0) == sizes - 1
    compares &= negative @ (priority > 0).astype(np.int64) == 1
    leader, multiple = negative @ np.arange(n) * compares, -(matrix.minimum(0) @ np.ones(n))
    caps, floors = compares & (program.row_upper == 0), compares & (program.row_lower == 0)
    stated = defaultdict(list)
    for alternative in program.alternatives:
        stated[alternative.leader].append(alternative)

    owner, is_helper = np.full(n, -1), np.zeros(n, bool)
    entries, lists, widths = list[int](), list[int](), list[int]()
    for row in np.flatnonzero(caps)[np.argsort(-sizes[caps], kind="stable")].tolist():
        if owner[leader[row]] >= 0:
            continue
        own = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]].astype(np.int64)
        if (owner[own] >= 0).any():
            continue
        members = own[own != leader[row]]
        ways = stated[leader[row]] or [Alternative(leader[row], own[:0], members)]
        helpers = list({column: 0 for way in ways for column in way.helpers.tolist()})
        owner[own] = owner[helpers] = len(widths)
        is_helper[helpers] = True
        widths.append(len(own))
        entries += leader[row], 0, min(int(multiple[row]), len(members)), len(lists)
        lists += *members.tolist(), *helpers
        entries.append(len(lists))
        for way in ways:
            lists += (
                len(way.helpers),
                len(way.members),
                *way.helpers.tolist(),
                *way.members.tolist(),
            )
        entries.append(len(lists))
    table = np.array(entries, np.int64).reshape(-1, 6)
    if not widths:
        return Blocks(table, np.array(lists, np.uint32), np.zeros(len(sizes), bool))

    block = owner[matrix.indices[np.minimum(matrix.indptr[:-1], matrix.nnz - 1)]]
    strays = owner[matrix.indices] != np.repeat(block, sizes)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    within = (block >= 0) & (np.bincount(rows, strays, len(sizes)) == 0)
    compares &= within & (leader == table[block, LEADER])
    floors &= compares & (sizes == np.array(widths)[block])
    np.maximum.at(table[:, FEWEST], block[floors], np.ceil(multiple[floors]).astype(np.int64))
    loose = caps & (multiple >= np.minimum(table[block, MOST], sizes - 1))
    implied = ((program.row_lower == -np.inf) | floors) & ((program.row_upper == np.inf) | loose)
    inner = (compares & implied) | (within & (abs(matrix) @ is_helper > 0))
    return Blocks(table, np.array(lists, np.uint32), inner)


def ones_among(matrix: sparse.csr_array, columns: Bools) -> Floats:
    """How many of these columns have the coefficient 1 in each row."""
    ones = sparse.csr_array((1.0 * (matrix.data == 1), matrix.indices, matrix.indptr), matrix.shape)
    return np.asarray(ones @ columns)
