"""Patterns and single cases in words."""

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.batch import Array, Batch
from oddsmith.design.design import Design, Factor, Role
from oddsmith.model.model import FittedModel
from oddsmith.model.scoring import Predictor
from oddsmith.table import TableData


def pattern_names(design: Design, odds_table: TableData, labels: DisplayLabels) -> list[str]:
    """Each row of the odds table, by how it differs from the baseline."""
    factors = [factor for factor in design.factors if factor.discrete]
    differences: list[list[str]] = [[] for _ in range(len(odds_table))]
    for factor, column in zip(factors, odds_table.columns.values(), strict=False):
        levels = factor.level_indices(column.tolist()) if factor.levels else column.astype(int)
        for row, level in zip(differences, levels, strict=True):
            if level != factor.reference:
                row.append(labels.part(factor, level))
    return [_joined(row) or ("Baseline" if factors else "All") for row in differences]


def _joined(parts: list[str]) -> str:
    compound = [len(parts) > 1 and (" or " in each or " and " in each) for each in parts]
    return " & ".join(f"({x})" if wrap else x for x, wrap in zip(parts, compound, strict=True))


def case_names(model: FittedModel, case: Batch, labels: DisplayLabels) -> list[str]:
    """Each term, and any offset, with the value that it has in a batch's one row."""
    design = model.design
    values, *_ = Predictor(model).factor_values(case)
    phrases = [_phrase(*pair, labels) for pair in zip(design.factors, values, strict=True)]
    names = [" × ".join(phrases[at] for at in term.factors) for term in design.terms]
    offset = design.plan.special.offset
    return names if offset is None else [*names, f"offset({offset})"]


def _phrase(factor: Factor, values: Array, labels: DisplayLabels) -> str:
    name = labels.of(factor.name)
    named = factor.role is Role.ZERO_ONE and values[0] in (0, 1) and labels.level(factor, 1) != "1"
    if named or factor.role in (Role.CONDITION, Role.CATEGORY):
        return f"{name}: {labels.level(factor, int(values[0]))}"
    return f"{name}{' at' if factor.knots else ' ='} {float(values[0]):.6g}"
