from collections.abc import Callable

from ..._typing import Codes, Floats
from .cholesky import Cholesky
from .design import Design

def follow_path(
    design: Design,
    labels: Codes,
    weights: Floats | None,
    ridge: Floats,
    factorise: Callable[[Floats, Floats], Cholesky],
    most_steps: int,
) -> tuple[Floats, Floats, int]: ...
