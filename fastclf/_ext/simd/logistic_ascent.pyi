from ..._typing import Codes, Floats, Matrix
from .design import Design

class Ascent:
    beliefs: Floats
    bias: Floats
    def free_intercept(self, least_shared: float) -> None: ...
    def sweep(self, reach: float) -> tuple[float, float]: ...
    def weights(self) -> Floats: ...

class DenseAscent(Ascent):
    def __init__(
        self, design: Design, labels: Codes, costs: Floats, classes: int, shared: float
    ) -> None: ...

class SparseAscent(Ascent):
    def __init__(
        self, matrix: Matrix, labels: Codes, costs: Floats, classes: int, shared: float
    ) -> None: ...
