"""What a points model asks of its formula."""

from oddsmith.design.special import SpecialColumns
from oddsmith.formula.parser import parse_formula
from oddsmith.search.candidates.columns import SearchPlan, plan_search
from oddsmith.sources.source import Source


def plan_points(formula: str, source: Source, options: SpecialColumns, event: object) -> SearchPlan:
    search = plan_search(parse_formula(formula), source, options, event, every_term=True)
    for node in search.plan.terms.factors:
        raise node.span.error(
            "Splines and interactions cannot be given whole points. Name the columns on their "
            "own, or write a condition such as (age >= 65 and sex == 'male')."
        )
    return search
