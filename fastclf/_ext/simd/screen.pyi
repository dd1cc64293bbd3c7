from ..._typing import Array, Matrix
from .grid import Grid
from .nearest import Ruler

def search_grid(
    grid: Grid,
    sketch: Grid | None,
    sketched: Matrix,
    ruler: Ruler,
    queries: Matrix,
    placed: Matrix,
    distances: Array,
    found: Array,
) -> list[int]: ...
