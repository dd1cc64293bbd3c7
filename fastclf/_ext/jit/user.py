"""Wraps a user's `@numba.njit` function of two rows so that tiles can call it."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import joblib
import numba

from .functions import SIGNATURE, Row


def compiled(function: Any, keywords: Mapping[str, Any]) -> Any:
    """Return a `cfunc` that gives NaN wherever `function(x, y, **keywords)` raises."""
    bound = inspect.signature(function.py_func).bind(None, None, **keywords)
    bound.apply_defaults()
    extras = tuple(bound.arguments.values())[2:]
    # Kept on the function, like its other compiled forms, so that both are freed together.
    wrappers = function.__dict__.setdefault("_fastclf_wrappers", {})
    key = joblib.hash(extras) if extras else None
    if key not in wrappers:

        def wrapper(x: Row, y: Row, d: int, _: Row) -> float:
            arguments = (numba.carray(x, d), numba.carray(y, d)) + extras  # noqa: RUF005
            try:
                return function(*arguments)
            except Exception:
                return math.nan

        wrappers[key] = numba.cfunc(SIGNATURE)(wrapper)
    return wrappers[key]
