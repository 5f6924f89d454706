"""The members of a model that was pooled over imputations."""

from collections.abc import Mapping

from oddsmith.api.model_tables import TablesMixin
from oddsmith.api.table import Table


class ImputationMixin(TablesMixin):
    def imputations(self) -> Table:
        """The completed copies, stacked: `imputation`, each `row` of the data, and the columns.

        >>> data = {"y": [0, 0, 1, 0, 1, 1, 0, 1], "x": [1, 2, 2, 3, 4, None, 4, 5]}
        >>> om.fit("y ~ x", data, impute=om.Impute(m=5)).imputations().columns
        ('imputation', 'row', 'y', 'x')
        """
        from oddsmith.impute.checks import stacked_copies

        assert self._pooled is not None
        return Table(stacked_copies(self._pooled))

    def imputed_values(self) -> Table:
        """For each column that had gaps, its `observed` values beside its `imputed` ones.

        >>> data = {"y": [0, 0, 1, 0, 1, 1, 0, 1], "x": [1, 2, 2, 3, 4, None, 4, 5]}
        >>> om.fit("y ~ x", data, impute=True).imputed_values()["observed"]
        array([3., 2., 3., 4.])
        """
        from oddsmith.impute.checks import imputed_values_table

        return Table(imputed_values_table(self._imputed))

    def complete_cases(
        self,
        level: float = 0.95,
        *,
        per: Mapping[str, float | str] | str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Table:
        """The pooled `odds_ratios`, beside `complete_odds_ratio` from the rows that had no gap.

        >>> data = {"y": [0, 0, 1, 0, 1, 1, 0, 1], "x": [1, 2, 2, 3, 4, None, 4, 5]}
        >>> om.fit("y ~ x", data, impute=True).complete_cases()["complete_odds_ratio"].round(1)
        array([2.2])
        """
        from oddsmith.impute.checks import complete_case_table

        assert self._pooled is not None
        layout = self._odds_ratio_layout(per, labels)
        return Table(complete_case_table(self._pooled, self._imputed, layout, level))
