"""The whole program as arrays, with the structure that the search makes use of."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints
from shadowcat_solvers.program import Program, largest_coefficients

NEVER = -1  # The priority of a variable that is not branched on.


class Model(NamedTuple):
    """What never changes from round to round.

    A *block* is a leading column, such as a passage's, with columns that are 0 unless it is 1, and
    of which it then takes between a fewest and a most.
    """

    start: Indices  # These three are the scaled coefficients, as in `Matrix`.
    other: Indices
    value: Floats
    ranges: Floats  # [row]: its scale, and the least and most that its coefficients allow.
    priority: Ints  # Of each column, then each row.
    blocks: Ints  # [block]: its leader, a row that holds all of its columns, the fewest, the most.
    inner: Bools  # The rows that say no more than a block does.


def model_of(program: Program) -> Model:
    """Each row is scaled by a power of two, which is exact."""
    rows = program.matrix
    largest = largest_coefficients(rows)
    scale = 2.0 ** -np.ceil(np.log2(np.where(largest > 0, largest, 1)))
    rows = sparse.csr_array(sparse.diags_array(scale) @ rows)
    rows.sort_indices()
    columns = rows.tocsc()
    least, most = rows.minimum(0) @ program.upper, rows.maximum(0) @ program.upper
    priority = np.where(program.binary, program.priority - program.priority.min(initial=0), NEVER)
    return Model(
        np.concatenate([columns.indptr, rows.nnz + rows.indptr[1:]]).astype(np.uint32),
        np.concatenate([columns.indices, rows.indices]).astype(np.uint32),
        np.concatenate([columns.data, rows.data]),
        np.column_stack([scale, least, most]),
        np.append(priority, _row_priorities(program.matrix, priority)),
        *_blocks(program, priority),
    )


def _ones_among(matrix: sparse.csr_array, columns: Bools) -> Floats:
    """How many of these columns have the coefficient 1 in each row."""
    ones = sparse.csr_array((1.0 * (matrix.data == 1), matrix.indices, matrix.indptr), matrix.shape)
    return np.asarray(ones @ columns)


def _row_priorities(matrix: sparse.csr_array, priority: Ints) -> Ints:
    """A row that counts leading columns is branched on before any column.

    Passages of exactly 4 items cannot make a test of 31, but a relaxation takes 7.75 of them, and
    branching on passages would try every choice of 7. One branch on their number settles it.
    """
    sizes = np.diff(matrix.indptr)
    counts = (_ones_among(matrix, priority > 0) == sizes) & (sizes > 2)
    return np.where(counts, priority.max(initial=0) + 1, NEVER)


def _blocks(program: Program, priority: Ints) -> tuple[Ints, Bools]:
    """Finds them from rows that compare a count of ordinary columns with a multiple of a leader."""
    matrix, leads = program.matrix, (priority > 0).astype(np.int64)
    sizes, negative = np.diff(matrix.indptr), matrix < 0
    compares = _ones_among(matrix, priority == 0) == sizes - 1
    compares &= negative @ leads == 1
    leader = negative @ np.arange(len(leads))
    multiple = -(matrix.minimum(0) @ np.ones(len(leads)))
    caps, floors = compares & (program.row_upper == 0), compares & (program.row_lower == 0)

    block_of, blocks = np.full(len(leads), -1), list[tuple[int, int, int, int]]()
    for row in np.flatnonzero(caps)[np.argsort(-sizes[caps], kind="stable")].tolist():
        if block_of[leader[row]] < 0:
            own = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
            if (block_of[own] < 0).all():
                block_of[own] = len(blocks)
                blocks.append((leader[row], row, 0, min(int(multiple[row]), sizes[row] - 1)))
    table = np.array(blocks, np.int64).reshape(-1, 4)
    if not blocks:
        return table, np.zeros(len(sizes), bool)

    block = np.where(compares, block_of[leader * compares], -1)
    strays = block_of[matrix.indices] != np.repeat(block, sizes)
    within = (block >= 0) & (
        np.bincount(np.repeat(np.arange(len(sizes)), sizes), strays, len(sizes)) == 0
    )
    whole = within & (sizes == sizes[table[block, 1]])
    np.maximum.at(table[:, 2], block[whole & floors], np.ceil(multiple[whole & floors]).astype(int))
    lower_met = (program.row_lower == -np.inf) | (whole & floors)
    loose = multiple >= np.minimum(table[block, 3], sizes - 1)
    return table, within & lower_met & ((program.row_upper == np.inf) | (caps & loose))
