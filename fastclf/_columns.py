"""Tables whose columns may hold categories: arrays, lists, and pandas or polars frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ._ext.labels import number_items
from ._parallel import parallel_map
from ._typing import Array, Codes, Floats, MatrixLike
from ._validation import is_frame

_POLARS_NOMINAL = ("String", "Categorical", "Enum", "Object")
_NUMBERS = (int, float, np.integer, np.floating)


@dataclass(frozen=True)
class Column:
    """One column of a table, in the form that its own library holds it."""

    name: str | int
    values: Any

    def holds_text_or_categories(self) -> bool:
        dtype = self.values.dtype
        if not hasattr(dtype, "kind"):
            return dtype.base_type().__name__ in _POLARS_NOMINAL
        if dtype == np.dtype(object):  # may be numbers that share an array with text
            distinct, _ = self._distinct()
            return any(not isinstance(v, _NUMBERS) and not _is_missing(v) for v in distinct)
        return dtype.kind in "OUST"

    def holds_booleans(self) -> bool:
        dtype = self.values.dtype
        if hasattr(dtype, "kind") and dtype == np.dtype(object):
            return any(isinstance(value, bool | np.bool_) for value in self._distinct()[0])
        return getattr(dtype, "kind", None) == "b" or str(dtype) == "Boolean"

    def numbers(self) -> Floats:
        """Return the column as float64, with NaN for whatever is missing."""
        values = self.values
        try:
            if hasattr(values, "iloc") and values.dtype.kind not in "mM":
                return values.to_numpy(dtype=np.float64, na_value=np.nan)
            values = np.asarray(values.values if hasattr(values, "iloc") else values)
            if values.dtype.kind in "mM":  # in one unit, whichever the column has
                elapsed: Any = values - np.zeros((), values.dtype)
                return elapsed / np.timedelta64(1, "us")
            return values.astype(np.float64, casting="unsafe", copy=False)
        except ValueError as error:
            raise ValueError(f"Column {self.name!r} must hold numbers: {error}") from None

    def categories(self) -> Array:
        """Return the distinct values that are not missing, sorted."""
        present = {value for value in self._distinct()[0] if not _is_missing(value)}
        ordered = sorted(present, key=lambda v: (0, v) if isinstance(v, _NUMBERS) else (1, str(v)))
        return np.fromiter(ordered, object, len(ordered))

    def codes(self, code_of: dict[Any, int], missing: int = -1) -> Codes:
        """Return each value's code, which is -1 for an unseen one."""
        distinct, numbers = self._distinct()
        codes = [missing if _is_missing(value) else code_of.get(value, -1) for value in distinct]
        if code_of and (unseen := [at for at, code in enumerate(codes) if code < 0]):
            self._check_kind(distinct, code_of)
            for at in unseen:
                codes[at] = _code_in_other_precision(distinct[at], code_of)
        return np.array(codes, np.int32)[numbers]

    def _check_kind(self, distinct: list[Any], known: dict[Any, int]) -> None:
        """Refuse text where training had numbers, or the reverse: every value would be unseen."""
        kinds = {isinstance(value, str) for value in distinct if not _is_missing(value)}
        if kinds and not any(isinstance(value, str) in kinds for value in known):
            example = next(value for value in distinct if not _is_missing(value))
            raise ValueError(
                f"Column {self.name!r} holds values like {example!r}, but its categories in "
                f"training were like {next(iter(known))!r}. Convert it to that type."
            )

    def _distinct(self) -> tuple[list[Any], Array]:
        values = self.values
        if hasattr(values, "iloc"):
            numbers, distinct = values.array.factorize()  # numbers a missing value -1
            return [*distinct.tolist(), None], numbers
        values = np.asarray(values)
        if values.dtype.kind == "T":
            values = values.astype(object)
        try:
            numbers, firsts = number_items(values)
        except TypeError:
            raise TypeError(
                f"Column {self.name!r}: each argument must be a string or a number."
            ) from None
        distinct = values[firsts]
        if values.dtype.kind in "mM":  # nanoseconds would come out as bare integers
            distinct = distinct.astype(f"{values.dtype.kind}8[us]")
        return distinct.tolist(), numbers


def _code_in_other_precision(value: Any, code_of: dict[Any, int]) -> int:
    """Return the code of a fraction that one side holds as float32, or else -1."""
    if not isinstance(value, float | np.floating) or not -(2**23) < value < 2**23 or value % 1 == 0:
        return -1
    rounded = np.float32(value)
    if float(rounded) != float(value):
        return code_of.get(float(rounded), -1)
    return code_of.get(float(str(rounded)), -1)  # the shortest decimal that rounds to it


def _is_missing(value: Any) -> bool:
    unequal = value != value  # true of NaN and NaT; pandas' NA answers with itself
    return value is None or not isinstance(unequal, bool | np.bool_) or bool(unequal)


def columns_of(estimator: Any, X: MatrixLike, reset: bool) -> list[Column]:
    """Check a table's shape and names against the estimator, and return its columns."""
    if sparse.issparse(X):
        raise TypeError("Sparse data cannot have categorical columns. Use X.toarray().")
    if not is_frame(X):
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # or NumPy would spell the numbers beside text as text
        X = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
    elif 0 in X.shape:
        raise ValueError(f"X has shape {X.shape}, but at least one row and column are required.")
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not is_frame(X):
        return [Column(j, column) for j, column in enumerate(X.T)]
    named = X.items() if hasattr(X, "iloc") else zip(X.columns, X, strict=True)
    return [Column(name, column) for name, column in named]


def code_tables(categories: list[Array | None]) -> list[dict[Any, int] | None]:
    """Return the look-up from value to code for each column that has categories."""
    return [
        None if known is None else {value: code for code, value in enumerate(known)}
        for known in categories
    ]


def encode_columns(columns: list[Column], tables: list[dict[Any, int] | None]) -> Floats:
    """Return a matrix of numbers and category codes, with NaN for the missing and the unseen."""
    encoded = np.empty((len(columns[0].values), len(columns)), order="F")

    def encode(j: int) -> None:
        column, table = columns[j], tables[j]
        if table is None:
            encoded[:, j] = column.numbers()
        else:
            codes = column.codes(table)
            encoded[:, j] = np.where(codes < 0, np.nan, codes)

    list((parallel_map if len(encoded) > 20_000 else map)(encode, range(len(columns))))
    return encoded
