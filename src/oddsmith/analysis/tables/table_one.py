"""A paper's Table 1, from data alone: the variables of a formula by the groups on its left."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables import group_differences as differences
from oddsmith.analysis.tables.descriptive import (
    DescriptiveStatistics,
    VariableSummary,
    statistics_by_group,
    with_factors,
)
from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.stream import Stream
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.learning.categories import learn_category
from oddsmith.design.learning.column_stats import collect_column_stats
from oddsmith.design.learning.learn_design import check_named_levels_exist
from oddsmith.design.model_frame import RowCounts, Rows, concatenate_rows, encode_rows
from oddsmith.design.outcome import NominalOutcome
from oddsmith.design.outcome_levels import refuse_pooled_non_answers
from oddsmith.design.plan import NO_OUTCOME, Plan, make_plan
from oddsmith.design.prepare import read_survey
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.parser import Formula, parse_expression, parse_formula
from oddsmith.formula.tree import Node, columns_in, is_call
from oddsmith.formula.type_check import kind_of
from oddsmith.io.source import Source

_MAX_GROUPS = 20
_ANSWERS = {"false": "no", "true": "yes"}  # As a condition's levels read in the rows.


class TableOne(NamedTuple):
    statistics: DescriptiveStatistics  # Its columns include any `smd` and `p`.
    special: SpecialColumns
    grouping: str | None  # The label of what the groups differ in.
    tally: RowCounts
    tests: dict[str, list[str]]  # The variables that each test was used for.


def table_one_statistics(
    formula: str,
    source: Source,
    special: SpecialColumns,
    median: bool | Collection[str],
    smd: bool,
    p: bool,
    given_labels: Mapping[str, str] | None,
) -> TableOne:
    plan = _plan(formula, source, special)
    assert plan.outcome is not None
    grouped = bool(columns_in(plan.outcome.node))
    if p and not grouped:
        raise OddsmithError("p=True compares groups. Name them left of the ~, as in 'arm ~ age'.")
    for option in {"cluster", "strata"} & special.given.keys() if not p else ():
        raise OddsmithError(f"{option}= changes only the p-values. Add p=True, or leave it out.")
    with source.checked_batches(plan.kinds, plan.numeric_levels).cached() as batches:
        everyone = with_factors(plan, ())
        tally = collect_column_stats(everyone, _rows(everyone, batches)).row_counts
        check_named_levels_exist(plan, tally, source)
        response = _groups(plan, tally, grouped)
        variables = tuple(_variable(plan, node, batches, source) for node in plan.terms.factors)
        labels = DisplayLabels(Design(plan, variables, response=response), given_labels)
        medians = _medians(variables, median)
        shown = {each: ("median" if each in medians else "mean",) for each in variables}
        design = Design(everyone, (), tally.n / tally.weight, response)
        found = statistics_by_group(design, shown, batches, tally.rows, labels)
        columns, tests = found.columns, dict[str, list[str]]()
        sizes = [1, *map(len, found.rows)]
        with np.errstate(all="ignore"):
            if smd and grouped:
                columns["smd"] = np.repeat([np.nan, *map(_smd, found.summaries)], sizes)
            if p:
                if special.given.keys() - {"counts"}:
                    rows = _rows(everyone, batches)
                    survey = read_survey(plan, source, rows, not special.is_survey)
                    design = replace(design, plan=replace(everyone, survey=survey))
                values = [np.nan]
                for factor, summary in zip(variables, found.summaries, strict=True):
                    test = _test(design, factor, summary, factor in medians, batches)
                    values.append(test.p)
                    if not np.isnan(test.p):
                        tests.setdefault(test.name, []).append(labels.of(factor.name))
                columns["p"] = np.repeat(values, sizes)
    if kind_of(response.node, plan.kinds) is Kind.BOOLEAN:
        found = found._replace(groups={x: _ANSWERS.get(y, y) for x, y in found.groups.items()})
    if not grouped:
        kept = {x: each for x, each in columns.items() if x.partition("_")[0] != response.levels[0]}
        found = found._replace(columns=kept, groups={"all": "all"})
    return TableOne(found, special, labels.of(response.name) if grouped else None, tally, tests)


def _plan(text: str, source: Source, special: SpecialColumns) -> Plan:
    if isinstance(text, str) and text.lstrip().startswith("~"):
        formula = Formula(NO_OUTCOME, parse_expression(text.replace("~", " ", 1)))
    else:
        formula = parse_formula(text)
    plan = make_plan(formula, source, special, outcome_type=NominalOutcome)
    splines = any(is_call(node, "spline") for node in plan.terms.factors)
    if splines or not plan.terms.terms or any(len(term) > 1 for term in plan.terms.terms):
        raise formula.right.span.error(
            "Table 1 takes variables joined by +, with no interactions or splines."
        )
    return plan


def _rows(plan: Plan, batches: Stream[Batch]) -> Stream[Rows]:
    return batches.map(partial(encode_rows, plan))


def _groups(plan: Plan, tally: RowCounts, grouped: bool) -> Factor:
    assert plan.outcome is not None
    node, name, counts = plan.outcome.node, plan.outcome.name, tally.outcome_counts
    if not counts:
        raise OddsmithError("There are no rows with a known group and weight. Check the data.")
    if len(counts) > _MAX_GROUPS:
        raise OddsmithError(
            f"{name!r} has {len(counts)} different values, and Table 1 takes at most "
            f"{_MAX_GROUPS} groups. Group them, with bins() or quantiles() for numbers."
        )
    groups = learn_category(node, plan, {x: (n, 0) for x, n in counts.items()}, {}, False)
    if grouped and groups.n_levels == 1:
        raise OddsmithError(
            f"{name!r} is {groups.levels[0]!r} in every row. For a table with no groups, begin "
            "the formula with ~."
        )
    return groups


def _variable(plan: Plan, node: Node, batches: Stream[Batch], source: Source) -> Factor:
    """A variable's factor. Its levels come from all the rows that have a value of it."""
    own = with_factors(plan, (node,))
    found = collect_column_stats(own, _rows(own, batches))
    check_named_levels_exist(own, found.row_counts, source)
    refuse_pooled_non_answers([node], found.row_counts.non_answers)
    if not (counts := found.level_counts[0]) or not found.row_counts.n:
        return Factor(node, Role.NUMBER)
    if (kind := kind_of(node, plan.kinds)) is Kind.TEXT:
        return learn_category(node, plan, counts, {}, False)
    return Factor(node, Role.CONDITION if kind is Kind.BOOLEAN else Role.ZERO_ONE)


def _medians(variables: Collection[Factor], median: bool | Collection[str]) -> list[Factor]:
    numbers = {each.name: each for each in variables if not each.discrete}
    if isinstance(median, bool):
        return list(numbers.values()) if median else []
    if not isinstance(median, Collection):
        raise OddsmithError(f"median= takes True or a list of variables, not {median!r}.")
    names = [median] if isinstance(median, str) else median
    for name in (x for x in names if x not in numbers):
        raise OddsmithError(
            f"median= names {name!r}, which is not a continuous variable of the formula. "
            f"{did_you_mean(str(name), numbers, 'continuous variable')}"
        )
    return [numbers[name] for name in names]


def _smd(summary: VariableSummary) -> float:
    # Left out: the first row, of all the groups, and the last, of none.
    if summary.statistics is None:
        return differences.smd_of_counts(summary.counts[1:-1, :-1])
    return differences.smd_of_means(*summary.statistics[1:-1, :2].T)


def _test(
    design: Design, factor: Factor, summary: VariableSummary, ranks: bool, batches: Stream[Batch]
) -> differences.GroupTest:
    counts, survey = summary.counts[1:-1, :-1], design.plan.survey
    if not counts.any(axis=1).all():
        return differences.GroupTest("", np.nan)
    if survey is None and summary.statistics is None:
        return differences.count_test(counts)
    if survey is None and summary.statistics is not None and not ranks:
        return differences.welch_test(counts[:, 0], *summary.statistics[1:-1, :2].T)
    assert design.response is not None
    parts = _rows(with_factors(design.plan, (factor.node,)), batches)
    rows = concatenate_rows(parts.fold(lambda part: [part]))
    groups = design.response.level_indices(rows.response_labels or ())[rows.response]
    if survey is None:
        return differences.rank_test(rows, groups)
    if not factor.discrete:
        return differences.survey_mean_test(rows, groups, survey, ranks)
    levels = rows.values[0]
    levels = factor.level_indices(rows.labels[0])[levels] if rows.labels[0] else levels
    levels = np.unique(levels, return_inverse=True)[1]
    return differences.survey_count_test(rows, groups, levels, survey)
