from collections.abc import Callable, Sequence
from typing import Any

from ..._typing import Matrix
from .panels import Panels

class BitPanels(Panels): ...

class CompiledPanels(Panels):
    def __init__(
        self,
        right: Matrix,
        compiled: Any,
        parameters: Sequence[float] = ...,
        on_nan: Callable[..., Any] | None = ...,
    ) -> None: ...

class PythonPanels(Panels):
    def __init__(self, right: Matrix, function: Callable[..., Any]) -> None: ...

class KnownPanels(Panels):
    def __init__(self, n_right: int) -> None: ...
