"""What a fit learned of its groups, beyond the parameters."""

import re
from dataclasses import dataclass, replace
from math import log1p, sqrt

import numpy as np

from oddsmith.core.batch import Column, Floats, number_label
from oddsmith.core.lazy import lazy
from oddsmith.families.random_intercept.marginal import marginal_log_odds
from oddsmith.formula.levels import as_levels, lookup_by_code


@dataclass(frozen=True)
class RandomEffects:
    """The first five fields have one value for each group."""

    names: tuple[str, ...]
    modes: tuple[float, ...]  # Of the intercept's posterior, on the log-odds scale.
    std_errors: tuple[float, ...]  # From the posterior's Hessian at its mode.
    events: tuple[float, ...]
    n: tuple[float, ...]
    points: int  # Of the quadrature.
    lr_statistic: float  # Against an SD of 0.
    conditional_loglik: float  # Of the rows, given their groups' modes.
    group_level: tuple[int, ...]  # The estimated coefficients whose columns vary in no group.
    # The SD's 95% interval, kept for a model that is saved without its rows. None is infinity.
    sd_interval: tuple[float, float | None] | None = None

    @property
    def df(self) -> int:
        """The between-group degrees of freedom, on which the group-level coefficients rest."""
        return len(self.names) - len(self.group_level)

    def wald_statistic(self, lr_statistic: float) -> float:
        """For group-level coefficients: q times the F on (q, `df`) that has the same p-value.

        This is exact where the groups' log odds are known, and so follow a normal linear model.
        """
        return float(self.df * np.expm1(min(lr_statistic / len(self.names), 500)))

    def lr_root(self, t: float) -> float:
        """The reverse, for one coefficient: the root of the likelihood ratio that matches `t`."""
        return sqrt(len(self.names) * log1p(t * t / self.df))

    def for_new_groups(self) -> "RandomEffects":
        return replace(self, names=(), modes=())

    def log_odds(self, fixed: Floats, sd: float, groups: Column | None) -> Floats:
        """With a known group's own intercept; averaged over groups in the other rows."""
        if groups is None:
            return marginal_log_odds(fixed, sd)
        levels = as_levels(groups)
        modes = list(map(self._mode_of, levels.labels))
        log_odds: Floats = fixed + lookup_by_code(modes, np.nan, levels.values)
        new = np.isnan(log_odds)
        log_odds[new] = marginal_log_odds(fixed[new], sd)
        return log_odds

    def _mode_of(self, name: str) -> float:
        """NaN for a new group. New rows may spell the group 7 as 7.0 or 07."""
        known = self._modes_by_name
        if name not in known and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]*)?", name):
            name = number_label(float(name))
        return known.get(name, np.nan)

    @lazy
    def _modes_by_name(self) -> dict[str, float]:
        return dict(zip(self.names, self.modes, strict=True))
