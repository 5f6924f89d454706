"""The families by name."""

from typing import Any

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Design
from oddsmith.families.binary.family import Binary
from oddsmith.families.family import Family
from oddsmith.families.multinomial import Multinomial
from oddsmith.families.ordinal import Ordinal

_ALL: list[Family[Any]] = [Binary(), Multinomial(), Ordinal()]
FAMILIES = {each.name: each for each in _ALL}


def family_named(name: object) -> Family[Any]:
    if not isinstance(name, str) or name not in FAMILIES:
        advice = did_you_mean(str(name), FAMILIES, "family name")
        raise OddsmithError(f"There is no family {name!r}. {advice}")
    return FAMILIES[name]


def family_of(design: Design) -> Family[Any]:
    return FAMILIES[design.plan.family].for_design(design)
