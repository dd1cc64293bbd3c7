from collections.abc import Callable

from ..._typing import Array, Floats, Matrix
from .cholesky import Cholesky

def stop_at_sign_change(x: Floats, move: Floats, lasso: Floats, used: Array) -> bool: ...
def descend_on_hessian(
    H: Floats,
    slope: Floats,
    x: Floats,
    lasso: Floats,
    ridge: Floats,
    ratio: float,
    factorise: Callable[[Floats, Floats], Cholesky],
) -> None: ...
def descend_on_columns(
    matrix: Matrix,
    curvature: Floats,
    shares: Floats | None,
    gradient: Floats,
    x: Floats,
    lasso: Floats,
    ridge: Floats,
    diagonal: Floats,
    ratio: float,
    sweeps: int,
) -> None: ...
