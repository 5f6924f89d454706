"""Where a command's results go: the terminal, JSON, a model file, a report."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from glob import glob
from math import isfinite

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import parse_pairs
from oddsmith.cli.table_options import TableOptions, labelled
from oddsmith.core.errors import OddsmithError, OddsmithWarning
from oddsmith.core.temporary_files import written_together

_JSON_FIELDS = (
    *("formula", "method", "outcomes", "n", "events", "n_dropped", "loglik", "aic"),
    *("converged", "separation", "aliased", "notes"),
)


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Output:
    save: str | None = None
    """Save the model to this JSON file."""
    report: str | None = None
    """Write a report to this .html or .docx file."""
    methods: bool = False
    """Print a Methods paragraph for all that was run, with its references."""
    json: bool = False
    """Print one JSON object, at full precision, in place of the text."""

    @contextmanager
    def fitting(self, data: str) -> Iterator[None]:
        """Refuse to overwrite the data, and hide warnings that the printed summary repeats."""
        for path in (self.save, self.report):
            refuse_to_overwrite(data, path, "the data")
        with warnings.catch_warnings():
            if not self.json and sys.stdout.isatty():
                warnings.simplefilter("ignore", OddsmithWarning)
            yield

    def write(
        self,
        model: "om.Model",
        tables: "Mapping[str, om.Table]",
        labels: Mapping[str, str] | None = None,
        test: object = None,
        *,
        options: TableOptions | None = None,
        other_files: Callable[[], None] = lambda: None,
    ) -> None:
        """The model, then `tables`. JSON always has the coefficients and odds ratios.

        The report measures performance on the `test` rows, if there are any. An error in making
        one file leaves none.
        """
        methods = (
            {"methods": om.methods(model, *tables.values(), labels=labels)} if self.methods else {}
        )
        if self.json:
            tables = {
                "coefficients": model.coefficients(),
                "odds_ratios": model.odds_ratios(),
                **tables,
            }
            text = json.dumps(
                _json_fields(model)
                | methods
                | {name: each.to_dict() for name, each in tables.items()},
                allow_nan=False,
            )
        else:
            others = [str(table) for name, table in tables.items() if name != "odds_ratios"]
            text = "\n\n".join(
                [
                    model.summary(tables.get("odds_ratios"), labels=labels),
                    *others,
                    *methods.values(),
                ]
            )
        options = options or TableOptions()
        with written_together():
            if self.report:
                too_long = ("trace", "influence")
                model.report(
                    self.report,
                    level=options.level,
                    per=options.units() or None,
                    labels=labels,
                    data=test,
                    tables=[tables[x] for x in tables if x not in too_long],
                )
            if self.save:
                model.save(self.save)
            other_files()
        print(text)


def refuse_to_overwrite(read: str, written: str | None, what: str) -> None:
    """`read` may be a glob."""
    if written and os.path.exists(target := os.path.expanduser(written)):
        read = os.path.expanduser(read)
        inputs = [read] if os.path.exists(read) else glob(read, recursive=True)
        if any(os.path.samefile(target, each) for each in inputs):
            raise OddsmithError(f"Writing '{written}' would overwrite {what}. Choose another name.")


def _json_fields(model: "om.Model") -> dict[str, object]:
    def plain(numbers: dict[str, float]) -> dict[str, float | None]:
        return {name: value if isfinite(value) else None for name, value in numbers.items()}

    fields = {name: getattr(model, name) for name in _JSON_FIELDS if model.supports(name)}
    return {"coef": plain(model.coef), "se": plain(model.se), **fields}


def write_points(
    model: "om.PointsModel",
    output: Output,
    in_summary: "Mapping[str, om.Table]",
    more: "Mapping[str, om.Table]",
    labels: list[str] | None,
    test: object = None,
    other_files: Callable[[], None] = lambda: None,
) -> None:
    """The text has the card, the risks and `in_summary` already. JSON needs them by name."""
    own = {"card": model.card(), "risks": model.risks(), **in_summary} if output.json else {}
    names = parse_pairs(labels, "--labels age=Age")
    tables = labelled(model, {**own, **more}, names)
    output.write(model, tables, names, test, other_files=other_files)
