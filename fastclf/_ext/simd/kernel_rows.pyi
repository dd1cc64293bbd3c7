from ..._typing import Array, Floats, Matrix
from .panels import Panels
from .rough_rbf import RoughRows

WHOLE: int

class KernelRows:
    n: int
    block_size: int
    fresh: int
    def subtract_rows(self, chosen: Array, factors: Floats, out: Floats) -> None: ...

class FreshRows(KernelRows):
    def __init__(self, left: Matrix, ids: Array, columns: Panels, block: Panels) -> None: ...

class RoughlyFreshRows(FreshRows):
    def __init__(
        self,
        left: Matrix,
        ids: Array,
        block: Panels,
        rough: RoughRows,
        against: Array,
        moved: Array,
    ) -> None: ...

class CachedRows(KernelRows):
    def __init__(
        self,
        left: Matrix,
        first: Panels,
        second: Panels,
        first_own: Floats | None,
        second_own: Floats | None,
        capacity: int,
    ) -> None: ...
