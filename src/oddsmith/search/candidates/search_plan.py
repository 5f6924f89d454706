"""Which of a formula's terms are searched, and which are fixed in the model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.design.plan import Plan, make_plan
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.parser import Formula, parse_formula
from oddsmith.formula.terms import Terms, expand_terms
from oddsmith.formula.tree import Name, Node, OperatorChain, columns_in, is_call
from oddsmith.io.source import CellParseError, Source

_SKIPPED_KINDS = {
    Kind.DATE: "Dates are not searched ({}), unless written as year(d) or days(d).",
    None: "Columns that are not numbers, text or true/false are not searched ({}).",
}


@dataclass(frozen=True)
class SearchPlan:
    """`plan` has the outcome, special columns and fixed terms. Its `kinds` also cover `nodes`."""

    plan: Plan
    nodes: tuple[Node, ...]  # What is searched: a column, or an expression of one.
    named: frozenset[Node]  # Those that the user wrote out. The others came from '.'.
    notes: tuple[str, ...] = ()  # What was left out, and why.
    warnings: tuple[str, ...] = ()

    def plan_with(self, factors: Iterable[Node]) -> Plan:
        """The plan of a model that has each of `factors` as a term, after those that stay."""
        terms = self.plan.terms
        new = tuple(each for each in factors if each not in terms.factors)
        added = tuple((len(terms.factors) + at,) for at in range(len(new)))
        ordered = tuple(sorted(terms.terms + added, key=len))
        return replace(self.plan, terms=Terms(terms.factors + new, ordered, terms.intercept))

    def after_parse_error(self, error: CellParseError) -> "SearchPlan":
        """The search that can go on after a cell that is not of its column's kind, if any can.

        A column that only '.' brought in is left out, and one that is written C(x) is read as text.
        """
        plan, column = self.plan, error.column
        assert plan.outcome is not None
        if as_text := self.plan_with(self.nodes).reading_as_text(column):
            return replace(self, plan=replace(plan, kinds=as_text.kinds))
        needed = (plan.outcome.node, *plan.terms.factors, *self.named)
        nodes = tuple(node for node in self.nodes if column not in columns_in(node))
        if (
            any(column in columns_in(node) for node in needed)
            or column in plan.special.given.values()
            or not 0 < len(nodes) < len(self.nodes)
        ):
            raise error
        kinds = {name: kind for name, kind in plan.kinds.items() if name != column}
        warning = f"{column!r} is not searched. {error}"
        return replace(
            self, plan=replace(plan, kinds=kinds), nodes=nodes, warnings=(*self.warnings, warning)
        )


def plan_search(
    formula: Formula,
    source: Source,
    special: SpecialColumns,
    event: object = None,
    *,
    every_term: bool = False,
) -> SearchPlan:
    """A bare column is searched, and so are `lower(s)`, `year(d)` and `days(d)`; the rest stays.

    With `every_term`, so is any other lone term, such as `C(grade)`, `log(x)` or a condition.
    Splines, interactions and their parts always stay. '.' passes over dates, and over columns
    of a type that no model can use.
    """
    written_out = expand_terms(formula.right, tuple)
    named = frozenset(written_out.factors)
    mentioned = {
        source.resolve_name(node.name)
        for node in (*named, *written_out.removed)
        if isinstance(node, Name) and node.name in source.names
    }
    right, kinds = formula.right, {}
    if len(expand_terms(right, lambda: [""]).factors) > len(named):
        kinds = {name: _kind(source, name) for name in source.names if name not in mentioned}
    if skipped := [name for name, kind in kinds.items() if kind in (Kind.DATE, None)]:
        right = OperatorChain((right, *map(Name, skipped)), ("-",) * len(skipped), span=right.span)
    plan = make_plan(Formula(formula.outcome, right), source, special, event)

    factors, terms = plan.terms.factors, plan.terms.terms
    in_interaction = {at for term in terms if len(term) > 1 for at in term}
    searched = [
        at not in in_interaction and _searchable(node, every_term)
        for at, node in enumerate(factors)
    ]
    notes = [
        sentence.format(join_words(names))
        for kind, sentence in _SKIPPED_KINDS.items()
        if (names := [name for name in skipped if kinds[name] is kind and name not in plan.kinds])
    ]
    if notes and not any(searched):
        raise formula.right.span.error(" ".join(["There is no column to search.", *notes]))
    if not any(searched):
        raise formula.right.span.error(
            "There is no column to search. Name one on its own, as in 'died ~ age + bmi', or write "
            "'.' for all. Conditions, I(x), C(x) and interactions are kept as they are."
        )
    if not plan.terms.intercept:
        raise formula.right.span.error("A search needs the intercept. Do not take it out.")
    new_index = {old: new for new, old in enumerate(at for at, x in enumerate(searched) if not x)}
    fixed = Terms(
        tuple(factors[at] for at in new_index),
        tuple(tuple(new_index[at] for at in term) for term in terms if term[0] in new_index),
        intercept=True,
    )
    return SearchPlan(
        replace(plan, terms=fixed),
        tuple(node for node, is_searched in zip(factors, searched, strict=True) if is_searched),
        named,
        tuple(notes),
    )


def _kind(source: Source, name: str) -> Kind | None:
    """None for lists, times of day and the like."""
    source.resolve_name(name)  # A duplicate name is still an error.
    try:
        return source.field(name).kind
    except OddsmithError:
        return None


def _searchable(node: Node, every_term: bool) -> bool:
    if every_term:
        return not is_call(node, "spline")
    return isinstance(node, Name) or is_call(node, "lower", "year", "days")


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


def plan_points(formula: str, source: Source, special: SpecialColumns, event: object) -> SearchPlan:
    """The search of a scorecard or risk score, which can have no fixed terms."""
    search = plan_search(parse_formula(formula), source, special, event, every_term=True)
    for node in search.plan.terms.factors:
        raise node.span.error(
            "Splines and interactions cannot be given whole points. Name the columns on their "
            "own, or write a condition such as (age >= 65 and sex == 'male')."
        )
    return search
