"""What every model holds, and the one path that every public call takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from inspect import isfunction
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from oddsmith.api.capabilities import CAPABILITIES, POOLED, require
from oddsmith.api.inference import inference_for
from oddsmith.api.provenance import run_traced
from oddsmith.api.searched import has_searched_terms
from oddsmith.api.table import Table
from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.lazy import lazy
from oddsmith.core.table import TableData
from oddsmith.families.categorical import response_of
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.ranges import ColumnRange, column_ranges
from oddsmith.present.progress_bar import showing_progress

if TYPE_CHECKING:
    from oddsmith.impute.fit_imputed import Imputed, PooledFit


class Guarded:
    """Each public method and property of a subclass goes through its entry in `CAPABILITIES`.

    That refuses a model which lacks what the member needs, shows progress, and amends the table of
    a searched model. It is applied to all members, so that a new one cannot be left out.
    """

    _prefix: ClassVar[str] = ""  # Of the members' names in `CAPABILITIES`.
    _record: FittedModel
    _fit: Fit | None
    _pooled: "PooledFit | None"  # In place of `_fit`, so that nothing uses one copy by mistake.

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(_guarded(cls._prefix + name, member.fget)))
            elif isfunction(member):
                setattr(cls, name, _guarded(f"{cls._prefix}{name}()", member))

    @property
    def _rows(self) -> Fit:
        """The fit, in a member whose capability needs the rows."""
        fit = self._pooled.fit if self._pooled else self._fit
        assert fit is not None
        return fit

    @property
    def _imputed(self) -> "Imputed":
        """How the gaps were filled, in a member whose capability needs that."""
        assert self._pooled is not None and self._pooled.imputed is not None
        return self._pooled.imputed

    def _fit_for(self, name: str) -> Fit | None:
        return self._rows if self._pooled and name in POOLED else self._fit

    def _require(self, name: str) -> None:
        require(name, self._record, self._fit_for(name))


def _guarded(name: str, member: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(member)
    def call(self: Guarded, /, *args: Any, **kwargs: Any) -> Any:
        capability = require(name, self._record, self._fit_for(name))
        with showing_progress():
            result = run_traced(
                name.removesuffix("()"), self._record, member, (self, *args), kwargs
            )
        if isinstance(result, Table) and has_searched_terms(self._record):
            result.data = capability.after_search(self._record, result.data)
        return result

    return call


class ModelBase(Guarded):
    def __init__(
        self,
        record: FittedModel,
        fit: Fit | None = None,
        pooled: "PooledFit | None" = None,
        data: object = None,
    ) -> None:
        self._record, self._fit, self._pooled = record, fit, pooled
        self._data = data  # As the user gave them, for columns that the fit did not keep.
        self._inference = inference_for(record, fit)

    def supports(self, name: str) -> bool:
        """Whether this model has an analysis, a plot or an export, named as in the manual's table.

        >>> iris_model.supports("tests"), iris_model.supports("plot.path")
        (True, False)
        """
        for key in (str(name), f"{name}()"):
            if key in CAPABILITIES:
                return CAPABILITIES[key].refusal(key, self._record, self._fit_for(key)) is None
        hint = did_you_mean(str(name), (key.removesuffix("()") for key in CAPABILITIES), "name")
        raise OddsmithError(f"No model has {name!r}. {hint}")

    @property
    def formula(self) -> str:
        """The formula with its terms written out."""
        return self._record.design.formula

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The levels of a multinomial or ordinal outcome, in the order of `predict`'s columns."""
        return response_of(self._record.design).levels

    @property
    def coef(self) -> dict[str, float]:
        """Each coefficient's log odds, by name; NaN if it is aliased.

        A multinomial model's names start with their level, as in `virginica: petal_width`. An
        ordinal model's thresholds come first, with names such as `mild|severe`.
        """
        return self._by_coefficient(self._record.coefficients)

    @property
    def se(self) -> dict[str, float]:
        """Each coefficient's standard error, by name; NaN where there is none."""
        return self._by_coefficient(self._record.std_errors)

    def _by_coefficient(self, values: Floats) -> dict[str, float]:
        layout = self._record.layout
        return dict(zip(layout.names[: layout.n_coefficients], values.tolist(), strict=False))

    @property
    def cov(self) -> Floats:
        """The coefficients' covariance matrix, in the order of `coef`."""
        size = self._record.layout.n_coefficients
        return self._record.covariance.matrix[:size, :size].copy()

    @property
    def method(self) -> str:
        """The method that was used: "ml", "firth", "flic", "gradient ascent" and so on."""
        return self._record.method

    @property
    def loglik(self) -> float:
        """The log-likelihood at `coef`, with no penalty."""
        return self._record.statistics.loglik

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice the estimated coefficients, less twice the log-likelihood."""
        statistics = self._record.statistics
        return 2 * (statistics.effective_df or statistics.parameters) - 2 * statistics.loglik

    @property
    def n(self) -> int:
        """The observations used. Counts and trials add up."""
        return round(self._record.statistics.n)

    @property
    def events(self) -> int:
        """The observations that have the event."""
        return round(self._record.statistics.events)

    @property
    def n_dropped(self) -> int:
        """The rows left out for missing values."""
        return self._record.statistics.dropped

    @property
    def correlation(self) -> float:
        """GEE's estimate of the correlation between two outcomes in one cluster."""
        assert self._record.statistics.correlation is not None
        return self._record.statistics.correlation

    @property
    def n_patterns(self) -> int:
        """The combinations of the conditions and categories: the most rows of an odds table."""
        return prod(factor.n_levels for factor in self._record.design.factors if factor.discrete)

    @property
    def converged(self) -> bool:
        """False only where gradient ascent did not reach a maximum; other methods raise."""
        return self._record.statistics.converged

    @property
    def separation(self) -> tuple[str, ...]:
        """The coefficients that maximum likelihood would make infinite."""
        return self._record.statistics.separation

    @property
    def aliased(self) -> tuple[str, ...]:
        """The coefficients that earlier ones determine."""
        columns = set(self._record.aliases.columns)
        return tuple(each.name for each in self._record.layout.parameters if each.column in columns)

    @property
    def notes(self) -> tuple[str, ...]:
        """The fit's warnings, then remarks on its method and its file."""
        return self._record.warnings + self._record.notes + self._record.source_notes

    def __reduce__(self) -> tuple[type[Self], tuple[FittedModel]]:
        """A pickle is a saved model: it holds no rows."""
        return type(self), (replace(self._record_to_save(), source_notes=()),)

    def _record_to_save(self) -> FittedModel:
        with showing_progress():
            return replace(self._inference.model_to_save(), ranges=self._ranges)

    def _estimates(self, make: Callable[[Fit], TableData], kind: str, level: float) -> TableData:
        """A table of estimates from the rows; after imputation, pooled as `MEASURES[kind]` says."""
        if self._pooled is None:
            return make(self._rows)
        from oddsmith.impute.pooled_tables import MEASURES, pool_table

        return pool_table(self._pooled, make, MEASURES[kind], level)

    @property
    def _copies(self) -> Sequence[Fit]:
        """The fit to each imputed copy, or else the one fit."""
        return self._pooled.copies if self._pooled else [self._rows]

    @contextmanager
    def _with_rows_open(self) -> Iterator[Self]:
        """The same model, for many calls that then share one reading and checking of its rows."""
        if self._fit is None:
            yield self
            return
        with self._fit.open() as prepared:
            fit, same = replace(self._fit, cached_rows=prepared), object.__new__(type(self))
            vars(same).update(vars(self), _fit=fit, _inference=replace(self._inference, fit=fit))
            yield same

    @lazy
    def _ranges(self) -> Mapping[str, ColumnRange]:
        """The range that each column had in the fit."""
        fit = self._pooled.copies[0] if self._pooled else self._fit
        if fit is None:
            return self._record.ranges
        try:
            return column_ranges(self._record.design.plan, fit.extremes())
        except OddsmithError:
            return {}  # A model whose data have changed or gone can still be saved.
