"""What to call the outcome, terms and levels in anything that is written for readers."""

import re
from collections.abc import Mapping
from dataclasses import replace

from oddsmith.core.batch import Array, Batch
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.lazy import lazy
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.design import Design, Factor, Role, Term, factor_name, part_name
from oddsmith.families.fit_notes import level_phrase
from oddsmith.formula.tree import Name, columns_in, is_call, quoted_text
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor

_NAME_COLUMNS = ("term", "column", "condition")
# Words of our own messages. A column of such a name is relabelled only inside an expression.
_PROSE = re.compile(
    r"a|an|and|as|at|by|for|in|is|it|no|not|of|on|one|or|p|to|all|bins?|case|clusters?|counts?"
    r"|conditions?|data|errors?|events?|fit|levels?|mean|missing|model|n|number|odds|outcome"
    r"|patterns?|penalty|points?|range|rate|ratios?|risk|rows?|score|search|seed|terms?|tests?"
    r"|total|unit|values?|weights|yes|\W*|\d+",
    re.IGNORECASE,
)
# A capitalised word, unless it is one of the proper names that often begin a variable's label.
_COMMON_NOUN = re.compile(
    r"(?!Apgar|Barthel|Braden|Breslow|Charlson|Child-|Down |Elixhauser|Framingham|Glasgow|Gleason"
    r"|Karnofsky|Killip|Rankin|Townsend|African|Asian|Black|English|European|Hispanic|Latin|White"
    r"|Medicaid|Medicare|Mediterranean|Alzheimer|Crohn|Parkinson|New York)"
    r"[A-Z][a-z]+\b"
)
_SYMBOLS = {">=": "≥", "<=": "≤", "==": "=", "!=": "≠"}
_QUOTED = r"(?<!\w)'[^']*'"
_OPERATOR = r"(?= [<>=!]| in \[|[\[^)])"


class DisplayLabels:
    """Each name's label: from `labels=`, else from the data file, else the name itself."""

    def __init__(self, design: Design, given: Mapping[str, str] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise OddsmithError(
                "labels= takes a dict, such as {'lwt': 'Weight', 'race[2]': 'Black'}."
            )
        self._design = design
        self._given = {name: each.label for name, each in design.plan.fields.items() if each.label}
        self._chosen = set(given or ())
        if given:
            known = [name for factor in design.factors for name in _names(factor)]
            known += [term.name for term in design.terms] + list(design.names)
            known += design.plan.kinds
            if outcome := design.plan.outcome:
                known += [outcome.name, factor_name(outcome.node)]
            # A search may group a column's levels, or use none of them.
            plain = {each.name for each in design.factors if not is_call(each.node, "groups")}
            levels = tuple(f"{name}[" for name in design.plan.kinds.keys() - plain)
            known += (name for name in given if str(name).startswith(levels))
            for name in given.keys() - known:
                raise OddsmithError(
                    f"labels= names {name!r}, which is not in the model. "
                    f"{did_you_mean(str(name), dict.fromkeys(known), 'name')}"
                )
            self._given |= {name: str(label) for name, label in given.items()}

    def has(self, name: str) -> bool:
        return name in self._given

    def of(self, name: str) -> str:
        """A column's or term's label. A term with none takes its columns': `log(Weight)`."""
        if name in self._given:
            return self._given[name]
        if name in self._design.plan.kinds or not self._given:
            return name
        text = self.text(name)
        for key, label in self._given.items():
            column, bracket, level = key.partition("[")
            if bracket and re.match(rf"{re.escape(column)} (==|!=|in|not in) ", name):
                text = text.replace(quoted_text(level[:-1]), quoted_text(label))
        return text

    def variable(self, name: str) -> str:
        """A column's label, or failing that its spline's."""
        spline = f"spline({name})"
        return self.of(spline if self.has(spline) and name not in self._chosen else name)

    @property
    def outcome(self) -> str:
        """The event: `low = 1`, or with a label for `low`, that label."""
        outcome = self._design.plan.outcome
        if outcome is None:
            return "the event"
        return self._event_label() or self.of(outcome.name)

    def _event_label(self) -> str | None:
        """Only from `labels=`: a file's label, such as "Vital status", does not name the event."""
        outcome = self._design.plan.outcome
        if outcome is None or self._design.plan.special.trials:
            return None
        given = (x for x in (outcome.name, factor_name(outcome.node)) if x in self._chosen)
        return next((self._given[name] for name in given), None)

    def text(self, message: str) -> str:
        """A message with labels in place of the names in it."""
        if not self._given:
            return message
        pattern, labels = self._replacements
        return pattern.sub(lambda found: labels.get(found[0], found[0]), message)

    @lazy
    def _replacements(self) -> tuple[re.Pattern[str], dict[str, str]]:
        design, labels = self._design, dict(self._given)
        for factor in design.factors:
            if factor.role is Role.SPLINE and (inner := _spline_argument(factor)) in self._given:
                labels.setdefault(factor.name, self._given[inner])
            elif factor.discrete and any(name in self._given for name in _names(factor)[1:]):
                name = self._given.get(factor.name, factor.name)
                for at in range(factor.n_levels * (factor.role is not Role.CONDITION)):
                    if isinstance(factor.node, Name) or factor.name in design.plan.kinds:
                        labels[level_phrase(factor, at)] = f"{name} = {self.level(factor, at)}"
                        if factor.levels:
                            labels[part_name(factor, at)] = f"{name}: {self.level(factor, at)}"
        if (outcome := design.plan.outcome) and (event := self._event_label()):
            labels[outcome.name] = event
        # Each label maps to itself, so that labelling a message twice changes nothing.
        labels = {label: label for label in labels.values() if label} | labels
        # Unlabelled columns are matched too, so that `age` is not found inside `age group`.
        names = sorted({*labels, *design.plan.kinds}, key=len, reverse=True)
        choices = (re.escape(x) + _OPERATOR * bool(_PROSE.fullmatch(x)) for x in names)
        # Quoted text and a level in brackets are values, not names. `log(` is a function.
        values = rf"(?<=[=\[,] ){_QUOTED}|(?<=[\w)])\[[^\]]*\]|(?<=\[){_QUOTED}"
        return re.compile(rf"{values}|(?<![\w.])(?:{'|'.join(choices)})(?![\w(]|\.\w)"), labels

    def prose(self, text: str) -> str:
        """A sentence that holds labels, with each as it reads there: `age (years)`."""
        return labels_in_prose(text, self._given)

    def table(self, table: TableData) -> TableData:
        """A table shown with labels. Its data keep the names."""
        if not self._given:
            return table
        shown = tuple(self._shown(table, each) for each in table.display)
        notes = tuple(map(self.text, table.notes))
        return replace(table, title=self.text(table.title), display=shown, notes=notes)

    def _shown(self, table: TableData, shown: DisplayColumn) -> DisplayColumn:
        cells = table.columns[shown.column].tolist()
        factors = {each.name: each for each in self._design.factors}
        named = shown.heading in factors or shown.heading in self._design.plan.kinds
        own = shown.format is Format.TEXT and shown.column.rstrip("_") == shown.heading
        if shown.column in _NAME_COLUMNS:
            texts = {at: self.of(shown.overrides.get(at, x)) for at, x in enumerate(cells)}
            return replace(shown, overrides=texts)
        if response := self._design.response:
            if shown.column == "outcome":
                texts = self._levels([response] * len(cells), cells)
                return replace(shown, overrides={**shown.overrides} | texts)
            if table.title == "Odds table" and shown.group and shown.heading in response.levels:
                return replace(shown, heading=self._level(response, shown.heading))
        if shown.column == "measure":  # As in `odds ratio of smoke`.
            split = {at: text.rpartition("odds ratio of ") for at, text in shown.overrides.items()}
            texts = {at: a + b + self.of(name) for at, (a, b, name) in split.items() if b}
            return replace(shown, overrides={**shown.overrides} | texts)
        if shown.column == "reason":
            return replace(shown, overrides=dict(enumerate(map(self.text, cells))))
        if shown.column == "bin" and "column" in table.columns:
            owners = [factors.get(name) for name in table.columns["column"]]
            return replace(shown, overrides=self._levels(owners, cells) | dict(shown.overrides))
        if named and (own or shown.column in ("level", "value")):
            texts = self._levels([factors.get(shown.heading)] * len(cells), cells)
            return replace(
                shown, heading=self.of(shown.heading), overrides=texts | {**shown.overrides}
            )
        return shown

    def _levels(self, factors: list[Factor | None], cells: list[object]) -> dict[int, str]:
        """The cells that hold a level that has a label."""
        texts = {}
        for row, (factor, cell) in enumerate(zip(factors, cells, strict=True)):
            if factor is not None and factor.discrete:
                flag = isinstance(cell, int) and not factor.levels
                level = _levels(factor)[cell] if flag and isinstance(cell, int) else cell
                if (label := self._level(factor, str(level))) != str(level):
                    texts[row] = label
        return texts

    def level(self, factor: Factor, level: int) -> str:
        """A level on its own: `black`, `yes`."""
        return self._level(factor, _levels(factor)[level])

    def _level(self, factor: Factor, level: str) -> str:
        """A group of levels with no label of its own takes its members'."""
        whole = self.has(f"{factor.name}[{level}]") or not is_call(factor.node, "groups")
        members = [level] if whole else level.split(", ")
        return ", ".join(self._given.get(f"{factor.name}[{each}]", each) for each in members)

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

    def at_reference(self, factor: Factor) -> str:
        """The rows in which a factor adds nothing to the log odds: `sex = female`, `age = 0`."""
        if factor.role is Role.CONDITION:
            name = self.of(factor.name)
            return f"not ({name})" if " " in name else f"not {name}"
        if factor.discrete:
            return f"{self.of(factor.name)} = {self.level(factor, factor.reference)}"
        return f"{self.of(_spline_argument(factor) if factor.knots else factor.name)} = 0"


def labels_for(design: Design, given: Mapping[str, str]) -> dict[str, str]:
    """Of labels that serve several models, those that name something in this one."""
    factors = (*design.factors, *filter(None, [design.response]))
    known = {name for factor in factors for name in _names(factor)}
    known |= {*design.plan.kinds, *design.names, *(term.name for term in design.terms)}
    if outcome := design.plan.outcome:
        known |= {outcome.name, factor_name(outcome.node)}
    return {name: label for name, label in given.items() if name in known}


def known_labels(design: Design, given: Mapping[str, str]) -> DisplayLabels:
    return DisplayLabels(design, labels_for(design, given))


def in_prose(labels: Mapping[str, str]) -> dict[str, str]:
    """Variables' labels as they read within a sentence. Those of levels stay as they are.

    >>> in_prose({"age": "Age, years", "bmi": "BMI", "cci": "Charlson index"})
    {'age': 'age (years)', 'bmi': 'BMI', 'cci': 'Charlson index'}
    """

    def fitted(label: str) -> str:
        label = re.sub(r"^([^,()]+), ([^,()]+)$", r"\1 (\2)", label)
        return label[0].lower() + label[1:] if _COMMON_NOUN.match(label) else label

    return {name: x if name.endswith("]") else fitted(str(x)) for name, x in labels.items()}


def as_prose(text: str, labels: Mapping[str, str]) -> str:
    """Text that already holds labels, with each as `in_prose` has it, and signs as symbols.

    >>> as_prose("Age, years was adjusted for Age, years >= 65.", {"age": "Age, years"})
    'Age (years) was adjusted for age (years) ≥ 65.'
    """
    return with_symbols(labels_in_prose(text, labels))


def with_symbols(text: str) -> str:
    return re.sub(r"(?<![^ ])[<>=!]=(?=[ \d-])", lambda sign: _SYMBOLS[sign[0]], text)


def labels_in_prose(text: str, labels: Mapping[str, str]) -> str:
    fitted = {str(labels[x]): new for x, new in in_prose(labels).items() if new != labels[x]}
    if fitted:
        names = "|".join(map(re.escape, sorted(fitted, key=len, reverse=True)))
        text = re.sub(
            rf"(?P<first>^|(?<=\. ))?(?<!\w)(?P<label>{names})(?!\w)",
            lambda x: (x[0][0] if x["first"] is not None else fitted[x[0]][0]) + fitted[x[0]][1:],
            text,
        )
    return text


def _levels(factor: Factor) -> tuple[str, ...]:
    return factor.levels or (("no", "yes") if factor.role is Role.CONDITION else ("0", "1"))


def _names(factor: Factor) -> list[str]:
    named = [f"{factor.name}[{level}]" for level in _levels(factor) if factor.discrete]
    return [factor.name, *columns_in(factor.node), *named]


def _spline_argument(factor: Factor) -> str:
    return factor.name.removeprefix("spline(").removesuffix(")")


def pattern_names(design: Design, odds_table: TableData, labels: DisplayLabels) -> list[str]:
    """Each row of the odds table, by how it differs from the baseline."""
    factors = [factor for factor in design.factors if factor.discrete]
    differences: list[list[str]] = [[] for _ in range(len(odds_table))]
    for factor, column in zip(factors, odds_table.columns.values(), strict=False):
        levels = factor.level_indices(column.tolist()) if factor.levels else column.astype(int)
        for row, level in zip(differences, levels, strict=True):
            if level != factor.reference:
                row.append(labels.part(factor, level))
    return [_joined(row) or ("Baseline" if factors else "All") for row in differences]


def _joined(parts: list[str]) -> str:
    compound = [len(parts) > 1 and (" or " in each or " and " in each) for each in parts]
    return " & ".join(f"({x})" if wrap else x for x, wrap in zip(parts, compound, strict=True))


def case_names(model: FittedModel, case: Batch, labels: DisplayLabels) -> list[str]:
    """Each term, and any offset, with the value that it has in a batch's one row."""
    design = model.design
    values, *_ = Predictor(model).factor_values(case)
    phrases = [_phrase(*pair, labels) for pair in zip(design.factors, values, strict=True)]
    names = [" × ".join(phrases[at] for at in term.factors) for term in design.terms]
    offset = design.plan.special.offset
    return names if offset is None else [*names, f"offset({offset})"]


def _phrase(factor: Factor, values: Array, labels: DisplayLabels) -> str:
    name = labels.of(factor.name)
    named = factor.role is Role.ZERO_ONE and values[0] in (0, 1) and labels.level(factor, 1) != "1"
    if named or factor.role in (Role.CONDITION, Role.CATEGORY):
        return f"{name}: {labels.level(factor, int(values[0]))}"
    return f"{name}{' at' if factor.knots else ' ='} {float(values[0]):.6g}"
