from typing import Any

from .panels import Panels

class DensePanels(Panels):
    def __init__(self, *args: Any) -> None: ...
