"""The whole program as arrays, with the structure that the search makes use of."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints
from shadowcat_solvers.program import Program, largest_coefficients

from .blocks import find_blocks, ones_among

NEVER = -1  # The priority of a variable that is not branched on.


class Model(NamedTuple):
    """What never changes from round to round."""

    start: Indices  # These three are the scaled coefficients, as in `Matrix`.
    other: Indices
    value: Floats
    ranges: Floats  # [row]: its scale, the least and most that its coefficients allow, its grain.
    priority: Ints  # Of each column, then each row.
    blocks: Ints  # These three are as in `Blocks`.
    lists: Indices
    inner: Bools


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
        np.column_stack([scale, least, most, _grains(program.matrix)]),
        np.append(priority, _row_priorities(program.matrix, priority)),
        *find_blocks(program, priority),
    )


def _grains(rows: sparse.csr_array) -> Floats:
    """About the step between a row's totals, as a share of its largest coefficient."""
    grains, ones = np.ones(rows.shape[0]), ones_among(rows, np.ones(rows.shape[1], bool))
    for row in np.flatnonzero(np.diff(rows.indptr) - ones > 2):
        grains[row] = 1 / len(np.unique(abs(rows.data[rows.indptr[row] : rows.indptr[row + 1]])))
    return grains


def _row_priorities(matrix: sparse.csr_array, priority: Ints) -> Ints:
    """A row that counts leading columns is branched on before any column.

    Passages of exactly 4 items cannot make a test of 31, but a relaxation takes 7.75 of them, and
    branching on passages would try every choice of 7. One branch on their number settles it.
    """
    sizes = np.diff(matrix.indptr)
    counts = (ones_among(matrix, priority > 0) == sizes) & (sizes > 2)
    return np.where(counts, priority.max(initial=0) + 1, NEVER)
