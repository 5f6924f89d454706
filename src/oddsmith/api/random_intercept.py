"""The members of a model that has a random intercept."""

from oddsmith.analysis.tables.random_effects import random_effect_table
from oddsmith.api.base import ModelBase
from oddsmith.api.table import Table


class RandomInterceptMixin(ModelBase):
    def variance_components(self, level: float = 0.95) -> Table:
        """How much the groups of a random intercept differ: `sd`, `icc` and `median_odds_ratio`.

        The intervals are from the profile likelihood. `p` tests an SD of 0.

        >>> wards = {"ward": list("abcd"), "died": [2, 9, 20, 5], "patients": [40] * 4}
        >>> model = om.fit("died ~ (1 | ward)", wards, trials="patients")
        >>> model.variance_components()["estimate"].round(1)
        array([1. , 0.2, 2.6])
        """
        (table,) = self._inference.variance_tables(level)
        return Table(table)

    def random_effects(self, level: float = 0.95) -> Table:
        """Each group's own intercept, as a log odds ratio against a typical group.

        >>> wards = {"ward": list("abcd"), "died": [2, 9, 20, 5], "patients": [40] * 4}
        >>> om.fit("died ~ (1 | ward)", wards, trials="patients").random_effects()["group"].tolist()
        ['a', 'b', 'c', 'd']
        """
        return Table(random_effect_table(self._record, level))
