"""Each coefficient's degrees of freedom under the cluster jackknife.

An exposure that 3 of 40 clusters have rests on about 2 degrees of freedom, not 39. Under the model,
its jackknife variance is a quadratic form in the clusters' scores. That form's first two moments
give Satterthwaite's degrees of freedom K, and a^2, the mean of the variance over the true one
(Bell and McCaffrey 2002; Hansen 2025). The 95% limits are then t_K / a standard errors out.
"""

import numpy as np

from oddsmith.core.batch import Floats

_QUANTILE = 0.975


class VarianceMoments:
    """Sums over clusters, in coordinates in which the whole information is the identity.

    For a contrast u and a cluster's leverage H, let a = (1 - H)^-1 u and b = H a. The clusters'
    changes in the contrast have the covariance matrix diag(a'b) - B B', where B stacks the b.
    """

    def __init__(self, contrasts: Floats, clusters: int) -> None:
        """`contrasts` has a column for each parameter. An aliased one's is 0."""
        lengths = np.linalg.norm(contrasts, axis=0)
        self._contrasts = (contrasts / np.where(lengths > 0, lengths, 1)).T
        self._b = np.empty((clusters, *self._contrasts.shape), np.float32)
        self._diagonal = np.empty((clusters, len(lengths)))
        self._rest = np.ones(len(lengths))  # The share of information in no cluster added so far.
        self._added = 0

    def add(self, leverage: Floats, inflation: Floats) -> None:
        """Some clusters' H and (1 - H)^-1."""
        at = slice(self._added, self._added + len(leverage))
        a = self._contrasts @ inflation
        self._b[at] = b = a @ leverage
        self._diagonal[at] = np.vecdot(a, b)
        self._rest -= np.vecdot(self._contrasts @ leverage.sum(axis=0), self._contrasts)
        self._added = at.stop

    @np.errstate(all="ignore")  # A parameter that has no error has moments of 0.
    def df(self, other_sizes: Floats) -> Floats | None:
        """Each parameter's df, from 1 to G - 1; None if all are G - 1.

        They make the 95% limit of t equal to t_K / a, where K is Satterthwaite's df of the
        jackknife variance, and a^2 is its mean over the true variance.

        The clusters that were not added share the rest of the information by size.
        """
        from scipy.special import stdtridf, stdtrit

        count, diagonal = self._added + len(other_sizes), self._diagonal
        norms = np.vecdot(self._b, self._b)
        trace = (diagonal - norms).sum(axis=0)
        squares = (diagonal * (diagonal - 2 * norms)).sum(axis=0)
        for at, b in enumerate(self._b.transpose(1, 0, 2)):
            squares[at] += np.square(b @ b.T if len(b) < b.shape[1] else b.T @ b).sum()
        if len(other_sizes):
            trace += self._rest
            squares += self._rest**2 * np.square(other_sizes / other_sizes.sum()).sum()
        limits = stdtrit(trace**2 / squares, _QUANTILE) / np.sqrt(trace * (count - 1) / count)
        wider = limits > stdtrit(count - 1, _QUANTILE)
        df = np.where(wider, np.maximum(stdtridf(_QUANTILE, limits), 1), count - 1)
        return df.round(2) if wider.any() else None
