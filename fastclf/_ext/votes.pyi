from .._typing import Array, Floats

def vote(
    found: Array, weights: Floats | None, labels: Array, n_classes: int, shares: bool
) -> Array: ...
