from ..._typing import Array, Matrix
from .nearest import Ruler
from .panels import Term

class KDTree:
    def __init__(self, rows: Matrix, members: Array, term: Term, leaf_size: int) -> None: ...
    def search(
        self, ruler: Ruler, queries: Matrix, placed: Matrix, distances: Array, found: Array
    ) -> None: ...
