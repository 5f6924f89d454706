"""What to call terms and levels in a table for readers."""

from collections.abc import Mapping

from oddsmith.design.design import Design, Factor, Role, Term, part_name
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.formula.tree import columns_in
from oddsmith.model.findings import level_phrase


class Labels:
    """The user's labels, by a term's or a coefficient's name; else a file's own; else the names."""

    def __init__(self, design: Design, given: Mapping[str, str] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise OddsmithError(
                "labels= takes a dict, such as {'lwt': 'Weight', 'race[2]': 'Black'}."
            )
        self._design = design
        self._given = {name: each.label for name, each in design.plan.fields.items() if each.label}
        if given:
            known = [name for factor in design.factors for name in _names(factor)]
            known += [term.name for term in design.terms] + list(design.names)
            for name in given.keys() - known:
                raise OddsmithError(
                    f"labels= names {name!r}, which is not in the model. "
                    f"{suggestion(str(name), known, 'name')}"
                )
            self._given |= {name: str(label) for name, label in given.items()}

    def of(self, name: str) -> str:
        return self._given.get(name, name)

    def level(self, factor: Factor, level: int) -> str:
        """A level on its own: `black`, `yes`."""
        if factor.role is Role.CATEGORY:
            return self._given.get(part_name(factor, level), factor.levels[level])
        plain = ("no", "yes") if factor.role is Role.CONDITION else ("0", "1")
        return self._given.get(f"{factor.name}[{plain[level]}]", plain[level])

    def part(self, factor: Factor, part: int) -> str:
        """A factor at a level: `race[2]`, or with labels `Race: Black`."""
        name, level = self.of(factor.name), factor.levels[part] if factor.levels else None
        if level is None:
            return name
        plain = name == factor.name and self.level(factor, part) == level
        return part_name(factor, part) if plain else f"{name}: {self.level(factor, part)}"

    def coefficient(self, term: Term, parts: tuple[int, ...], name: str) -> str:
        pieces = [
            self.part(self._design.factors[at], part)
            for at, part in zip(term.factors, parts, strict=True)
        ]
        if len(pieces) == 1:
            return pieces[0]
        return self._given.get(name) or (name if ":".join(pieces) == name else " x ".join(pieces))


def _names(factor: Factor) -> list[str]:
    levels = factor.levels or (("no", "yes") if factor.role is Role.CONDITION else ("0", "1"))
    named = [f"{factor.name}[{level}]" for level in levels if factor.discrete]
    return [factor.name, *columns_in(factor.node), *named]


def holds_at(design: Design, term: Term) -> str:
    """For a term inside an interaction, the level of each partner at which its odds ratio holds."""
    own = set(term.factors)
    partners = dict.fromkeys(
        at
        for other in design.interactions
        if own < set(other.factors)
        for at in other.factors
        if at not in own
    )
    return ", ".join(_reference_phrase(design.factors[at]) for at in partners)


def _reference_phrase(factor: Factor) -> str:
    if factor.discrete:
        return level_phrase(factor, factor.reference)
    return f"{factor.name.removeprefix('spline(')[:-1] if factor.knots else factor.name} = 0"
