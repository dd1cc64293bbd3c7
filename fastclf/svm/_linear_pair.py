"""One pair of classes under the linear kernel, where the primal has only d + 1 unknowns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._linear.data_term import coefficients, column_moments, make_design, transposed_times
from .._linear.multipliers import minimise_hinge
from .._typing import Codes, Floats, Matrix
from ._dual import DualProblem, InseparableError, Machine, Settings

_MOST_NEWTON_STEPS = 3000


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
        self._dual_first = settings.nu is not None or (
            np.inf > settings.C and (n < 1500 or n < 4 * d or d > 1000)
        )
        # What Newton's method would cost, in SMO steps.
        patience = 30_000 + 50 * n + min(n, d) ** 2
        self._final = settings.nu is not None or settings.most_steps <= patience
        self._dual = dual(settings if self._final else replace(settings, most_steps=patience))
        self.signs = self._dual.signs

    def solve(self, weights: Floats, near: Machine | None = None) -> Machine:
        if self._dual_first:
            machine = self._dual.solve(weights, near)
            if machine.converged or self._final:
                return self._with_coef(machine)
            self._dual_first = False
        return self._by_newton(weights)

    def _with_coef(self, machine: Machine) -> Machine:
        design = self._design
        theta = transposed_times(design, machine.beta[None])
        theta[-1] = 0
        theta[-1] = np.mean(machine.decisions - design.scores(theta)[0, : design.n])
        coef, intercept = coefficients(theta, design.centre, 1.0)
        machine.coef, machine.offset = coef[0], intercept[0]
        return machine

    def _by_newton(self, weights: Floats) -> Machine:
        design, signs, C = self._design, self.signs, self._settings.C
        hard = np.inf == C
        if hard:  # any value serves as the unit of the multipliers; this one suits the rows' size
            C = design.n / max(column_moments(design, np.ones(design.n))[2].sum(), 1e-200)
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
