"""Logistic regression you can read and trust.

>>> import oddsmith as om
>>> model = om.fit("(species == 'virginica') ~ (petal_width >= 1.7)", "examples/iris.csv")
>>> model.odds_table()["yes"]
array([ 4, 46])
"""

from importlib import import_module

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.version import __version__ as __version__

TYPE_CHECKING = False  # Not from `typing`, which would load before a command can answer Ctrl-C.
if TYPE_CHECKING:
    from oddsmith.api.finding import FoundModel, find_conditions
    from oddsmith.api.fitting import fit, from_odds, load
    from oddsmith.api.inference import compare
    from oddsmith.api.inspecting import inspect
    from oddsmith.api.model import Model
    from oddsmith.api.points import PointsModel, risk_score, scorecard
    from oddsmith.api.table import Table
    from oddsmith.model.ascent import GradientAscent
    from oddsmith.model.penalised import ElasticNet, Lasso, Ridge
    from oddsmith.sources.opening import source

__all__ = [
    "ElasticNet",
    "FoundModel",
    "GradientAscent",
    "Lasso",
    "Model",
    "OddsmithError",
    "OddsmithWarning",
    "PointsModel",
    "Ridge",
    "Table",
    "compare",
    "find_conditions",
    "fit",
    "from_odds",
    "inspect",
    "load",
    "risk_score",
    "scorecard",
    "source",
]

# Each name is imported when it is first used, so that importing the package costs nothing.
_HOMES = {
    "api.finding": ("FoundModel", "find_conditions"),
    "api.fitting": ("fit", "from_odds", "load"),
    "api.inference": ("compare",),
    "api.inspecting": ("inspect",),
    "api.model": ("Model",),
    "api.points": ("PointsModel", "risk_score", "scorecard"),
    "api.table": ("Table",),
    "model.ascent": ("GradientAscent",),
    "model.penalised": ("ElasticNet", "Lasso", "Ridge"),
    "sources.opening": ("source",),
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
