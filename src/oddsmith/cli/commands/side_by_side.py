"""`oddsmith side-by-side`."""

from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.imputation_options import ImputeOptions
from oddsmith.cli.options import (
    DataPath,
    FamilyOptions,
    FileOptions,
    MethodOptions,
    RowOptions,
    warn_of_notes,
    warn_of_unused_seed,
)
from oddsmith.cli.paper_options import RatioOptions
from oddsmith.cli.table_options import trend_scores


def command(
    data: DataPath,
    /,
    *formulas: Annotated[str, Parameter(help="Each model's formula, in quotes.")],
    names: list[str] | None = None,
    terms: list[str] | None = None,
    trend: list[str] | None = None,
    p: bool = False,
    seed: int = 0,
    ratios: RatioOptions = RatioOptions(),
    row_options: RowOptions = RowOptions(),
    family: FamilyOptions = FamilyOptions(),
    method: MethodOptions = MethodOptions(),
    imputation: ImputeOptions = ImputeOptions(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Fit several models, and show each one's odds ratios in a column.

    Args:
        names: A model's name, in place of Model 1 and so on. Give it once for each formula.
        terms: A term to show, in place of all. Repeat it for more.
        trend: TERM, TERM=median or TERM=0,10,50: add its p for trend. Repeat it for more.
        p: Show each odds ratio's p-value.
        seed: For the imputations, or a penalty's folds.
    """
    if not formulas or (names and not len(formulas) == len(names) == len(set(names))):
        raise om.OddsmithError(
            "Give one or more formulas; and a different --names for each, or none."
        )
    warn_of_unused_seed(seed, used=method.is_random or imputation.impute)
    options, source = ratios.arguments(data), reading.open(data)
    shared = family.arguments() | imputation.arguments(seed) | row_options.arguments()
    references = _references(formulas, shared.pop("reference", {}))
    models = [
        om.fit(formula, source, method=method.chosen(seed), reference=reference, **shared)
        for formula, reference in zip(formulas, references, strict=True)
    ]
    warn_of_notes(source)
    named = dict(zip(names, models, strict=True)) if names else models
    ratios.write(om.side_by_side(named, terms, trend=trend_scores(trend), p=p, **options))


def _references(formulas: Sequence[str], given: dict[str, Any]) -> list[dict[str, Any]]:
    """A column's reference level is kept from the formulas that lack it, if another names it."""
    from oddsmith.formula.parser import parse_formula
    from oddsmith.formula.tree import Dot, columns_in, walk

    parsed = [parse_formula(each, random_intercept=True) for each in formulas]
    columns = [{*columns_in(each.outcome), *columns_in(each.right)} for each in parsed]
    named = set.union(*columns)
    return [
        {
            x: level
            for x, level in given.items()
            if x in own or x not in named or Dot() in walk(each.right)
        }
        for each, own in zip(parsed, columns, strict=True)
    ]
