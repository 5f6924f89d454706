"""How a model's intervals and tests are made. `inference_for` chooses once for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf

from oddsmith.analysis.tables.random_effects import effects_of, sd_interval, variance_table
from oddsmith.api.capabilities import require, rows_of
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Fit
from oddsmith.model.intervals import default_interval, profile_intervals, wald_coefficient_intervals
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Prespecified
from oddsmith.model.search_record import Profile, SearchRecord


@dataclass(frozen=True)
class Inference:
    """Wald intervals, on the covariance's degrees of freedom; profile ones on request."""

    model: FittedModel
    fit: Fit | None
    cache: dict[tuple[str | None, float], Intervals] = field(default_factory=dict)

    def intervals(self, kind: str | None = None, level: float = 0.95) -> Intervals:
        """An interval and a p-value for each parameter. With no `kind`, the model's default."""
        methods = {None: self.default, "wald": self.wald, "profile": self.profile}
        if kind not in list(methods):
            raise OddsmithError(f"interval is 'wald' or 'profile', not {kind!r}.")
        critical_value(level)  # Refuses a level that is not a probability.
        if kind == "profile":
            require("interval='profile'", self.model, self.fit)
        if (kind, level) not in self.cache:
            self.cache[kind, level] = methods[kind](level)
        return self.cache[kind, level]

    def default(self, level: float) -> Intervals:
        return self.wald(level)

    def wald(self, level: float) -> Intervals:
        return wald_coefficient_intervals(self.model, level)

    def profile(self, level: float, *, all_terms: bool = True) -> Intervals:
        for stored in self.model.stored_intervals:
            if (stored.kind, stored.level) == ("profile", level):
                return stored
        fit = rows_of("A profile interval at this level", self.model, self.fit)
        with fit.open() as prepared:
            return profile_intervals(fit.estimate, prepared, level, all_terms=all_terms)

    def term_tests(self, fit: Fit) -> TableData:
        """A test of each whole term."""
        from oddsmith.analysis.hypothesis_tests import term_tests

        return term_tests(fit)

    def variance_tables(self, level: float = 0.95) -> list[TableData]:
        """The table of a random intercept's variance, if the model has one."""
        return []

    def model_to_save(self) -> FittedModel:
        """The model, with whatever its default intervals need once its rows are gone."""
        return self.model


class ProfileInference(Inference):
    """Profile likelihood intervals by default, as Firth's estimates need."""

    def default(self, level: float) -> Intervals:
        return self.profile(level, all_terms=False)

    def model_to_save(self) -> FittedModel:
        return replace(self.model, stored_intervals=(self.intervals(),))


@dataclass(frozen=True)
class RandomInterceptInference(Inference):
    """Adds the profile likelihood interval of the SD."""

    sd_intervals: dict[float, tuple[float, float]] = field(default_factory=dict)

    def variance_tables(self, level: float = 0.95) -> list[TableData]:
        return [variance_table(self.model, self._sd_interval(level), level)]

    def model_to_save(self) -> FittedModel:
        lower, upper = self._sd_interval(0.95)
        kept = replace(effects_of(self.model), sd_interval=(lower, upper if upper < inf else None))
        return replace(self.model, random_effects=kept)

    def _sd_interval(self, level: float) -> tuple[float, float]:
        critical_value(level)
        if level == 0.95 and (kept := effects_of(self.model).sd_interval):
            return kept[0], inf if kept[1] is None else kept[1]
        if level not in self.sd_intervals:
            fit = rows_of("The SD's interval at this level", self.model, self.fit)
            self.sd_intervals[level] = sd_interval(fit, level)
        return self.sd_intervals[level]


class PostSelectionInference(Inference):
    """Simultaneous intervals and p-values that allow for a search for conditions."""

    def default(self, level: float) -> Intervals:
        return self._adjusted(level, self._profiles([level]))

    def wald(self, level: float) -> Intervals:
        return self._adjusted(level, ())

    def profile(self, level: float, *, all_terms: bool = True) -> Intervals:
        return self._adjusted(level, self._profiles([level], always=True))

    def term_tests(self, fit: Fit) -> TableData:
        from oddsmith.search.conditions.results import with_search_p

        as_given = replace(fit.estimate, model=replace(self.model, origin=Prespecified()))
        table = super().term_tests(replace(fit, estimate=as_given))
        return with_search_p(self.model, table, self.intervals())

    def model_to_save(self) -> FittedModel:
        from oddsmith.search.conditions.selective_inference import SAVED_LEVELS

        search = replace(self.model.origin_as(SearchRecord), profiles=self._profiles(SAVED_LEVELS))
        return replace(self.model, origin=search)

    def _adjusted(self, level: float, profiles: Sequence[Profile]) -> Intervals:
        from oddsmith.search.conditions.selective_inference import post_selection_intervals

        return post_selection_intervals(self.model, level, profiles)

    def _profiles(self, levels: Sequence[float], *, always: bool = False) -> tuple[Profile, ...]:
        from oddsmith.search.conditions import selective_inference

        saved, fit = self.model.origin_as(SearchRecord).profiles, self.fit
        if saved or fit is None or not (always or selective_inference.profiles_by_default(fit)):
            return saved
        with fit.open() as prepared:
            return selective_inference.condition_profiles(fit.estimate, prepared, levels)


def inference_for(model: FittedModel, fit: Fit | None) -> Inference:
    if isinstance(model.origin, SearchRecord):
        return PostSelectionInference(model, fit)
    if model.random_effects is not None:
        return RandomInterceptInference(model, fit)
    if default_interval(model) == "profile":
        return ProfileInference(model, fit)
    return Inference(model, fit)
