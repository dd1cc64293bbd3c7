from ..._typing import Array, Matrix
from .nearest import Ruler
from .panels import Panels

def search_tiles(
    panels: Panels,
    ruler: Ruler,
    queries: Matrix,
    placed: Matrix,
    distances: Array,
    found: Array,
    only: Array | None = ...,
    resume: bool = ...,
) -> None: ...
