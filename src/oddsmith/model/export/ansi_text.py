"""Names, values and CASE expressions in standard SQL, laid out for a person to read."""

import re
from collections.abc import Sequence

from oddsmith.core.errors import OddsmithError

# Words that one of the four engines does not take as a bare column's name, or takes as a function.
_RESERVED = frozenset(
    """add all alter analyse analyze and anti any array as asc asof asymmetric at authorization
    autoincrement between binary both by case cast check collate collation column commit
    concurrently constraint create cross current_catalog current_date current_path current_role
    current_schema current_time current_timestamp current_user default deferrable delete desc
    describe distinct do drop else end escape except exists false fetch for foreign freeze from
    full glob grant group having ilike in index initially inner insert intersect interval into is
    isnull join lambda lateral leading left like limit localtime localtimestamp natural not
    nothing notnull null offset on only or order outer overlaps pivot pivot_longer pivot_wider
    placing positional primary qualify raise references returning right select semi session_user
    set show similar some summarize symmetric system_user table tablesample then to trailing
    transaction true union unique unpack unpivot update user using values variadic verbose when
    where window with""".split()  # noqa: SIM905
)
USE_A_DIALECT = "Use the dialect of your database, such as to_sql('postgresql')."


def needs_quotes(name: str) -> bool:
    return not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name.lower() in _RESERVED


def identifier(name: str, quote: bool) -> str:
    if not quote and not needs_quotes(name):
        return name
    return '"' + _portable(name).replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + _portable(value).replace("'", "''") + "'"


def _portable(value: str) -> str:
    """Some engines give these a meaning even between quotes, where they could end the text."""
    if "\\" in value or "${" in value or not value.isprintable():
        raise OddsmithError(
            f"Standard SQL has no way to write {value!r} that every database reads alike. "
            + USE_A_DIALECT
        )
    return value


def double(value: float) -> str:
    """With no exponent it would be a decimal, and with no point it could divide as an integer."""
    written = repr(float(value) + 0.0)
    return written if "e" in written else f"{written.removesuffix('.0')}e0"


def among(subject: str, values: Sequence[str]) -> str:
    return f"{subject} = {values[0]}" if len(values) == 1 else f"{subject} IN ({', '.join(values)})"


def indented(lines: str) -> str:
    return "  " + lines.replace("\n", "\n  ")


def case(branches: Sequence[tuple[str, str]], otherwise: str | None = None) -> str:
    lines = [f"WHEN {test} THEN {result}" for test, result in branches]
    lines += [] if otherwise is None else [f"ELSE {otherwise}"]
    return "\n".join(["CASE", *map(indented, lines), "END"]) if branches else otherwise or "NULL"


def added(parts: Sequence[str]) -> str:
    """A sum, with a line for each part."""
    first, *others = parts
    return "\n".join([first, *(f"- {x[1:]}" if x[0] == "-" else f"+ {x}" for x in others)])
