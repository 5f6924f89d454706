"""The families by name."""

from typing import Any

from oddsmith.design.design import Design
from oddsmith.families.binary.family import Binary
from oddsmith.families.family import Family

FAMILIES: dict[str, Family[Any]] = {each.name: each for each in [Binary()]}


def family_of(design: Design) -> Family[Any]:
    return FAMILIES[design.plan.family]
