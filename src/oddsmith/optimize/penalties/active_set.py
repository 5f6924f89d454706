"""The exact minimum of a quadratic plus a sum of absolute values, for m problems at once.

An active-set method, after Lawson and Hanson (1974). With the signs fixed, the minimum is one
linear solve. A coefficient that would cross zero leaves the active set, and those whose gradient
exceeds their L1 weight enter it. The objective never rises, so no set of signs comes twice.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE
from oddsmith.optimize.newton import batched_matvec, raise_not_converged

_DAMPING = 1e-13  # Keeps aliased columns solvable. It shortens steps, but moves no minimum.
_TIE = 1 + 1e-9  # A gradient must exceed its L1 weight by more than rounding.
_MAX_BATCHED_COLUMNS = 32  # Up to here, one masked solve for all fits beats a solve for each.


class LinearSystem(Protocol):
    """m symmetric, positive definite matrices of size k."""

    def matvec(self, vectors: Floats) -> Floats: ...

    def solve(self, active: Mask, right: Floats) -> Floats:
        """The solution in the `active` rows and columns, and 0 elsewhere."""

    def take(self, fits: Array) -> "LinearSystem": ...


@dataclass(frozen=True)
class DenseSystem:
    matrices: Floats

    @staticmethod
    def of(information: Floats, l2: Floats) -> "DenseSystem":
        matrices = information.copy()
        diagonal = matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]
        diagonal += _DAMPING * diagonal + (l2 + 1e-30)
        return DenseSystem(matrices)

    def matvec(self, vectors: Floats) -> Floats:
        return batched_matvec(self.matrices, vectors)

    def solve(self, active: Mask, right: Floats) -> Floats:
        width, matrices = active.shape[1], self.matrices
        if width <= _MAX_BATCHED_COLUMNS:
            both = active[:, :, np.newaxis] & active[:, np.newaxis, :]
            masked, sides = np.where(both, matrices, np.eye(width)), right * active
            return np.asarray(np.linalg.solve(masked, sides[:, :, np.newaxis])[:, :, 0], np.float64)
        solutions = np.zeros_like(right)
        for solution, matrix, used, side in zip(solutions, matrices, active, right, strict=True):
            at = np.flatnonzero(used)
            part = matrix if len(at) == width else matrix.take(at, axis=0).take(at, axis=1)
            solution[at] = solve_positive_definite(part, side[at])
        return solutions

    def take(self, fits: Array) -> "DenseSystem":
        return DenseSystem(self.matrices[fits])


def solve_positive_definite(matrix: Floats, right: Floats) -> Floats:
    if len(matrix) >= LARGE_MATRIX_SIZE:
        from scipy.linalg.lapack import dposv

        _, solution, failed = dposv(matrix.T, right, lower=True)
        if not failed:
            return np.asarray(solution)
    return np.asarray(np.linalg.solve(matrix, right), np.float64)


def solve_l1_quadratic(system: LinearSystem, start: Floats, gradient: Floats, l1: Floats) -> Floats:
    """The b that minimises d' system d / 2 - gradient' d + l1' |b|, where d = b - start."""
    if not l1.any():  # Ridge has no signs to find.
        return start + system.solve(np.ones(start.shape, bool), gradient)
    solutions, fits = np.empty_like(start), np.arange(len(start))
    at, signs = start, np.sign(start)
    signs += np.sign(gradient) * _entering(signs, gradient, l1)
    last_signs = np.full(signs.shape, np.nan)  # At the last minimum for fixed signs.
    for _ in range(100 + 10 * start.shape[1]):
        l1_gradient = l1 * signs
        step = system.solve(signs != 0, gradient - l1_gradient)
        target = at + step
        crossed = target * l1_gradient < 0
        if crossed.any():
            at, gradient, leaving = _step_to_sign_change(system, at, gradient, l1, step, crossed)
            signs[leaving] = 0
        else:
            at, gradient = target, gradient - system.matvec(step)
        entering = _entering(signs, gradient, l1)
        if not (crossed | entering).any():
            solutions[fits] = at
            return solutions
        at_minimum = np.asarray(~crossed.any(axis=1))
        entering &= at_minimum[:, np.newaxis]
        # Only rounding error can bring the same signs back.
        done = at_minimum & (~entering.any(axis=1) | (signs == last_signs).all(axis=1))
        last_signs[at_minimum] = signs[at_minimum]
        signs += np.sign(gradient) * entering
        if done.any():
            solutions[fits[done]] = at[done]
            if not len(running := np.flatnonzero(~done)):
                return solutions
            fits, at, gradient, signs = (
                fits[running],
                at[running],
                gradient[running],
                signs[running],
            )
            l1, last_signs, system = l1[running], last_signs[running], system.take(running)
    return raise_not_converged()


def _entering(signs: Floats, gradient: Floats, l1: Floats) -> Mask:
    return np.asarray((signs == 0) & (np.abs(gradient) > _TIE * l1))


def _step_to_sign_change(
    system: LinearSystem, at: Floats, gradient: Floats, l1: Floats, step: Floats, crossed: Mask
) -> tuple[Floats, Floats, Mask]:
    """Stop where the first coefficient reaches zero, or zero all that cross, whichever is lower."""
    fractions = np.divide(at, -step, out=np.ones_like(at), where=crossed & (step != 0))
    fraction = fractions.min(axis=1, keepdims=True)
    first = crossed & (fractions <= fraction)
    moves = [np.where(first, -at, fraction * step), np.where(crossed, -at, step)]
    products = [system.matvec(move) for move in moves]
    change_at_first, change_at_all = (
        np.vecdot(move, product / 2 - gradient) + np.vecdot(l1, np.abs(at + move) - np.abs(at))
        for move, product in zip(moves, products, strict=True)
    )
    stop_at_first = (change_at_first <= change_at_all)[:, np.newaxis]
    return (
        at + np.where(stop_at_first, *moves),
        gradient - np.where(stop_at_first, *products),
        np.where(stop_at_first, first, crossed),
    )
