"""One pair of classes under the linear kernel, where the primal has only d + 1 unknowns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from .._linear.data_term import coefficients, column_moments, make_design, transposed_times
from .._linear.multipliers import minimise_hinge
from .._typing import Codes, Floats, Matrix
from ._dual import DualProblem, InseparableError, Machine, Settings

_MOST_NEWTON_STEPS = 3000
#: Rows from which Newton's method goes first. For nu it has to run several times.
_TALL, _TALL_FOR_NU = 1500, 15_000
#: How far each step of the search for nu's C goes in log C, and how many it may take.
_STRIDE, _MOST_STRIDES = 4.0, 16


class LinearProblem:
    """Uses Newton's method on tall data. Otherwise SMO goes first: it is quick or hopeless."""

    def __init__(
        self,
        X: Matrix,
        ids: Codes,
        settings: Settings,
        dual: Callable[[Settings], DualProblem],
    ) -> None:
        self._design = make_design(X[ids], 1.0, centred=True)
        self._settings = settings
        n, d = len(ids), X.shape[1]
        tall = _TALL if settings.nu is None else _TALL_FOR_NU
        self._dual_first = np.inf > settings.C and (n < tall or n < 4 * d or d > 1000)
        # What Newton's method would cost, in SMO steps.
        patience = 30_000 + 50 * n + min(n, d) ** 2
        self._final = settings.most_steps <= patience
        self._dual = dual(settings if self._final else replace(settings, most_steps=patience))
        self.signs = self._dual.signs

    def solve(self, weights: Floats, near: Machine | None = None) -> Machine:
        tried = None
        if self._dual_first:
            tried = self._with_coef(self._dual.solve(weights, near))
            if tried.converged or self._final:
                return tried
            self._dual_first = False
        if self._settings.nu is None:
            return self._by_newton(weights, self._settings.C)
        found = self._matching_nu(weights, self._dual.nu_share(weights, near is not None))
        return found or tried or self._with_coef(self._dual.solve(weights, near))

    def _matching_nu(self, weights: Floats, share: float) -> Machine | None:
        """Return the C-SVM whose multipliers have this share of their caps, if there is one.

        It solves the nu problem too (Chang and Lin, 2001), and the share falls as C rises.
        """
        weights = weights / weights[weights > 0].mean()
        tried: dict[float, Machine] = {}

        def excess(log_C: float) -> float:
            if log_C not in tried:
                tried[log_C] = self._by_newton(weights, np.exp(log_C))
            miss = np.abs(tried[log_C].beta).sum() / (np.exp(log_C) * weights.sum()) / share - 1
            return miss if abs(miss) > self._settings.tol / 100 else 0.0

        start = np.log(self._unit())
        direction = np.sign(excess(start))
        for _ in range(_MOST_STRIDES):
            end = start + direction * _STRIDE
            if excess(start) * excess(end) <= 0:
                return tried[brentq(excess, start, end, xtol=1e-9) if direction else start]
            start = end
        return None

    def _unit(self) -> float:
        """Return the C that suits the rows' size."""
        n = self._design.n
        return n / max(column_moments(self._design, np.ones(n))[2].sum(), 1e-200)

    def _with_coef(self, machine: Machine) -> Machine:
        design = self._design
        theta = transposed_times(design, machine.beta[None])
        theta[-1] = 0
        theta[-1] = np.mean(machine.decisions - design.scores(theta)[0, : design.n])
        coef, intercept = coefficients(theta, design.centre, 1.0)
        machine.coef, machine.offset = coef[0], intercept[0]
        return machine

    def _by_newton(self, weights: Floats, C: float) -> Machine:
        design, signs = self._design, self.signs
        hard = np.inf == C
        if hard:  # any value serves as the unit of the multipliers
            C = self._unit()
        ridge = np.append(np.full(design.d, 1 / C), 0)
        solution, shares = minimise_hinge(
            design,
            (signs > 0).astype(np.int32),
            weights,
            ridge,
            np.zeros((design.d + 1, 1)),
            self._settings.tol / 2,
            min(self._settings.most_steps, _MOST_NEWTON_STEPS),
            hard,
        )
        if solution.outcome == "unbounded":
            raise InseparableError
        theta, shares = solution.theta, shares[0] * (weights > 0)
        decisions = design.scores(theta)[0, : design.n]
        if not hard and not ((shares > 1e-9) & (shares < 1 - 1e-9)).any():
            # With no row on the margin, a range of intercepts is optimal. Take its middle.
            slope, rising = (signs - decisions)[weights > 0], ((shares < 0.5) == (signs > 0))
            rising = rising[weights > 0]
            if rising.any() and not rising.all():
                shift = (slope[rising].max() + slope[~rising].min()) / 2
                theta[-1] += shift
                decisions += shift
        coef, intercept = coefficients(theta, design.centre, 1.0)
        converged = solution.outcome == "optimal"
        beta = signs * shares * weights * C
        return Machine(beta, 0.0, decisions, solution.n_iter, converged, coef[0], intercept[0])
