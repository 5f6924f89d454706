"""How each database writes the parts of an expression."""

from collections.abc import Sequence
from itertools import groupby

from oddsmith.core.errors import OddsmithError
from oddsmith.model.export.expression import Language, Pairs

# No backslashes, which each database would read in its own way; braces are doubled for `format`.
_PADDED = "^(-?[0-9]+)[.]0+$"
_PLAIN_NUMBER = "^[[:space:]]*[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?[[:space:]]*$"
# Left to themselves, databases find a date in 01/02/03, 2021 or today, and overlook a PM.
_PLAIN_DATE = "^ *[0-9]{{4}}-[0-9]+-[0-9]+([T ][0-9:.]+ ?(Z|UTC|[-+][0-9:]+)?)? *$"

_STANDARD = {
    **{sign: f"({{0}} {sign} {{1}})" for sign in ("<", "<=", ">", ">=", "/")},
    **{name: f"{name}({{0}})" for name in ("abs", "exp", "ln", "lower", "round", "sqrt")},
    "None": "NULL",
    "True": "TRUE",
    "False": "FALSE",
    "long": "({0})",
    "==": "({0} = {1})",
    "!=": "({0} <> {1})",
    "negative": "(-{0})",
    "power": "power({0}, {1})",
    "not": "(NOT {0})",
    "in": "({0} IN ({1}))",
    "is null": "({0} IS NULL)",
    "null if": "nullif({0}, {1})",
    "coalesce": "coalesce({0}, {1})",
    "indicator": "CAST({0} AS DOUBLE)",
    "integer": "CAST({0} AS BIGINT)",
    "float32": "CAST({0} AS FLOAT)",
    "text": "CAST({0} AS TEXT)",
    "whole part": f"nullif(regexp_extract({{0}}, '{_PADDED}', 1), '')",
    "trim": "trim({0}, {1})",
    "replace": "replace({0}, {1}, {2})",
    "lower with": "lower({0})",
    "boolean text": "{1}",
    "exact integer": "TRY_CAST({0} AS DECIMAL(38, 0))",
    "year": "CAST(extract(YEAR FROM {0}) AS DOUBLE)",
    "sigmoid": "(1 / (1 + exp(-{0})))",
    "odds": "exp({0})",  # It may be infinite.
}


def _finite(number: str) -> str:
    """These databases order NaN above every number, so one test finds it and the infinities."""
    return f"CASE WHEN abs({number}) <= 1.7976931348623157e308 THEN {number} END"


_TRIED_NUMBER = dict.fromkeys(("number", "any number"), _finite("TRY_CAST({0} AS DOUBLE)"))


class Dialect(Language):
    quote = '"'

    def cell(self, name: str) -> str:
        return self.quote + name.replace(self.quote, 2 * self.quote) + self.quote

    def text(self, value: str) -> str:
        runs = [
            "'" + "".join(run).replace("'", "''") + "'" if plain else self.unprintable("".join(run))
            for plain, run in groupby(value, str.isprintable)
        ]
        return f"({' || '.join(runs)})" if len(runs) > 1 else "".join(runs) or "''"

    def unprintable(self, run: str) -> str:
        return f"decode(unhex('{run.encode().hex()}'))"

    def number(self, value: float) -> str:
        # With no exponent it would be a decimal, and with no point it could divide as an integer.
        return repr(value) if "e" in repr(value) else f"{repr(value).removesuffix('.0')}e0"

    def joined(self, operator: str, parts: Sequence[str]) -> str:
        return f"({f' {operator.upper()} '.join(parts)})"

    def choice(self, branches: Pairs, otherwise: str) -> str:
        rest = "" if otherwise == "NULL" else f" ELSE {otherwise}"
        return f"CASE {_whens(branches)}{rest} END"

    def lookup(self, subject: str, table: Pairs) -> str:
        return f"CASE {subject} {_whens(table)} END"


def _whens(pairs: Pairs) -> str:
    return " ".join(f"WHEN {test} THEN {result}" for test, result in pairs)


def _escaped(value: str, special: str) -> str:
    """Text with backslash escapes. No quote is left in it, whatever the server's settings."""
    return "".join(
        each
        if each.isprintable() and each not in special
        else f"\\u{ord(each):04x}"
        if ord(each) <= 0xFFFF
        else f"\\U{ord(each):08x}"
        for each in value
    )


class DuckDBDialect(Dialect):
    forms = (
        _STANDARD
        | _TRIED_NUMBER
        | {
            "is float32": "(typeof({0}) = 'FLOAT')",
            "is float": "regexp_matches(typeof({0}), '^(FLOAT|DOUBLE|DECIMAL)')",
            "printed number": _finite("TRY_CAST(CAST({0} AS TEXT) AS DOUBLE)"),
            "text": "(CAST({0} AS TEXT) COLLATE C)",
            # Trimming a set of characters takes ten times as long as all the rest of a model.
            "trim": (
                "CASE WHEN contains({1}, left({0}, 1)) OR contains({1}, right({0}, 1)) "
                "THEN trim({0}, {1}) ELSE {0} END"
            ),
            "timestamp": (
                "CASE WHEN typeof({0}) <> 'VARCHAR' OR "
                f"regexp_matches(CAST({{0}} AS TEXT), '{_PLAIN_DATE}') "
                "THEN TRY_CAST({0} AS TIMESTAMP) END"
            ),
            "days": "(epoch_us({0}) / 86400e6)",
        }
    )

    def lookup(self, subject: str, table: Pairs) -> str:
        # CASE would work out the subject again for each level.
        keys, entries = (", ".join(each) for each in zip(*table, strict=True))
        return f"list_extract([{entries}], list_position([{keys}], {subject}))"


class SQLiteDialect(Dialect):
    quote = "`"  # A name in double quotes that is no column's would be taken for text.
    # A bare cast would read '' and 'NA' as 0.
    _NUMBER = (
        "CASE WHEN CAST({0} AS NUMERIC) = {0} AND abs(CAST({0} AS REAL)) < 9e999 "
        "THEN CAST({0} AS REAL) END"
    )
    forms = _STANDARD | {
        "True": "1",
        "False": "0",
        "number": _NUMBER,
        "any number": _NUMBER,
        "exact integer": "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS NUMERIC) END",
        "is float32": "0",
        "is float": "(typeof({0}) = 'real')",
        "printed number": _NUMBER,
        # It has no booleans, and stores them as 1 and 0.
        "boolean text": "CASE WHEN +{0} = 1 THEN 'true' WHEN +{0} = 0 THEN 'false' ELSE {1} END",
        "whole part": (
            "CASE WHEN {0} GLOB '*.0*' AND ltrim(rtrim({0}, '0'), '-0123456789') = '.' "
            "THEN rtrim(rtrim({0}, '0'), '.') END"
        ),
        "lower with": (
            "(WITH RECURSIVE lowering(so_far, at) AS (SELECT lower({0}), 1 UNION ALL "
            "SELECT replace(so_far, substr(so_far, at, 1), coalesce(nullif(substr({2}, "
            "instr({1}, substr(so_far, at, 1)), 1), ''), substr(so_far, at, 1))), at + 1 "
            "FROM lowering WHERE at <= length(so_far)) "
            "SELECT so_far FROM lowering WHERE at > length(so_far))"
        ),
        # The clock as written: SQLite would move a time with an offset to UTC.
        "timestamp": (
            "CASE WHEN {0} GLOB '????-??-???*[+-]??:??' THEN substr({0}, 1, length({0}) - 6) "
            "WHEN {0} GLOB '????-??-???*[+-]??' THEN substr({0}, 1, length({0}) - 3) "
            "WHEN {0} GLOB '????-??-??*' THEN {0} END"
        ),
        "days": "(round((julianday({0}) - 2440587.5) * 86400e3) / 86400e3)",
        "year": "CAST(strftime('%Y', {0}) AS REAL)",
    }

    def unprintable(self, run: str) -> str:
        calls = (run[at : at + 100] for at in range(0, len(run), 100))  # The most arguments.
        written = [f"char({', '.join(str(ord(each)) for each in call)})" for call in calls]
        return written[0] if len(written) == 1 else f"({' || '.join(written)})"


# A column's own collation could ignore letter case, or make the lower case of I a Turkish one.
_PG_TEXT = '(CAST({0} AS text) COLLATE "C")'
# A boolean has no cast to a float, and only a cast to text takes every type.
_PG_NUMBER = f"CASE WHEN {_PG_TEXT} ~ '{_PLAIN_NUMBER}' THEN CAST({{0}} AS text)::float8 END"


class PostgreSQLDialect(Dialect):
    forms = _STANDARD | {
        "text": _PG_TEXT,
        "whole part": f"substring({{0}} FROM '{_PADDED}')",
        "number": _finite("CAST({0} AS float8)"),
        "any number": _PG_NUMBER,
        "printed number": _PG_NUMBER,
        "exact integer": "nullif(CAST({0} AS numeric), 'NaN')",
        "indicator": "CAST({0} AS integer)::float8",
        "float32": "CAST({0} AS real)",
        "is float32": "(pg_typeof({0}) = 'real'::regtype)",
        "is float": "(pg_typeof({0}) IN ('real'::regtype, 'float8'::regtype, 'numeric'::regtype))",
        "trim": "btrim({0}, {1})",
        "lower with": "lower(translate({0}, {1}, {2}))",
        "timestamp": (
            "CASE WHEN pg_typeof({0}) IN ('date'::regtype, 'timestamp'::regtype, "
            f"'timestamptz'::regtype) OR {_PG_TEXT} ~ '{_PLAIN_DATE}' "
            "THEN nullif(nullif(CAST({0} AS timestamp), 'infinity'), '-infinity') END"
        ),
        "days": "(CAST(extract(EPOCH FROM {0}) AS float8) / 86400)",
        "year": "CAST(extract(YEAR FROM {0}) AS float8)",
        # exp raises an error past 709. Unlike greatest and least, these two keep a null.
        "sigmoid": "(1 / (1 + exp(-float8larger(float8smaller({0}, 700), -700))))",
        "odds": "exp(float8larger(float8smaller({0}, 700), -700))",
    }

    def text(self, value: str) -> str:
        if "\0" in value:
            raise OddsmithError(
                f"PostgreSQL cannot hold the level {value!r}, which has a null character. "
                "Correct it in the data, and refit."
            )
        escaped = _escaped(value, "'\\")
        return f"'{value}'" if escaped == value else f"E'{escaped}'"

    def number(self, value: float) -> str:
        return f"{repr(value).removesuffix('.0')}::float8"


class SparkDialect(Dialect):
    quote = "`"
    forms = (
        _STANDARD
        | _TRIED_NUMBER
        | {
            "long": "CAST({0} AS DECIMAL(38, 0))",
            "round": "rint({0})",
            "text": "CAST({0} AS STRING)",
            "trim": "btrim({0}, {1})",
            "is float32": "(typeof({0}) = 'float')",
            "is float": "(typeof({0}) RLIKE '^(float|double|decimal)')",
            "printed number": _finite("TRY_CAST(CAST({0} AS STRING) AS DOUBLE)"),
            "timestamp": (
                "CASE WHEN typeof({0}) NOT LIKE 'string%' OR "
                f"CAST({{0}} AS STRING) RLIKE '{_PLAIN_DATE}' "
                "THEN TRY_CAST({0} AS TIMESTAMP_NTZ) END"
            ),
            "days": "(timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', {0}) / 86400e6)",
        }
    )

    def cell(self, name: str) -> str:
        if "${" in name:
            raise OddsmithError(
                f"Spark would read part of the column name {name!r} as a variable. "
                "Rename the column, and refit."
            )
        return super().cell(name)

    def text(self, value: str) -> str:
        # Spark fills in ${name} even between quotes.
        return "'" + _escaped(value, "'\\$") + "'"

    def lookup(self, subject: str, table: Pairs) -> str:
        return f"try_element_at(map({', '.join(map(', '.join, table))}), {subject})"


DIALECTS: dict[str, Dialect] = {
    "duckdb": DuckDBDialect(),
    "sqlite": SQLiteDialect(),
    "postgresql": PostgreSQLDialect(),
    "spark": SparkDialect(),
}
