"""The coefficients, on the log-odds scale."""

import numpy as np

from oddsmith.inference.wald import Intervals
from oddsmith.model.model import FittedModel
from oddsmith.table import DisplayColumn, Format, TableData, interval_heading

_SANDWICH = {"robust": " from robust (HC0) errors", "cluster": " from cluster-robust errors"}


def coefficient_table(model: FittedModel, limits: Intervals) -> TableData:
    columns = {
        "term": np.array(model.design.names, object),
        "coef": model.coefficients,
        "se": model.std_errors,
        "lower": limits.lower,
        "upper": limits.upper,
        "p": limits.p,
    }
    aliased = dict.fromkeys(np.flatnonzero(np.isnan(model.coefficients)).tolist(), "aliased")
    shown = [
        DisplayColumn("term", "term"),
        DisplayColumn("log odds", "coef", Format.NUMBER, overrides=aliased),
    ]
    if model.covariance.known:
        heading = interval_heading("log odds", limits.level)
        shown[1] = DisplayColumn(
            heading, "coef", Format.NUMBER, ("lower", "upper"), overrides=aliased
        )
        shown += [
            DisplayColumn("standard error", "se", Format.NUMBER),
            DisplayColumn("p", "p", Format.P),
        ]
    return TableData("Coefficients", columns, tuple(shown), interval_notes(model, limits))


def interval_notes(model: FittedModel, limits: Intervals) -> tuple[str, ...]:
    if not model.covariance.known or not model.from_data:
        return ()
    if limits.kind == "wald":
        return (
            f"Wald intervals and p-values{_SANDWICH.get(model.covariance.kind, '')}.",
            *limits.notes,
        )
    if limits.kind == "profile":
        tests = "likelihood-ratio" if model.method == "ml" else "penalised likelihood-ratio"
        return (f"Profile intervals; p-values from {tests} tests.", *limits.notes)
    return limits.notes
