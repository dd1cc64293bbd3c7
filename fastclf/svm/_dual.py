"""Steers the dual solver on one pair of classes: starting points, shrinking and stopping.

A multiplier is held with its row's sign, as beta = y * alpha, and the first class is positive.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import numpy as np

from .._ext.simd.kernel_rows import KernelRows
from .._ext.simd.long_vectors import inner
from .._ext.simd.smo import DualSolver
from .._pairwise.order import scattered
from .._typing import Array, Floats
from ._kernel_source import Subset

_EVERYTHING = slice(None)
_ROUNDS_BETWEEN_CHECKS = 8
#: Shrink once no more than this share of the rows is still in play, if the pair has this many.
_SHRINK_AT, _SHRINK_FROM = 0.8, 1500
#: From this many rows, one in _PILOT_SHARE is solved first, with its cap times _PILOT_BOOST.
_PILOT_FROM, _PILOT_SHARE, _PILOT_BOOST = 2000, 8, 2


class InseparableError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "C=inf asks for a hard margin, but the classes are not separable with this kernel. "
            "Use a finite C."
        )


@dataclass(frozen=True)
class Settings:
    """`nu` is None for C-SVC. `most_steps` bounds each solve; `user_limit` says who chose it."""

    C: float
    nu: float | None
    tol: float
    shrinking: bool
    most_steps: int
    user_limit: bool
    #: Lower nu to what each pair allows, because class weights have changed that.
    caps_nu: bool


@dataclass
class Machine:
    """A two-class decision function: beta @ K(rows, x) + intercept."""

    beta: Floats
    intercept: float
    decisions: Floats  # on its own rows, those without weight included
    steps: int
    converged: bool
    # Under the linear kernel, the same function as coef @ x + offset on the user's own rows.
    coef: Floats | None = None
    offset: float = 0.0


class DualProblem:
    """The rows of two classes, the first `n_first` of which are positive."""

    def __init__(
        self,
        kernel: KernelRows | Subset,
        n_first: int,
        n: int,
        settings: Settings,
        report: Callable[[float], object] = lambda _: None,
    ) -> None:
        self._kernel, self._n_first = kernel, n_first
        self._settings, self._report = settings, report
        self.signs = np.ones(n)
        self.signs[n_first:] = -1

    def solve(self, weights: Floats, near: Machine | None = None) -> Machine:
        """Return the optimum with these row weights, starting from `near` where that can help."""
        settings, signs = self._settings, self.signs
        self._exact = np.inf == settings.C
        if settings.nu is None:
            caps = signs * np.where(weights > 0, settings.C, 0) * weights
            beta, slope = np.zeros(len(signs)), signs.copy()
            if near is not None:
                beta, slope = self._resume(near, weights > 0)
        else:
            weights = weights / weights[weights > 0].mean()  # only their ratios matter
            caps = signs * weights
            total = self.nu_share(weights, near is not None) * weights.sum() / 2
            sides = np.split(weights, [self._n_first])
            beta = signs * np.concatenate([_fill(side, total) for side in sides])
            slope = np.zeros(len(signs))
            _subtract(self._rows(_EVERYTHING, _EVERYTHING), beta, slope)
        self._state = beta, slope, np.minimum(caps, 0), np.maximum(caps, 0)
        self._steps, self._scale = 0, 0.0
        if near is None and settings.nu is None and self._deserves_pilot():
            self._start_from_pilot()
        solver, converged = self._optimise(settings.tol)
        if settings.nu is None:
            (intercept,) = solver.levels()
            return Machine(beta, intercept, signs - slope + intercept, self._steps, converged)

        # The margin is part of the solution, and the tolerance is meant relative to it.
        margin = np.diff(solver.levels())[0] / 2
        if converged and margin < 0.5:
            solver, converged = self._optimise(settings.tol * max(margin, 1e-3))
        positive, negative = solver.levels()
        margin, middle = max((negative - positive) / 2, solver.gap), (positive + negative) / 2
        converged = converged and margin > solver.gap  # or the solution is mostly its own error
        if not margin > 0:
            raise ValueError(f"With nu={settings.nu} the classes have no margin. Use a larger nu.")
        return Machine(
            beta / margin, middle / margin, (middle - slope) / margin, self._steps, converged
        )

    def _deserves_pilot(self) -> bool:
        settings, kernel = self._settings, self._kernel
        large = isinstance(kernel, Subset) and len(self.signs) >= _PILOT_FROM
        return large and settings.shrinking and not settings.user_limit and not self._exact

    def _start_from_pilot(self) -> None:
        """Guess from a sample which multipliers end at their caps, and solve for the doubtful ones.

        From nothing, most multipliers would move twice or more, each time at a pass over all rows.
        """
        signs, state, n = self.signs, self._state, len(self.signs)
        beta, slope, low, high = state
        pilot, caps = np.zeros(n), high - low
        self._state = pilot, signs.copy(), low * _PILOT_BOOST, high * _PILOT_BOOST
        self._descend(np.sort(scattered(np.arange(n, dtype=np.int32))[: n // _PILOT_SHARE]), 0.3)
        self._state, sizes = state, np.abs(pilot)
        if 2 * np.count_nonzero(sizes > 0.99 * _PILOT_BOOST * caps) <= np.count_nonzero(sizes):
            return  # most are free, and those cannot be guessed

        guess, doubtful = signs.copy(), np.zeros(n, bool)
        _subtract(self._rows(_EVERYTHING, _EVERYTHING), pilot, guess)
        sides = np.split(np.arange(n), [self._n_first])
        total = 0.9 * sizes.sum() / 2 * _PILOT_SHARE / _PILOT_BOOST  # more rows need fewer each
        total = min(total, *(caps[side].sum() for side in sides))
        for side in sides:
            worst_first = side[np.argsort(-signs[side] * guess[side])]
            beta[worst_first] = signs[side] * _fill(caps[worst_first], total)
            edge = np.flatnonzero(beta[worst_first])[-1]
            doubtful[worst_first[edge * 2 // 3 : edge * 7 // 4 + 1]] = True

        part, rest = np.flatnonzero(doubtful), np.flatnonzero(~doubtful)
        assert isinstance(self._kernel, Subset)
        self._kernel.forget_errors()
        slope[part] = self._slopes(part)
        self._descend(part, 0.5)
        slope[rest] = self._slopes(rest)

    def _slopes(self, rows: Array) -> Floats:
        """Return these rows' slopes, worked out afresh."""
        slopes = self.signs[rows] * (self._settings.nu is None)
        if len(rows):
            _subtract(self._rows(_EVERYTHING, rows), self._state[0], slopes)
        return slopes

    def _rows(self, among: Array | slice, against: Array | slice) -> KernelRows:
        kernel = self._kernel
        return kernel.rows(among, against, self._exact) if isinstance(kernel, Subset) else kernel

    def _resume(self, near: Machine, kept: Array) -> tuple[Floats, Floats]:
        """Drop the multipliers of rows that are gone, and as much of the other class's."""
        beta = near.beta * kept
        excess = beta.sum()
        heavier = np.flatnonzero(beta * excess > 0)
        before = np.cumsum(np.abs(beta[heavier])) - np.abs(beta[heavier])
        beta[heavier] -= np.sign(excess) * np.clip(abs(excess) - before, 0, np.abs(beta[heavier]))
        slope = self.signs - near.decisions + near.intercept
        _subtract(self._rows(_EVERYTHING, _EVERYTHING), beta - near.beta, slope)
        return beta, slope

    def nu_share(self, weights: Floats, fold: bool) -> float:
        """Return nu, lowered to what the smaller class allows if the user is not to blame."""
        nu, totals = self._settings.nu, [side.sum() for side in np.split(weights, [self._n_first])]
        assert nu is not None
        most = 2 * min(totals) / sum(totals)
        if nu > most * (1 + 1e-12) and not (fold or self._settings.caps_nu):
            raise ValueError(
                f"specified nu is infeasible: nu={nu} is more than twice the smaller class's "
                f"share of a pair, {most / 2:.4g}."
            )
        return min(nu, most)

    def _optimise(self, tol: float) -> tuple[DualSolver, bool]:
        """Solve to the tolerance in float64, however the slopes were kept along the way."""
        kernel, slope = self._kernel, self._state[1]
        if not isinstance(kernel, Subset) or kernel.rough is None or np.inf == self._settings.C:
            return self._descend(_EVERYTHING, tol)
        self._exact = False
        solver, _ = self._descend(_EVERYTHING, 0.95 * tol)
        self._exact, errors = True, kernel.error_bounds()
        # A row that its bound cannot bring into play has no say in the optimum.
        while len(doubtful := np.flatnonzero(solver.in_play(errors + tol) & (errors > 0))):
            slope[doubtful], errors[doubtful] = self._slopes(doubtful), 0
            solver.iterate(tol, 0, 0)
            if solver.gap >= tol and not solver.in_play(errors + tol)[errors > 0].any():
                solver, _ = self._descend(_EVERYTHING, tol)
        return solver, solver.gap < tol

    def _descend(self, active: Array | slice, tol: float) -> tuple[DualSolver, bool]:
        """Solve for the active rows. Those that settle are left out, and caught up afterwards."""
        settings, whole = self._settings, isinstance(active, slice)
        beta, slope, low, high = (array[active] for array in self._state)
        split = 0 if settings.nu is None else int((self.signs[active] > 0).sum())
        hard = np.inf == settings.C and settings.nu is None
        shrinks = settings.shrinking and isinstance(self._kernel, Subset) and not hard
        shrinks = shrinks and len(self.signs) > _SHRINK_FROM
        solver = DualSolver(self._rows(active, active), beta, slope, low, high, split)
        rounds = 0 if shrinks and whole else _ROUNDS_BETWEEN_CHECKS
        while True:
            before = solver.steps
            solver.iterate(tol, 1 if hard else rounds, settings.most_steps - self._steps)
            self._steps, rounds = self._steps + solver.steps - before, _ROUNDS_BETWEEN_CHECKS
            self._scale = max(self._scale, solver.largest_kernel)
            if hard:
                self._stretch(beta, slope, solver.gap >= tol)
            if solver.gap < tol or self._steps >= settings.most_steps:
                break
            if solver.gap < 1e-16 * self._scale * np.abs(beta).sum():
                break  # the slopes' own rounding is larger
            self._report(max(0, log(2 / solver.gap) / log(2 / min(tol, 1))))
            if shrinks and len(beta) > 500 and (in_play := solver.in_play()).mean() <= _SHRINK_AT:
                rows = np.arange(len(self.signs))[active]
                self._solve_part(rows[in_play], rows[~in_play], active, (beta, slope), tol)
                solver = DualSolver(self._rows(active, active), beta, slope, low, high, split)
        if not whole:
            self._state[0][active], self._state[1][active] = beta, slope
        return solver, solver.gap < tol

    def _solve_part(
        self,
        part: Array,
        rest: Array,
        active: Array | slice,
        local: tuple[Floats, Floats],
        tol: float,
    ) -> None:
        beta, slope = self._state[:2]
        beta[active], slope[active] = local
        before = beta[part]
        self._descend(part, tol)
        stale = slope[rest]
        _subtract(self._rows(part, rest), beta[part] - before, stale)
        slope[rest] = stale
        local[0][:], local[1][:] = beta[active], slope[active]

    def _stretch(self, beta: Floats, slope: Floats, unfinished: bool) -> None:
        """Scale a hard margin's multipliers to their best size, which no pair step can do fast.

        Their sum is then at most 1 / margin**2, so if it explodes there is no margin.
        """
        total, square = np.abs(beta).sum(), inner(beta, self.signs - slope)
        if unfinished and total:
            if not square * 1e13 > total * total * self._scale:
                raise InseparableError
            beta *= total / square
            slope[:] = self.signs - (self.signs - slope) * (total / square)


def _fill(caps: Floats, total: float) -> Floats:
    """Return multipliers with this total, the first of them at their caps."""
    filled = np.clip(total - (np.cumsum(caps) - caps), 0, caps)
    dust = 1e-13 * total  # must not pass for a free support vector
    return np.where(filled < dust, 0, np.where(caps - filled < dust, caps, filled))


def _subtract(rows: KernelRows, change: Floats, slope: Floats) -> None:
    moved = np.flatnonzero(change).astype(np.int32)
    rows.subtract_rows(moved, change[moved], slope)
