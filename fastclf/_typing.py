"""Names for the types that annotations use."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# NumPy's stubs lose track of types through reductions, so these two inform readers, not mypy.
Floats: TypeAlias = NDArray[Any]  # float64
Codes: TypeAlias = NDArray[Any]  # int32
Seed: TypeAlias = int | np.random.RandomState | None

#: Anything with rows and columns: an array, nested lists, a data frame or a sparse matrix.
MatrixLike: TypeAlias = Any
#: A matrix that has passed `check_X`: an array that kernels can read, or a sound CSR matrix.
Matrix: TypeAlias = Any
