"""The exact minimum of a quadratic plus a sum of absolute values, for m problems at once.

With the signs held, the minimum is one linear solve. A coefficient that would cross zero leaves,
and those that pull harder than their threshold enter, as in Lawson and Hanson (1974). The
objective never rises, so no set of signs comes twice.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.optimize.newton import batched_matvec, raise_not_converged

_DAMPING = 1e-13  # Keeps repeated columns solvable. It shortens steps, but moves no minimum.
_TIE = 1 + 1e-9  # A pull must pass its threshold by more than rounding.
_FEW, _MANY = 32, 200  # Columns: masking beats gathering; SciPy's Cholesky repays its import.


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
    def of(curvatures: Floats, ridges: Floats) -> "DenseSystem":
        matrices = curvatures.copy()
        diagonal = matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]
        diagonal += _DAMPING * diagonal + (ridges + 1e-30)
        return DenseSystem(matrices)

    def matvec(self, vectors: Floats) -> Floats:
        return batched_matvec(self.matrices, vectors)

    def solve(self, active: Mask, right: Floats) -> Floats:
        width, matrices = active.shape[1], self.matrices
        if width <= _FEW:
            if np.count_nonzero(active) < active.size:
                both = active[:, :, np.newaxis] & active[:, np.newaxis, :]
                matrices = np.where(both, matrices, np.eye(width))
                right = right * active
            sides = right[:, :, np.newaxis]
            return np.asarray(np.linalg.solve(matrices, sides)[:, :, 0], np.float64)
        solutions = np.zeros_like(right)
        for solution, matrix, used, side in zip(solutions, matrices, active, right, strict=True):
            at = np.flatnonzero(used)
            part = matrix if len(at) == width else matrix.take(at, axis=0).take(at, axis=1)
            solution[at] = solve_positive_definite(part, side[at])
        return solutions

    def take(self, fits: Array) -> "DenseSystem":
        return DenseSystem(self.matrices[fits])


def solve_positive_definite(matrix: Floats, right: Floats) -> Floats:
    if len(matrix) >= _MANY:
        from scipy.linalg.lapack import dposv

        _, solution, failed = dposv(matrix.T, right, lower=True)
        if not failed:
            return np.asarray(solution)
    return np.asarray(np.linalg.solve(matrix, right), np.float64)


def solve_l1_quadratic(
    system: LinearSystem, start: Floats, pull: Floats, thresholds: Floats
) -> Floats:
    """The b that minimises d' system d / 2 - pull' d + thresholds' |b|, where d = b - start."""
    if not np.count_nonzero(thresholds):  # Ridge has no signs to find.
        return start + system.solve(np.ones(start.shape, bool), pull)
    found, fits = np.empty_like(start), np.arange(len(start))
    at, signs = start, np.sign(start)
    signs += np.sign(pull) * _entering(signs, pull, thresholds)
    last_signs = np.full(signs.shape, np.nan)  # At the last minimum for fixed signs.
    for _ in range(100 + 10 * start.shape[1]):
        barriers = thresholds * signs
        step = system.solve(signs != 0, pull - barriers)
        ahead = at + step
        crossed = ahead * barriers < 0
        if np.count_nonzero(crossed):
            at, pull, left = _step_to_sign_change(system, at, pull, thresholds, step, crossed)
            signs[left] = 0
        else:
            at, pull = ahead, pull - system.matvec(step)
        entering = _entering(signs, pull, thresholds)
        if not np.count_nonzero(crossed | entering):
            found[fits] = at
            return found
        arrived = np.asarray(~crossed.any(axis=1))
        entering &= arrived[:, np.newaxis]
        # Only rounding error can bring the same signs back.
        done = arrived & (~entering.any(axis=1) | (signs == last_signs).all(axis=1))
        last_signs[arrived] = signs[arrived]
        signs += np.sign(pull) * entering
        if np.count_nonzero(done):
            found[fits[done]] = at[done]
            if not len(going := np.flatnonzero(~done)):
                return found
            fits, at, pull, signs = fits[going], at[going], pull[going], signs[going]
            thresholds, last_signs, system = (
                thresholds[going],
                last_signs[going],
                system.take(going),
            )
    return raise_not_converged()


def _entering(signs: Floats, pull: Floats, thresholds: Floats) -> Mask:
    return np.asarray((signs == 0) & (np.abs(pull) > _TIE * thresholds))


def _step_to_sign_change(
    system: LinearSystem, at: Floats, pull: Floats, thresholds: Floats, step: Floats, crossed: Mask
) -> tuple[Floats, Floats, Mask]:
    """Stop where the first coefficient reaches zero, or zero all that cross, whichever is lower."""
    shares = np.divide(at, -step, out=np.ones_like(at), where=crossed & (step != 0))
    share = shares.min(axis=1, keepdims=True)
    first = crossed & (shares <= share)
    moves = [np.where(first, -at, share * step), np.where(crossed, -at, step)]
    bends = [system.matvec(move) for move in moves]
    safe, bold = (
        np.vecdot(move, bend / 2 - pull) + np.vecdot(thresholds, np.abs(at + move) - np.abs(at))
        for move, bend in zip(moves, bends, strict=True)
    )
    keep_safe = (safe <= bold)[:, np.newaxis]
    return (
        at + np.where(keep_safe, *moves),
        pull - np.where(keep_safe, *bends),
        np.where(keep_safe, first, crossed),
    )
