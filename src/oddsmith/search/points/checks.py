"""What a points model asks of its formula and its settings."""

from math import isfinite
from numbers import Real

from oddsmith.design.plan import Options
from oddsmith.errors import OddsmithError
from oddsmith.formula.parser import parse_formula
from oddsmith.search.candidates.columns import Search, plan_search
from oddsmith.sources.source import Source


def plan_points(formula: str, source: Source, options: Options, event: object) -> Search:
    search = plan_search(parse_formula(formula), source, options, event, every_term=True)
    for node in search.plan.terms.factors:
        raise node.span.error(
            "Splines and interactions cannot be given whole points. Name the columns on their "
            "own, or write a condition such as (age >= 65 and sex == 'male')."
        )
    return search


def check_number(name: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else None
    if (
        number is None
        or not isfinite(number)
        or not low <= number <= high
        or (whole and number % 1)
    ):
        kind = "a whole number" if whole else "a number"
        raise OddsmithError(f"{name} is {kind} from {low:,.10g} to {high:,.10g}, not {value!r}.")
