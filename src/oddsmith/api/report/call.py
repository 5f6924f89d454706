"""The call that makes a model again. Its table is named `data`, so no path is given away."""

import json
from collections.abc import Mapping
from inspect import signature

import oddsmith
from oddsmith.model.model import FittedModel
from oddsmith.model.spec import ModelSpec, ObjectSpec

_INCOMPLETE = "  # A model file does not keep any other settings."
_REFITTED = "  # As refit() made it. Take out of groups() any level that the data lack."


def call_text(spec: ModelSpec) -> str:
    """Python source for the call, with the arguments that differ from the function's defaults."""
    if spec.function == "from_odds":
        ratios = spec.settings["odds_ratios"].items()
        lines = "".join(f"    {_literal(term)}: {_literal(ratio)},\n" for term, ratio in ratios)
        return f"om.from_odds({_literal(spec.settings['baseline'])}, {{\n{lines}}})"
    given, arguments = spec.arguments, [_literal(spec.formula), "data"]
    for name, parameter in signature(getattr(oddsmith, spec.function)).parameters.items():
        if name in given and _literal(given[name]) not in (_literal(parameter.default), "{}"):
            arguments.append(f"{name}={_literal(given[name])}")
    remark = _INCOMPLETE if spec.incomplete else ""
    if spec.refitted and "groups(" in spec.formula:
        remark += _REFITTED
    lines = "".join(f"    {each},\n" for each in arguments)
    return f"om.{spec.function}({remark}\n{lines})"


def reproducing_call(model: FittedModel, fit: object = None) -> str:
    return call_text(model.spec)


def _literal(value: object) -> str:
    if isinstance(value, ObjectSpec):
        arguments = (f"{name}={_literal(each)}" for name, each in value.arguments.items())
        return f"om.{value.name}({', '.join(arguments)})"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    # JSON's strings are Python's too, in the double quotes that formulas are best kept in.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
