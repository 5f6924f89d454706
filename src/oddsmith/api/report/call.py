"""The call that makes a model again. Its table is named `data`, so no path is given away."""

import json
from collections.abc import Mapping

from oddsmith.model.spec import ModelSpec, ObjectSpec

_INCOMPLETE = "  # A model file does not keep any other settings."
_REFITTED = "  # As refit() made it. Take out of groups() any level that the data lack."

# The defaults of the searches' own arguments, where they are not None. A test holds them to the
# functions' signatures, which are out of reach here: those functions make the models that report.
SETTING_DEFAULTS: dict[str, dict[str, object]] = {
    "find_conditions": {"max_conditions": 5, "alpha": 0.05, "seed": 0},
    "risk_score": {"max_conditions": 7, "max_points": 5},
    "scorecard": {
        "base_score": 600,
        "base_odds": 50,
        "pdo": 20,
        "monotone": "auto",
        "max_bins": 8,
        "min_iv": 0,
    },
}


def call_text(spec: ModelSpec) -> str:
    """Python source for the call, with the arguments that differ from the function's defaults."""
    updates = (f".recalibrate(new_data, slope={each})" for each in spec.recalibrations)
    return _first_call(spec) + "".join(updates)


def _first_call(spec: ModelSpec) -> str:
    if spec.function == "from_odds":
        ratios = spec.settings["odds_ratios"].items()
        lines = "".join(f"    {_literal(term)}: {_literal(ratio)},\n" for term, ratio in ratios)
        return f"om.from_odds({_literal(spec.settings['baseline'])}, {{\n{lines}}})"
    defaults = ModelSpec().arguments | SETTING_DEFAULTS.get(spec.function, {})
    arguments = [_literal(spec.formula), "data"]
    for name, value in {**spec.settings, **spec.arguments}.items():
        if value not in (defaults.get(name), {}):
            arguments.append(f"{name}={_literal(value)}")
    remark = _INCOMPLETE if spec.incomplete else ""
    if spec.refitted and "groups(" in spec.formula:
        remark += _REFITTED
    lines = "".join(f"    {each},\n" for each in arguments)
    return f"om.{spec.function}({remark}\n{lines})"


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
