"""Candidates for a variable's gaps, from its regression on the other predictors.

The outcome plays no part here: the chain weighs the candidates by its likelihood afterwards.
"""

from math import isqrt

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.design.matrix import DesignMatrix
from oddsmith.design.model_frame import Rows
from oddsmith.impute.posterior import Posterior, level_probabilities
from oddsmith.impute.variables import Variable

_DONORS = 8
_MIN_WINDOW = 5
_POINT_MASS = 0.05  # A value with this share of a column, such as 0 cigarettes, is never shifted.
_GRID_CELLS = 8  # For each observed value; enough to tell any two normal scores apart.
_RIDGE = 0.1  # In observations: just enough to settle aliased predictors.


class NumberProposal:
    """Predictive mean matching with local residuals (Schenker and Taylor 1996), on normal scores.

    A candidate is the row's predicted score plus the residual of a donor with a similar one, taken
    to the nearest observed value. The regression and the donors share one Bayesian bootstrap.
    """

    def __init__(self, variable: Variable) -> None:
        self._variable, scores, counts = variable, variable.scores, variable.counts
        self._movable = counts < max(_POINT_MASS * counts.sum(), _MIN_WINDOW)
        grid, self._spacing = np.linspace(
            scores[0], scores[-1], _GRID_CELLS * counts.sum(), retstep=True
        )
        self._nearest = np.searchsorted((scores[1:] + scores[:-1]) / 2, grid).astype(np.int32)

    def __call__(
        self, predictors: Floats, codes: Array, weights: Floats, rng: np.random.Generator
    ) -> tuple[Array, Floats | float]:
        """The candidates' codes, (K, gaps), and their prior weights. The last is the current one.

        With the current value among them, the draw is exact for any K (Andrieu and others 2010).
        """
        gaps, n = self._variable.gaps, len(codes)
        scores = self._variable.scores.take(codes)
        weights = weights * rng.standard_exponential(n)
        matrix = DesignMatrix(predictors)
        gram = matrix.weighted_gram(weights) + _RIDGE * np.eye(len(predictors))
        means = np.linalg.solve(gram, np.dot(predictors, weights * scores)) @ predictors
        # Ties are broken at random, as the order of the rows may follow the outcome.
        order = np.argsort(means + 1e-9 * rng.random(n))
        ends = weights.take(order).cumsum()
        ends = (ends * (n / ends[-1]) + rng.random()).astype(np.intp)
        pool, places = order.take(np.bincount(ends).cumsum()[:-1]), np.empty(n, np.intp)
        places[order] = ends
        # With no shift to make up for a donor's distance, only near donors will do.
        window = max(n // 10 if self._movable.all() else isqrt(n), _MIN_WINDOW)
        first, stop = np.clip(places[gaps] + [[-window], [window]], 0, len(pool))
        donors = pool.take(first + (rng.random((_DONORS, len(gaps))) * (stop - first)).astype(int))
        shifts = (means[gaps] - means.take(donors)) * self._movable.take(codes).take(donors)
        cells = (scores.take(donors) + shifts - self._variable.scores[0]) / self._spacing + 0.5
        candidates = self._nearest.take(cells.astype(np.intp), mode="clip")
        return np.vstack([candidates, codes[gaps]]), 1.0


class CategoryProposal:
    """Every level, with its probability from a binary, ordinal or multinomial regression."""

    def __init__(self, variable: Variable, n_predictors: int) -> None:
        assert variable.family is not None
        self._variable, self._family = variable, variable.family
        self._posterior = Posterior(variable.family, n_predictors)

    def __call__(
        self, predictors: Floats, codes: Array, weights: Floats, rng: np.random.Generator
    ) -> tuple[Array, Floats | float]:
        gaps, levels = self._variable.gaps, len(self._variable.counts)
        matrix, rows = DesignMatrix(predictors), Rows((), (), codes)
        block = self._family.block(matrix, rows.with_special("weights", weights), 1.0)
        parameters = self._posterior.draw(block, rng)
        p = level_probabilities(self._family, parameters, matrix.take(gaps))[:levels]
        return np.arange(levels).repeat(len(gaps)).reshape(p.shape), p
