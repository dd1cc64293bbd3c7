from ..._typing import Array, Floats
from .design import Design

def gram(
    design: Design,
    weights: Array | None,
    shares: Array | None = ...,
    rows: Array | None = ...,
    factors: Array | None = ...,
) -> Floats: ...
def sparse_moments(design: Design, weights: Floats | None) -> Floats: ...

class Cholesky:
    def __init__(self, matrix: Array, ridge: Array, gauge: bool = ...) -> None: ...
    def solve(self, right: Array) -> Floats: ...
