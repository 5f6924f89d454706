"""Several of the kept models in one table."""

from typing import Any

import oddsmith as om
from oddsmith.app.result import Result


def comparable(results: list[Result]) -> list[Result]:
    """The models that report odds ratios, and not points."""
    return [each for each in results if not each.model.supports("card")]


def shared_options(results: list[Result]) -> dict[str, Any]:
    """Every model's labels and rises. Where two differ, the later model's is used for all."""
    options = {
        name: {x: y for each in results for x, y in each.options.get(name, {}).items()}
        for name in ("per", "labels")
    }
    return {name: value for name, value in options.items() if value}


def side_by_side(results: list[Result]) -> om.Table:
    models = {each.kept.name: each.model for each in results}
    table: om.Table = om.side_by_side(models, **shared_options(results))
    return table
