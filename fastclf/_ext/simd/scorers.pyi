from typing import Any

from ..._typing import Array
from .scoring import Scorer

class LinearScorer(Scorer):
    def __init__(
        self, weights: Array | None, bias: Any, binary: bool, threshold: float | None = ...
    ) -> None: ...

class GaussianScorer(Scorer):
    def __init__(
        self, means: Array, scales: Array, bias: Any, offsets: Array | None = ...
    ) -> None: ...

class CategoricalScorer(Scorer):
    def __init__(self, table: Array, starts: Array, bias: Any) -> None: ...
