"""Cheaper forms of wide rows, whose distances bound the true ones from below."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._ext.simd.design import Design
from .._ext.simd.grid import HAS_FAST_BYTES, Form
from .._ext.simd.panels import Term
from .._pairwise.function import tiled
from .._parallel import serial_blas
from .._typing import Floats

_SAMPLE = 512
_WIDTHS = (31, 63, 95, 127)


class Projection:
    """Coordinates along orthonormal directions, and the length of what those leave over."""

    def __init__(self, centre: Floats, directions: Floats) -> None:
        self._centre, self._theta = centre, np.pad(directions, ((0, 1), (0, 0)))

    def __call__(self, rows: Floats) -> Floats:
        sketch = np.empty((len(rows), self._theta.shape[1] + 1))
        along = sketch[:, :-1]
        along[:] = Design(rows, self._centre, 0.0).scores(self._theta)[:, : len(rows)].T
        whole = tiled(rows, Term.SQUARED_GAP).matrix(rows, self._centre[None])[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):
            sketch[:, -1] = np.sqrt(np.maximum(whole - np.einsum("ij,ij->i", along, along), 0))
        return sketch


class Sketch(NamedTuple):
    """How to transform rows, and the grid that suits the result."""

    transform: Callable[[Floats], Floats]
    centre: Floats
    radius: float
    form: Form


def find_sketch(rows: Floats, centre: Floats, radius: float) -> Sketch | None:
    """Return the sketch that makes a search cheapest, or None if no sketch helps."""
    n, d = rows.shape
    if d < 40 or n < 4 * _SAMPLE:
        return None
    sample = np.clip(
        rows[np.linspace(0, n - 1, _SAMPLE + 128).astype(np.intp)] - centre, -radius, radius
    )
    training, probes = sample[128:] / radius, sample[:128] / radius
    squares = tiled(probes, Term.SQUARED_GAP).matrix
    others = ~np.eye(128, dtype=bool)
    nearest = squares(probes, None).min(axis=1, keepdims=True, where=others, initial=np.inf)

    def cost(width: float, bounds: Floats) -> float:
        # In columns of int16. Rows that pass wrongly are counted against a sample's neighbours,
        # which are further away than true ones.
        return width + max((bounds < nearest)[others].mean() - 1 / 127, 0) * (d + 250)

    choices: list[tuple[float, Sketch | None]] = [(0.75 * d, None)]
    if widths := [width for width in _WIDTHS if 3 * width <= d]:
        with serial_blas:
            # One step of subspace iteration finds nearly the leading principal components.
            directions = np.linalg.qr(training.T @ (training @ training[: widths[-1]].T))[0]
        for width in widths:
            bounds = squares(Projection(0 * centre, directions[:, :width])(probes), None)
            project = Projection(centre, directions[:, :width])
            choices.append(
                (cost(width, bounds), Sketch(project, np.zeros(width + 1), radius, Form.BALL))
            )
    reach = np.quantile(np.abs(probes), 0.999)
    if HAS_FAST_BYTES and d <= 20_000 and reach > 1e-6:
        errors = 2 * np.sqrt(d / 12) * reach / 127
        bounds = np.maximum(np.sqrt(squares(probes.clip(-reach, reach), None)) - errors, 0) ** 2
        choices.append(
            (cost(d / 2, bounds), Sketch(np.asarray, centre, reach * radius, Form.BYTES))
        )
    return min(choices, key=lambda choice: choice[0])[1]
