"""The plots that check an imputation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.api.plots.plots_base import LabelMap, PlotsBase
from oddsmith.impute import checks
from oddsmith.present.plots import missing_data

_MAX_PANELS = 6


class ImputationPlots(PlotsBase):
    def imputed_values(
        self, column: str | None = None, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """A column's observed values beside its imputed ones; by default the one with most gaps."""
        imputed = self._imputed
        variable = checks.imputed_variable(imputed, column)
        values = checks.level_names(variable) if variable.family else variable.distinct.floats()
        name, shares = self._names(labels).of(variable.name), checks.value_shares(imputed, variable)
        return missing_data.imputed_values(self._canvas(ax), name, values, *shares)

    def imputation_trace(
        self, column: str | None = None, *, labels: LabelMap = None, ax: Axes | None = None
    ) -> Figure:
        """The mean imputed value after each cycle. A drift at the end calls for more `cycles`.

        By default there is a panel for each of the six columns with most gaps; in `ax`, for one.
        """
        imputed = self._imputed
        variables = imputed.data.incomplete
        shown = imputed.data.by_most_gaps[:_MAX_PANELS]
        if column is not None or ax is not None:
            shown = [checks.imputed_variable(imputed, column)]
        traces = np.array([each.trace for each in imputed.imputations])
        by_name = dict(
            zip((each.name for each in variables), np.moveaxis(traces, 2, 0), strict=True)
        )
        label = self._names(labels).of
        panels = {f"{label(x.name)}: {checks.traced_name(x)}": by_name[x.name] for x in shown}
        return missing_data.chains(self._canvas(ax), panels)
