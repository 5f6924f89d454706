"""Which of a formula's terms are searched, and which stay in the model as they are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from oddsmith.batch import Kind
from oddsmith.design.plan import Options, Plan, make_plan
from oddsmith.errors import listing
from oddsmith.formula.parser import Formula
from oddsmith.formula.terms import Terms, expand
from oddsmith.formula.tree import Chain, Name, Node, is_call
from oddsmith.sources.source import Source


@dataclass(frozen=True)
class Search:
    """`plan` has the outcome, the options, and the terms that stay. Its `kinds` cover `nodes`."""

    plan: Plan
    nodes: tuple[Node, ...]  # What is searched: a column, or an expression of one.
    named: frozenset[Node]  # Those that the user wrote out. The others came from '.'.
    notes: tuple[str, ...] = ()  # What was left out, and why.

    def plan_with(self, factors: Iterable[Node]) -> Plan:
        """The plan of a model that has each of `factors` as a term, after those that stay."""
        terms = self.plan.terms
        new = tuple(each for each in factors if each not in terms.factors)
        added = tuple((len(terms.factors) + at,) for at in range(len(new)))
        ordered = tuple(sorted(terms.terms + added, key=len))
        return replace(self.plan, terms=Terms(terms.factors + new, ordered, terms.intercept))


def plan_search(
    formula: Formula,
    source: Source,
    options: Options,
    event: object = None,
    *,
    every_term: bool = False,
) -> Search:
    """A bare column is searched, and so are `lower(s)`, `year(d)` and `days(d)`; the rest stays.

    With `every_term`, so is any other lone term, such as `C(grade)`, `log(x)` or a condition.
    Splines, interactions and their parts always stay. '.' passes over dates.
    """
    written_out = expand(formula.right, tuple)
    named = frozenset(written_out.factors)
    mentioned = {
        source.locate(node.name)
        for node in (*named, *written_out.removed)
        if isinstance(node, Name) and node.name in source.names
    }
    right, dates = formula.right, []
    if len(expand(right, lambda: [""]).factors) > len(named):
        dates = [
            name
            for name in source.names
            if name not in mentioned and source.field(name).kind is Kind.DATE
        ]
    if dates:
        right = Chain((right, *map(Name, dates)), ("-",) * len(dates), span=right.span)
    plan = make_plan(Formula(formula.outcome, right), source, options, event)

    factors, terms = plan.terms.factors, plan.terms.terms
    entangled = {at for term in terms if len(term) > 1 for at in term}
    searched = [
        at not in entangled and _searchable(node, every_term) for at, node in enumerate(factors)
    ]
    unused = [name for name in dates if name not in plan.kinds]
    note = f"Dates are not searched ({listing(unused)}), unless written as year(d) or days(d)."
    if unused and not any(searched):
        raise formula.right.span.error(f"There is no column to search. {note}")
    if not any(searched):
        raise formula.right.span.error(
            "There is no column to search. Name one on its own, as in 'died ~ age + bmi', or write "
            "'.' for all. Conditions, I(x), C(x) and interactions are kept as they are."
        )
    if not plan.terms.intercept:
        raise formula.right.span.error("A search needs the intercept. Do not take it out.")
    place = {old: new for new, old in enumerate(at for at, x in enumerate(searched) if not x)}
    staying = Terms(
        tuple(factors[at] for at in place),
        tuple(tuple(place[at] for at in term) for term in terms if term[0] in place),
        intercept=True,
    )
    return Search(
        replace(plan, terms=staying),
        tuple(node for node, is_searched in zip(factors, searched, strict=True) if is_searched),
        named,
        (note,) if unused else (),
    )


def _searchable(node: Node, every_term: bool) -> bool:
    if every_term:
        return not is_call(node, "spline")
    return isinstance(node, Name) or is_call(node, "lower", "year", "days")
