from ..._typing import Floats, Matrix

def descend_on_hessian(
    H: Floats, slope: Floats, x: Floats, lasso: Floats, enough: float, sweeps: int
) -> float: ...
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
