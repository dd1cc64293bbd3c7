"""A head start for Newton's method where steps are dear: preconditioned L-BFGS (Nocedal, 1980).

A Newton step spends many passes on one quadratic model, which far from the optimum is a poor one.
Here every pass is at a new point. Nothing is concluded: Newton's test still decides when to stop.
"""

from collections import deque
from typing import NamedTuple

from .._ext.simd.long_vectors import inner, plus
from .._typing import Floats
from .newton import RidgeObjective

_MEMORY = 20
_MOST_STEPS = 1000
_PATIENCE = 5
#: Relative changes in the objective below this may be float32 rounding.
_NOISE = 1e-5


class Secant(NamedTuple):
    """A step, the gradient's change over it, that change preconditioned, and step . change."""

    step: Floats
    change: Floats
    scaled_change: Floats
    curvature: float

    def bends_upward(self) -> bool:
        """The objective is convex, so only rounding can make this false."""
        return self.curvature > 0 and inner(self.change, self.scaled_change) > 0


def suits(objective: RidgeObjective, n_parameters: int, n_entries: int) -> bool:
    """Whether a head start pays, and its memory is no larger than the data."""
    return objective.is_dear and 3 * _MEMORY * n_parameters <= n_entries


def approach(objective: RidgeObjective, theta: Floats, tol: float) -> Floats:
    """Return a point that is no worse than theta, and usually within tol**2 of the optimum."""
    value, gradient = objective.evaluate(theta)
    secants: deque[Secant] = deque(maxlen=_MEMORY)
    gains, renewed_at, renewal = [], 0, 0.0
    for n_steps in range(_MOST_STEPS if value < float("inf") else 0):
        if n_steps >= renewal:  # soon at first, when the Hessian changes most
            solve, renewed_at = objective.renew(n_steps - renewed_at), n_steps
            renewal = n_steps + max(objective.renewal_cost * 0.6, 8) + 0.7 * n_steps
            renewed = (old._replace(scaled_change=solve(old.change)) for old in secants)
            secants = deque(filter(Secant.bends_upward, renewed), _MEMORY)
            scaled = solve(gradient)
        step = _direction(gradient, scaled, secants)
        promise = inner(gradient, step)
        if promise < 0.02 * tol * tol * value:
            break
        found = _backtrack(objective, theta, step, value, promise)
        if found is None:
            break
        moved, value, new_gradient, gain = found
        step, change = plus(moved, -1, theta), plus(new_gradient, -1, gradient)
        theta, gradient, old_scaled, scaled = moved, new_gradient, scaled, solve(new_gradient)
        secant = Secant(step, change, plus(scaled, -1, old_scaled), inner(step, change))
        if secant.bends_upward():
            secants.append(secant)
        gains.append(gain)
        if n_steps >= _PATIENCE and sum(gains[-_PATIENCE:]) < 2 * tol * tol * value:
            break
    if secants:  # they know the directions in which the approximation is worst
        objective.start_with(lambda residual: _direction(residual, solve(residual), secants))
    return theta


def _direction(gradient: Floats, scaled: Floats, secants: deque[Secant]) -> Floats:
    """The two-loop recursion, with the preconditioner already applied to everything it would be."""
    residual, step, shares = gradient.copy(), scaled.copy(), []
    for secant in reversed(secants):
        shares.append(inner(secant.step, residual) / secant.curvature)
        plus(residual, -shares[-1], secant.change, residual)
        plus(step, -shares[-1], secant.scaled_change, step)
    if secants:
        step *= secants[-1].curvature / inner(secants[-1].change, secants[-1].scaled_change)
    for secant in secants:
        plus(step, shares.pop() - inner(secant.change, step) / secant.curvature, secant.step, step)
    return step


def _backtrack(
    objective: RidgeObjective, theta: Floats, step: Floats, value: float, promise: float
) -> tuple[Floats, float, Floats, float] | None:
    """Return a lower point along -step, its value and gradient, and the gain, if one is at hand."""
    length = 1.0
    for _ in range(6 if promise > 0 else 0):
        moved = plus(theta, -length, step)
        new_value, gradient = objective.evaluate(moved)
        gain = value - new_value
        if abs(gain) < _NOISE * value:  # the slopes measure so small a change better
            gain = length * (promise + inner(gradient, step)) / 2
        if gain > 1e-4 * length * promise:
            return moved, new_value, gradient, gain
        length *= max(0.1, length * promise / (length * promise - gain) / 2)  # a parabola's lowest
    return None
