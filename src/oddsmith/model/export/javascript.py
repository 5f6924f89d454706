"""A model as JavaScript, from the same expressions as its SQL."""

import json
from collections.abc import Mapping, Sequence

from oddsmith.core.batch import Floats
from oddsmith.model.export.expression import Language, Pairs
from oddsmith.model.export.linear_predictor import term_expressions
from oddsmith.model.model import FittedModel

# Null propagates through each of these, as it does in SQL.
_HELPERS = r"""
const cell = name => Object.hasOwn(row, name) ? row[name] ?? null : null;
const on = (f, ...parts) => parts.includes(null) ? null : f(...parts);
const settle = (by, parts) => parts.includes(by) ? by : parts.includes(null) ? null : !by;
const finite = x => Number.isFinite(x) ? x : null;
const number = x => typeof x === "string" && !/^\s*[-+]?[\d.]+(e[-+]?\d+)?\s*$/i.test(x)
  ? null : finite(Number(x));
const digits = x => /^\s*-?\d+\s*$/.test(x) ? BigInt(x) : number(x);
const trim = (x, spaces) => {
  let start = 0, end = x.length;
  while (end > start && spaces.includes(x[start])) start++;
  while (end > start && spaces.includes(x[end - 1])) end--;
  return x.slice(start, end);
};
const moment = x => {
  const found = /^\s*(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::[\d.]+)?) ?(?:Z|UTC|[-+][\d:]+)?)?\s*$/
    .exec(x);
  return found && finite(Date.parse(`${found[1]}T${found[2] ?? "00:00"}Z`));
};
"""
_OF_ONE = {
    **{name: f"Math.{name}" for name in ("abs", "exp", "round", "sqrt")},
    "number": "number",
    "exact integer": "digits",
    "timestamp": "moment",
    **dict.fromkeys(("lower", "lower with"), "a => a.toLowerCase()"),
    "ln": "Math.log",
    "negative": "a => -a",
    "not": "a => !a",
    "indicator": "Number",
    **dict.fromkeys(("any number", "printed number"), "number"),
    "whole part": r"a => /^(-?\d+)\.0+$/.exec(a)?.[1] ?? null",
    "integer": "Math.round",
    "float32": "Math.fround",
    "text": "String",
    "days": "a => a / 86400e3",
    "year": "a => new Date(a).getUTCFullYear()",
}
_OF_TWO = {
    **{sign: f"(a, b) => a {sign} b" for sign in ("<", "<=", ">", ">=", "/", "==", "!=")},
    "power": "Math.pow",
    "null if": "(a, b) => a === b ? null : a",
    "trim": "trim",
}


class _JavaScript(Language):
    forms: Mapping[str, str] = {
        **{form: f"on({function}, {{0}})" for form, function in _OF_ONE.items()},
        **{form: f"on({function}, {{0}}, {{1}})" for form, function in _OF_TWO.items()},
        "replace": "on(a => a.replaceAll({1}, {2}), {0})",
        "boolean text": "{1}",
        "None": "null",
        "True": "true",
        "False": "false",
        "long": "({0}n)",
        "in": "on(a => [{1}].includes(a), {0})",
        "is null": "({0} === null)",
        "coalesce": "({0} ?? {1})",
        "is float32": "false",
        "is float": "(typeof {0} === 'number')",
    }

    def cell(self, name: str) -> str:
        return f"cell({self.text(name)})"

    def text(self, value: str) -> str:
        return json.dumps(value).replace("<", "\\u003c")

    def number(self, value: float) -> str:
        return repr(value)

    def joined(self, operator: str, parts: Sequence[str]) -> str:
        if operator in ("and", "or"):
            return f"settle({json.dumps(operator == 'or')}, [{', '.join(parts)}])"
        return f"on((...all) => all.reduce((a, b) => a {operator} b), {', '.join(parts)})"

    def choice(self, branches: Pairs, otherwise: str) -> str:
        return f"({''.join(f'{test} ? {result} : ' for test, result in branches)}{otherwise})"

    def lookup(self, subject: str, table: Pairs) -> str:
        pairs = ", ".join(f"[{key}, {entry}]" for key, entry in table)
        return f"(new Map([{pairs}]).get({subject}) ?? null)"


def term_functions(model: FittedModel, weights: Floats | None = None) -> str:
    """The source of a JavaScript function from a case to what each term adds to the log odds.

    A case is an object keyed by column name. Its values are numbers, booleans or text, as typed
    into a form; a date is ISO text; null, an absent key and empty text are missing. The function
    returns an array in the order of `analysis.tables.explain.term_names`, with null for a term that
    cannot be scored. The intercept is not in it. The source is one ASCII expression, with no
    names outside itself, and can stand as it is in a script element. Any `weights` take the place
    of the coefficients.

    >>> script = f"const terms = {term_functions(iris_model._record)};"
    >>> "petal_length" in script, "</" in script
    (True, False)
    """
    terms = term_expressions(model, model.prediction_coefficients if weights is None else weights)
    parts = ",\n".join(map(_JavaScript().write, terms))
    return f"(row => {{{_HELPERS}return [\n{parts}\n].map(finite);\n}})"
