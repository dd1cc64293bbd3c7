from typing import Any

from ..._typing import Array, Floats, Matrix
from .losses import RowMap
from .rows import Rows

class Design:
    matrix: Any
    centre: Floats
    floats: Array | None
    row_sizes: Floats
    intercept: float
    n: int
    d: int
    n_padded: int
    entries_per_row: int
    def __init__(self, matrix: Matrix, centre: Array, intercept: float) -> None: ...
    def columns(self) -> Rows: ...
    def rounded(self, column_weights: Floats) -> Design: ...
    def scores(self, theta: Array) -> Floats: ...
    def gradient(self, loss: RowMap, theta: Array, ridge: Array) -> tuple[float, Floats]: ...
