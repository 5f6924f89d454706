"""Logistic regression you can read and trust.

>>> import oddsmith as om
>>> model = om.fit("(species == 'virginica') ~ (petal_width >= 1.7)", "examples/iris.csv")
>>> model.odds_table()["yes"]
array([ 4, 46])
"""

from importlib import import_module

from oddsmith.core.errors import OddsmithError, OddsmithWarning
from oddsmith.version import __version__ as __version__

TYPE_CHECKING = False  # Not from `typing`, which would load before a command can answer Ctrl-C.
if TYPE_CHECKING:
    from oddsmith.api.analyses import compare
    from oddsmith.api.constructors import fit, from_odds, load
    from oddsmith.api.document import document, methods
    from oddsmith.api.found_model import FoundModel, find_conditions
    from oddsmith.api.inspect_data import inspect
    from oddsmith.api.missing_values import missing_values
    from oddsmith.api.model import Model
    from oddsmith.api.points import PointsModel, risk_score, scorecard
    from oddsmith.api.prediction_models import compare_performance, sample_size
    from oddsmith.api.side_by_side import side_by_side
    from oddsmith.api.table import Table
    from oddsmith.api.table_one import table_one
    from oddsmith.core.progress import Cancelled, progress
    from oddsmith.impute.settings import Impute
    from oddsmith.io.open_source import source
    from oddsmith.model.estimators.gradient_ascent import GradientAscent
    from oddsmith.model.estimators.penalised import ElasticNet, Lasso, Ridge

__all__ = [
    "Cancelled",
    "ElasticNet",
    "FoundModel",
    "GradientAscent",
    "Impute",
    "Lasso",
    "Model",
    "OddsmithError",
    "OddsmithWarning",
    "PointsModel",
    "Ridge",
    "Table",
    "compare",
    "compare_performance",
    "document",
    "find_conditions",
    "fit",
    "from_odds",
    "inspect",
    "load",
    "methods",
    "missing_values",
    "progress",
    "risk_score",
    "sample_size",
    "scorecard",
    "side_by_side",
    "source",
    "table_one",
]

# Each name is imported when it is first used, so that importing the package costs nothing.
_HOMES = {
    "api.found_model": ("FoundModel", "find_conditions"),
    "api.constructors": ("fit", "from_odds", "load"),
    "api.analyses": ("compare",),
    "api.document": ("document", "methods"),
    "api.inspect_data": ("inspect",),
    "api.missing_values": ("missing_values",),
    "impute.settings": ("Impute",),
    "api.model": ("Model",),
    "api.points": ("PointsModel", "risk_score", "scorecard"),
    "api.side_by_side": ("side_by_side",),
    "api.prediction_models": ("compare_performance", "sample_size"),
    "api.table": ("Table",),
    "api.table_one": ("table_one",),
    "model.estimators.gradient_ascent": ("GradientAscent",),
    "model.estimators.penalised": ("ElasticNet", "Lasso", "Ridge"),
    "core.progress": ("Cancelled", "progress"),
    "io.open_source": ("source",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"oddsmith.{home}"), name)
                return value
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
