"""Choosing rows of a table of odds ratios by name."""

from collections.abc import Sequence

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.table import TableData
from oddsmith.design.design import Design
from oddsmith.families.categorical import response_of


def rows_by_name(design: Design, table: TableData) -> dict[str, list[int]]:
    """The rows that belong to each term and coefficient."""
    groups: dict[str, list[int]] = {}
    term_of = {design.names[at]: term.name for term in design.terms for at in term.columns}
    names, references = table.columns["term"], table.columns["reference"]
    is_contrast = ~np.isnan(table.columns["start"])
    for row, name in enumerate(names):
        first = names[row + 1] if references[row] else name  # A reference row leads its term.
        keys = {name, term_of.get(first, first)}
        if is_contrast[row] or is_contrast[row + 1 : row + 2].any():
            # A curve's rows go by its variable, or by any of its terms.
            head = np.flatnonzero(~is_contrast[: row + 1])[-1]
            variable = names[head + 1].rpartition("[")[0]
            keys |= {variable, names[head], *names[head].split(" + ")}
        for key in keys:
            groups.setdefault(key, []).append(row)
    return groups


def chosen_rows(design: Design, table: TableData, wanted: Sequence[str]) -> Array:
    """The rows of the named terms or coefficients, in that order within each outcome."""
    groups, rows = rows_by_name(design, table), []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        if name not in groups:
            raise OddsmithError(
                f"terms= names {name!r}, which is not in the model. "
                f"{did_you_mean(str(name), groups, 'name')}"
            )
        rows += groups[name]
    chosen = np.array(list(dict.fromkeys(rows)), np.intp)
    if "outcome" not in table.columns:
        return chosen
    run = len(table) // (response_of(design).n_levels - 1)  # The rows of one outcome.
    return chosen[np.argsort(chosen // run, kind="stable")]
