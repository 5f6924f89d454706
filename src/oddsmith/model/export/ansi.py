"""A binary model as short standard SQL, which a person can check against its card or table."""

from collections.abc import Sequence
from numbers import Integral

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, join_words, warn
from oddsmith.core.table import distinct_names
from oddsmith.formula.tree import Name, columns_in
from oddsmith.model.export import ansi_text as sql
from oddsmith.model.export.ansi_terms import TermWriter
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points

_USUAL_REASONS = 4


def ansi_sql(
    model: FittedModel, points: bool, reasons: bool | int, table: str | None, quote: bool
) -> str:
    """An expression; or with `reasons`, a query."""
    if reasons is False:
        if table is not None:
            raise OddsmithError(
                "table= is for the query that reasons=True gives. Without reasons the SQL is an "
                "expression, for a SELECT of your own."
            )
        return _expression(model, points, quote)
    if not isinstance(reasons, Integral) or not 1 <= reasons <= 100:
        raise OddsmithError(f"reasons is True, or how many to give, up to 100; not {reasons!r}.")
    if not isinstance(table, str | None) or "" in str(table).split("."):
        raise OddsmithError(f"table is a name, such as 'loans' or 'risk.loans', not {table!r}.")
    most = _USUAL_REASONS if reasons is True else int(reasons)
    return _reasons_query(model, most, table or "applications", quote)


def _expression(model: FittedModel, points: bool, quote: bool) -> str:
    """The probability, or with `points` the total of the points."""
    writer, card = _writer(model, quote), model.origin
    if not isinstance(card, Points):
        return _probability(_log_odds(model, writer))
    total = f"(\n{sql.indented(_total(card, _item_cases(model, card, writer)))}\n)"
    return total if points else _card_probability(card, total)


def _reasons_query(model: FittedModel, most: int, table: str, quote: bool) -> str:
    """A query of `table` that adds the points, the probability and the first `most` reasons.

    A reason's rank is 1 more than the number of items that cost more points, or as many and come
    earlier on the card. That needs no function beyond CASE.
    """
    card, writer = model.origin_as(Points), _writer(model, quote)
    names = [factor.name for factor in model.design.factors]
    # A condition or an expression would make an awkward name for a column.
    stems = [x if x in model.design.plan.kinds else f"item{at}" for at, x in enumerate(names, 1)]
    scored, lost, ranks = (
        [
            sql.identifier(x, quote)
            for x in distinct_names((f"{stem}_{end}" for stem in stems), model.design.plan.kinds)
        ]
        for end in ("points", "lost", "rank")
    )
    costs = [
        f"{max(item.points)} - {x}"
        if card.log_odds_per_point < 0
        else f"{x} - ({min(item.points)})"
        for item, x in zip(card.items, scored, strict=True)
    ]
    ranking = []
    for at, own in enumerate(lost):
        ahead = [f"{x} {'>=' if other < at else '>'} {own}" for other, x in enumerate(lost)]
        counted = [f"CASE WHEN {x} THEN 1 ELSE 0 END" for x in ahead[:at] + ahead[at + 1 :]]
        ranking.append(
            sql.case([(f"points IS NOT NULL AND {own} > 0", sql.added(["1", *counted]))])
        )
    results = [(_card_probability(card, "points"), "probability")]
    for rank in range(1, most + 1):
        tests = [f"{each} = {rank}" for each in ranks]
        results += [
            (sql.case(list(zip(tests, map(sql.text, names), strict=True))), f"reason_{rank}"),
            (sql.case(list(zip(tests, lost, strict=True))), f"points_{rank}"),
        ]
    source = ".".join(sql.identifier(part, quote) for part in table.split("."))
    steps = {
        "card_points": _select(
            list(zip(_item_cases(model, card, writer), scored, strict=True)), source
        ),
        "card_losses": _select(
            [(_total(card, scored), "points"), *zip(costs, lost, strict=True)], "card_points"
        ),
        "card_ranks": _select(list(zip(ranking, ranks, strict=True)), "card_losses"),
    }
    named = ",\n".join(f"{name} AS (\n{sql.indented(query)}\n)" for name, query in steps.items())
    return f"WITH {named}\n{_select(results, 'card_ranks')}"


def _select(columns: Sequence[tuple[str, str]], source: str) -> str:
    listed = ",\n".join(["t.*", *(f"{value} AS {name}" for value, name in columns)])
    return f"SELECT\n{sql.indented(listed)}\nFROM {source} t"


def _writer(model: FittedModel, quote: bool) -> TermWriter:
    read = dict.fromkeys(name for each in model.design.factors for name in columns_in(each.node))
    if not quote and (awkward := list(filter(sql.needs_quotes, read))):
        warn(
            f"The SQL has {join_words(map(repr, awkward))} in double quotes, as the standard "
            "requires. Spark takes that for text unless spark.sql.ansi.doubleQuotedIdentifiers is "
            "true. Set it there, or rename the column."
        )
    return TermWriter(model, quote)


def _item_cases(model: FittedModel, card: Points, writer: TermWriter) -> list[str]:
    pairs = zip(model.design.factors, card.items, strict=True)
    return [writer.by_level(factor, list(map(str, item.points))) for factor, item in pairs]


def _total(card: Points, parts: Sequence[str]) -> str:
    return sql.added([*([str(card.base)] if card.base or not parts else []), *parts])


def _card_probability(card: Points, total: str) -> str:
    return _probability(
        sql.added(
            [sql.double(card.log_odds_at_zero), f"{sql.double(card.log_odds_per_point)} * {total}"]
        )
    )


def _probability(log_odds: str) -> str:
    return f"1 / (1 + EXP(-(\n{sql.indented(log_odds)}\n)))"


def _log_odds(model: FittedModel, writer: TermWriter) -> str:
    design, aliases = model.design, model.aliases

    def linear(weights: Floats, every_term: bool) -> list[str]:
        used = (x for x in design.terms if every_term or weights[x.columns].any())
        intercept = sql.double(weights[0] if design.intercept else 0)
        return [intercept, *(writer.term(term, weights) for term in used)]

    parts = linear(model.prediction_coefficients, True)
    if offset := design.plan.special.offset:
        parts.append(writer.number(Name(offset)))
    # A row that is not orthogonal to an aliased column's null vector has no prediction.
    for vector, tolerance in zip(aliases.null_vectors, aliases.tolerances, strict=True):
        test = f"ABS({sql.added(linear(vector, False))}) <= {sql.double(tolerance)}"
        parts.append(sql.case([(test, "0")]))
    return sql.added(parts)
