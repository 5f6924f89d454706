"""Where a command's results go: the terminal, JSON, a model file, a report."""

import json
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING

from cyclopts import Parameter

from oddsmith.errors import OddsmithError, OddsmithWarning

if TYPE_CHECKING:
    from oddsmith.api.model import Model
    from oddsmith.api.table import Table


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Output:
    save: str | None = None
    """Save the model to this JSON file."""
    report: str | None = None
    """Write a report to this .html or .docx file."""
    json: bool = False
    """Print one JSON object, at full precision, in place of the text."""

    @contextmanager
    def fitting(self, data: str) -> Iterator[None]:
        """Round the fit: refuse first what would spoil the data, and say no warning twice."""
        for path in (self.save, self.report):
            if (
                path
                and os.path.exists(path)
                and any(os.path.samefile(path, each) for each in _files(data))
            ):
                raise OddsmithError(
                    f"Writing '{path}' would overwrite the data. Choose another name."
                )
        with warnings.catch_warnings():
            if not self.json and sys.stdout.isatty():
                warnings.simplefilter("ignore", OddsmithWarning)
            yield

    def write(self, model: "Model", tables: "Mapping[str, Table]") -> None:
        """The model, then `tables`. JSON always has the coefficients and odds ratios."""
        if self.json:
            tables = {
                "coefficients": model.coefficients(),
                "odds_ratios": model.odds_ratios(),
                **tables,
            }
            text = json.dumps(
                _figures(model) | {name: each.to_dict() for name, each in tables.items()},
                allow_nan=False,
            )
        else:
            others = [str(table) for name, table in tables.items() if name != "odds_ratios"]
            text = "\n\n".join([model.summary(tables.get("odds_ratios")), *others])
        if self.save:
            model.save(self.save)
        if self.report:
            long = ("trace", "influence")
            model.report(self.report, tables=[tables[x] for x in tables if x not in long])
        print(text)


def _files(data: str) -> list[str]:
    from glob import glob

    return [data] if os.path.exists(data) else glob(data, recursive=True)


def _figures(model: "Model") -> dict[str, object]:
    def plain(numbers: dict[str, float]) -> dict[str, float | None]:
        return {name: value if isfinite(value) else None for name, value in numbers.items()}

    names = (
        "formula",
        "method",
        "n",
        "events",
        "n_dropped",
        "loglik",
        "aic",
        "converged",
        "separation",
        "aliased",
        "notes",
    )
    return {"coef": plain(model.coef), "se": plain(model.se)} | {
        name: getattr(model, name) for name in names
    }
