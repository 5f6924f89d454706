"""`oddsmith sql`."""

import sys
from typing import Annotated

from cyclopts import Parameter

import oddsmith as om


def command(
    model: Annotated[str, Parameter(help="A saved model's JSON file.")],
    /,
    *,
    dialect: Annotated[str, Parameter(help="ansi, duckdb, sqlite, postgresql or spark.")],
    points: Annotated[
        bool, Parameter(help="The total of a risk score's or a scorecard's points.")
    ] = False,
    outcome: Annotated[
        str | None,
        Parameter(help="One level of a multinomial or ordinal outcome, not a column for each."),
    ] = None,
    reasons: Annotated[
        int | None, Parameter(help="For ansi: a query that gives this many reason codes too.")
    ] = None,
    table: Annotated[
        str | None, Parameter(help="The table that the query reads, in place of applications.")
    ] = None,
    quote: Annotated[bool, Parameter(help="For ansi: put every name in double quotes.")] = False,
) -> None:
    """Print one SQL expression for a model's probability."""
    sql = om.load(model).to_sql(
        dialect,
        points=points,
        outcome=outcome,
        reasons=False if reasons is None else reasons,
        table=table,
        quote=quote,
    )
    if sys.stdout.isatty():
        from oddsmith.present.formatting import safe_text

        print(safe_text(sql))
    else:
        # In the locale's encoding a level could be changed, and would then match no row.
        sys.stdout.buffer.write(f"{sql}\n".encode())
