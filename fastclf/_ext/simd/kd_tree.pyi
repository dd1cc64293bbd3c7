from ..._typing import Codes, Floats

class KDTree:
    members: Codes
    def __init__(
        self, rows: Floats, members: Codes, n_columns: int, largest_leaf: int, unit: int = 0
    ) -> None: ...
