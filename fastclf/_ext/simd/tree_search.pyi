from ..._typing import Array, Floats, Matrix
from .kd_tree import KDTree
from .nearest import Ruler
from .panels import Term

def search_tree(
    tree: KDTree,
    term: Term,
    ruler: Ruler,
    queries: Matrix,
    placed: Matrix,
    distances: Floats,
    found: Array,
) -> None: ...
