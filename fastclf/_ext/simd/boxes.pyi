from .grid import Grid
from .kd_tree import KDTree

class Boxes:
    def __init__(self, tree: KDTree, grid: Grid) -> None: ...
