"""The options that choose a model's tables and its validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.options import by_name, parse_pairs

_MAX_PATTERNS_SHOWN, _MAX_PATTERNS_IN_JSON = 32, 4096


@Parameter(name="*", group="Tables")
@dataclass(frozen=True)
class TableOptions:
    crude: bool = False
    """Show crude odds ratios beside the adjusted ones."""
    interval: Literal["wald", "profile"] | None = None
    """The kind of interval: by default wald, and profile for Firth's estimates."""
    level: float = 0.95
    """The intervals' level."""
    per: list[str] | None = None
    """COLUMN=10 or COLUMN=sd: the rise that a number's odds ratio is for. Repeat it for more."""
    labels: list[str] | None = None
    """NAME=LABEL: what to call the outcome, a column, a term or a level. Repeat it for more."""
    coefficients: bool = False
    """Show the log odds and their standard errors."""
    odds_table: bool = False
    """Show the odds table even where it is long."""
    sets: bool = False
    """With --matched: show the sets by size, and the concordant and discordant ones."""
    multiplicativity: bool = False
    """Test whether the odds ratios multiply."""
    describe: bool = False
    """Show the predictors by outcome, with their missing values."""
    tests: bool = False
    """Test each whole term."""
    proportional_odds: bool = False
    """For an ordinal model: test whether each term's odds ratio suits every threshold."""
    trend: list[str] | None = None
    """TERM, TERM=median or TERM=0,10,50: test a category's trend. Repeat it for more."""
    effects: list[str] | None = None
    """COLUMN, or COLUMN=A,B to compare values: standardised risks, differences and ratios."""
    curve: list[str] | None = None
    """COLUMN, or COLUMN=REFERENCE: odds ratios and risks along a number."""
    interaction: tuple[str, str] | None = None
    """Two conditions or categories: whether their effects multiply or add."""
    random_effects: bool = False
    """Show each group's own intercept, in a model with a term such as (1 | site)."""
    diagnostics: bool = False
    """Show measures of fit and variance inflation."""
    influence: bool = False
    """Show each row's residual, leverage and influence."""
    compare: str | None = None
    """Another formula to compare with. It must drop the same rows."""
    seed: int = 0
    """For whatever is random."""

    def named_labels(self) -> dict[str, str] | None:
        return parse_pairs(self.labels, "--labels lwt=Weight")

    def units(self) -> dict[str, float | str]:
        given = parse_pairs(self.per, "--per age=10") or {}
        return {name: _number(size) for name, size in given.items()}

    def build(
        self, model: "om.Model", refit: "Callable[[str], om.Model]", for_json: bool
    ) -> "dict[str, om.Table]":
        """`refit` fits another formula with the same data and options."""
        tables: dict[str, om.Table] = {}
        labels = self.named_labels()
        per = self.units()
        if self.crude or self.interval or self.level != 0.95 or per or labels:
            tables["odds_ratios"] = model.odds_ratios(
                self.crude, self.interval, self.level, per=per, labels=labels
            )
        if self.coefficients or for_json:
            tables["coefficients"] = model.coefficients(self.interval, self.level)
        few = range(1, _MAX_PATTERNS_IN_JSON + 1) if for_json else range(2, _MAX_PATTERNS_SHOWN + 1)
        if self.odds_table or (model.supports("odds_table") and model.n_patterns in few):
            levels = () if model.supports("outcomes") else (self.level,)  # Those have no intervals.
            tables["odds_table"] = model.odds_table(*levels)
        if self.sets:
            tables |= {"matched_sets": model.matched_sets(), "discordance": model.discordance()}
        if model.supports("variance_components") and (for_json or "odds_ratios" in tables):
            tables["variance_components"] = model.variance_components(self.level)
        if self.random_effects:
            tables["random_effects"] = model.random_effects(self.level)
        if self.multiplicativity:
            tables["multiplicativity"] = model.multiplicativity(self.seed)
        if self.describe:
            tables["describe"] = model.describe(labels=labels)
        if self.tests:
            tables["tests"] = model.tests()
        if self.proportional_odds:
            tables["proportional_odds"] = model.proportional_odds()
        for name, scores in trend_scores(self.trend).items():
            tables[f"trend of {name}"] = model.trend(name, scores)
        for name, values in by_name(self.effects).items():
            tables[f"effects of {name}"] = model.effects(
                name, None if values is None else values.split(","), self.level
            )
        for name, reference in by_name(self.curve).items():
            start: Any = None if reference is None else _number(reference)
            tables[f"curve of {name}"] = model.curve(name, start, level=self.level)
        if self.interaction:
            tables["interaction"] = model.interaction(*self.interaction, self.level)
        if self.diagnostics:
            tables["diagnostics"] = checks = model.diagnostics()
            if for_json and model.supports("diagnostics().vif"):
                tables["vif"] = checks.vif
        if self.influence:
            tables["influence"] = model.diagnostics().rows
        if self.compare:
            tables["compare"] = om.compare(model, refit(self.compare))
        if model.supports("trace"):
            tables["trace"] = model.trace
        return labelled(model, tables, labels)


def labelled(
    model: "om.Model", tables: "dict[str, om.Table]", labels: dict[str, str] | None
) -> "dict[str, om.Table]":
    """The tables, to be shown with the labels. Their data keep the names."""
    from oddsmith.analysis.labels import DisplayLabels
    from oddsmith.api.analyses import Diagnostics

    if not labels:
        return tables
    names = DisplayLabels(model._record.design, labels)
    for table in tables.values():
        for each in (table, *(table._subtables() if isinstance(table, Diagnostics) else ())):
            each.data = names.table(each.data)
    return tables


def trend_scores(given: list[str] | None) -> dict[str, Any]:
    """Each term's `scores`, as `trend` takes them."""
    return {
        name: list(map(_number, text.split(","))) if text and "," in text else text
        for name, text in by_name(given).items()
    }


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@Parameter(name="*", group="Validation")
@dataclass(frozen=True)
class ValidationOptions:
    validate: bool = False
    """Estimate how well this model will do on new rows, repeating its search in each fold."""
    folds: int | None = None
    """Validate with this many folds, in place of 10."""
    bootstrap: int | None = None
    """Validate with this many bootstrap resamples, in place of folds."""

    @property
    def is_wanted(self) -> bool:
        return self != ValidationOptions()

    def tables(self, model: "om.Model", seed: int, level: float = 0.95) -> "dict[str, om.Table]":
        if not self.is_wanted:
            return {}
        if self.folds is not None and self.bootstrap is not None:
            raise om.OddsmithError("Give --bootstrap or --folds, not both: they are two methods.")
        folds = 10 if self.folds is None else self.folds
        return {"validation": model.validate(self.bootstrap, folds, seed, level=level)}
