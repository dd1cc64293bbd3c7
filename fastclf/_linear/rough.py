"""Float32 for a head start: whether the rows bear it, and Hessians made from them."""

from functools import reduce
from operator import iadd

import numpy as np

from .._ext.simd.design import Design
from .._parallel import parallel_map, serial_blas
from .._typing import Array, Codes, Floats

_FEWEST_COLUMNS = 96  # with fewer, the loss costs more than the products
_PROBED_COLUMNS = 48
_BLOCK_ROWS = 2048


def rounded(design: Design) -> Design:
    """Return the design in float32 if its rows are dense and wide, and otherwise as it is."""
    if not isinstance(design.matrix, np.ndarray) or design.d < _FEWEST_COLUMNS:
        return design
    if not _survives_rounding(design):
        return design
    # A row's size should not depend on units, but nor should a rare column swamp the others.
    with np.errstate(all="ignore"):  # such rows will not be rounded
        sample = design.matrix[:: max(design.n // 32, 1)] - design.centre
        squares = np.einsum("ij,ij->j", sample, sample)
        return design.rounded((squares > 0) / (squares + np.median(squares) + 1e-30))


def _survives_rounding(design: Design) -> bool:
    """Whether few columns differ by no more than float32 loses."""
    columns = slice(None, None, design.d // _PROBED_COLUMNS)
    sample = design.matrix[:: max(design.n // 200, 1), columns] - design.centre[columns]
    lengths = np.abs(sample).max(axis=0)
    if not 0 < lengths.max() < np.inf:
        return False
    sample = sample[:, lengths > 0] / lengths[lengths > 0]
    with serial_blas:
        spreads = np.linalg.eigvalsh(sample.T @ sample)
    return bool(spreads[len(spreads) // 4] > 1e-6 * spreads[-1])


def rough_gram(floats: Array, rows: Codes, weights: Floats) -> Floats:
    """Return the sum of weights[i] * x x^T for x = floats[rows[i]]."""
    roots = np.sqrt(weights * (weights > 1e-24), dtype=np.float32)[:, None]  # no subnormals
    n_parts = min(len(rows) // _BLOCK_ROWS + 1, 4)

    def add_up(part: int) -> Floats:
        total = np.zeros((floats.shape[1],) * 2)
        for start in range(part * _BLOCK_ROWS, len(rows), n_parts * _BLOCK_ROWS):
            block = floats[rows[start : start + _BLOCK_ROWS]]
            block *= roots[start : start + _BLOCK_ROWS]
            total += block.T @ block
        return total

    with serial_blas:
        return reduce(iadd, parallel_map(add_up, range(n_parts)))
