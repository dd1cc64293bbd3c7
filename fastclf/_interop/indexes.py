"""scikit-learn's k-NN accepts one of its own search structures in place of the rows."""

from typing import Any

import numpy as np


def rows_behind(X: Any) -> Any:
    if not type(X).__module__.startswith("sklearn.neighbors"):
        return X
    return X._fit_X if hasattr(X, "_fit_X") else np.asarray(X.data)
