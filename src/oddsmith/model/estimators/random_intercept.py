"""From a formula with a term such as `(1 | site)` to what its fit reads."""

from dataclasses import replace

from oddsmith.core.errors import OddsmithError
from oddsmith.design.plan import Plan
from oddsmith.families.random_intercept.family import RandomIntercept, option_error
from oddsmith.formula.parser import Formula
from oddsmith.io.source import Source
from oddsmith.model.spec import ModelSpec

# Any other option is refused, so that one which is added later cannot be ignored here.
_SUPPORTED = frozenset({"event", "reference", "counts", "trials", "offset", "subset"})


def random_intercept_plan(spec: ModelSpec, formula: Formula, source: Source) -> Plan:
    if formula.group is None:
        raise OddsmithError(
            "A random intercept is a term of the formula, such as (1 | site). Add that, and leave "
            "family= out."
        )
    usual = ModelSpec().arguments
    for option, value in spec.arguments.items():
        is_usual = value == usual.get(option) or (option, value) == ("method", "ml")
        if option not in _SUPPORTED and not is_usual:
            raise option_error(option)
    try:
        source.resolve_name(formula.group.name)
    except OddsmithError as error:
        raise formula.group.span.error(str(error)) from None
    special = replace(spec.special, group=formula.group.name)
    return RandomIntercept().plan(formula, source, special, spec.event, spec.order)
