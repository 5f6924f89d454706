"""A model's plots. Each is a call that makes a table, and one that draws it."""

from oddsmith.api.plots.check_plots import CheckPlots
from oddsmith.api.plots.column_plots import ColumnPlots
from oddsmith.api.plots.imputation_plots import ImputationPlots
from oddsmith.api.plots.ratio_plots import RatioPlots
from oddsmith.api.plots.score_plots import ScorePlots


class Plots(RatioPlots, ColumnPlots, CheckPlots, ScorePlots, ImputationPlots):
    """What `model.plot` gives. `labels` renames terms and levels, as in `odds_ratios`."""

    def __repr__(self) -> str:
        names = (f"{name}()" for name in dir(self) if not name.startswith("_"))
        return f"Call one of these plots: {', '.join(names)}"
