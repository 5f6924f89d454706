"""Ridge, lasso and elastic net as methods of fitting, with glmnet's objective."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from math import inf
from numbers import Real

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.design.prepare import PreparedData
from oddsmith.families.fit_notes import aliasing_sentence
from oddsmith.families.registry import family_of
from oddsmith.inference.covariance import Covariance
from oddsmith.model.estimators.base import Estimator, fit_statistics
from oddsmith.model.estimators.penalised_problem import penalised_problem, penalised_warm_start
from oddsmith.model.estimators.penalty_path import cross_validate_path, lowest_deviance, path_table
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty
from oddsmith.model.resampling import canonical_rows, stratified_folds
from oddsmith.optimize.aliasing import Aliases
from oddsmith.optimize.penalties.path import penalised_df, solve_exactly
from oddsmith.optimize.penalties.proximal_newton import PenalisedProblem, ProximalIterate


@dataclass(frozen=True)
class PenalisedMethod(Estimator):
    """What the three penalties share. Their settings can be searched over in scikit-learn."""

    strength: float | None = None
    standardize: bool = True
    mix: float = 0.5
    _: KW_ONLY
    folds: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        if self.strength is not None and not (
            _is_number(self.strength) and 0 <= self.strength < inf
        ):
            raise OddsmithError(
                f"strength must be a number, 0 or more, not {self.strength!r}. "
                "Leave it out to have cross-validation pick it."
            )
        if not isinstance(self.standardize, bool | np.bool_):
            raise OddsmithError(
                f"standardize is True or False, not {self.standardize!r}. "
                "Name any other setting, as in ElasticNet(0.01, mix=0.5)."
            )
        if not (_is_number(self.mix) and 0 <= self.mix <= 1):
            raise OddsmithError(f"mix is a number from 0 (ridge) to 1 (lasso), not {self.mix!r}.")

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        if robust:
            raise OddsmithError(
                "A penalised fit has no standard errors, so robust=True has nothing to change. "
                "Leave out one or the other."
            )
        penalty = Penalty(float(self.strength or 0), float(self.mix), bool(self.standardize))
        if self.strength == 0:
            return Estimate(_unpenalised(prepared, penalty))
        if self.strength is None:
            assert prepared.source is not None
            batches = partial(prepared.source.batches, prepared.design.plan.kinds)
            with canonical_rows(prepared, batches) as rows:
                return self._cross_validated(rows, penalty)
        problem = penalised_problem(prepared, penalty.standardize)
        start = penalised_warm_start(prepared, problem, penalty.strength, penalty.mix)
        return Estimate(_penalised_model(prepared, problem, start, penalty))

    def _cross_validated(self, prepared: PreparedData, penalty: Penalty) -> Estimate:
        folds = stratified_folds(prepared.rows, self.folds, self.seed)
        path, problem, solved = cross_validate_path(
            prepared, penalty.mix, penalty.standardize, folds
        )
        assert path.deviance is not None
        best = lowest_deviance(path.deviance)
        strength = float(path.strengths[best])
        penalty = replace(penalty, strength=strength, folds=folds.count, seed=int(self.seed))
        start = problem.evaluate(np.zeros(1, np.intp), solved[[best]], np.ones(1, bool), None)
        model = _penalised_model(prepared, problem, start, penalty)
        if 0 < best == len(solved) - 1:
            weakest = "That is the weakest strength tried, so a weaker one may predict better."
            model = replace(model, notes=(model.notes[0], weakest, *model.notes[1:]))
        path.coefficients[best] = model.coefficients
        return Estimate(model, tables={"path": path_table(prepared.design, path, best)})


@dataclass(frozen=True)
class Ridge(PenalisedMethod):
    """Shrink every coefficient: minimise -loglik / n + strength * sum(b^2) / 2.

    With `standardize`, b is each coefficient times its column's standard deviation. With no
    `strength`, stratified cross-validation over `folds` folds, drawn from `seed`, picks it.
    It also fits multinomial and ordinal outcomes.

    >>> formula = "(species == 'virginica') ~ petal_length + petal_width"
    >>> model = om.fit(formula, "examples/iris.csv", method=om.Ridge(0.1))
    >>> round(model.coef["petal_width"], 2)
    1.3
    """

    families = ("binary", "multinomial", "ordinal")
    mix: float = field(default=0.0, init=False, repr=False)


@dataclass(frozen=True)
class Lasso(PenalisedMethod):
    """Shrink, and set some coefficients to exactly 0: minimise -loglik / n + strength * sum(|b|).

    The settings are those of `Ridge`. The model's `path` has the coefficients at each strength.

    >>> model = om.fit("(species == 'virginica') ~ .", "examples/iris.csv", method=om.Lasso(0.1))
    >>> [name for name, value in model.coef.items() if value]
    ['Intercept', 'petal_width']
    """

    mix: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class ElasticNet(PenalisedMethod):
    """The penalty of `Lasso` times `mix`, plus that of `Ridge` times 1 - `mix`.

    >>> method = om.ElasticNet(0.1, mix=0.5)
    >>> om.fit("(species == 'virginica') ~ .", "examples/iris.csv", method=method).method
    'elastic net'
    """


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _penalised_model(
    prepared: PreparedData, problem: PenalisedProblem, start: ProximalIterate, penalty: Penalty
) -> FittedModel:
    design, scaling = prepared.design, problem.scaling
    coefficients, point = solve_exactly(problem, start, penalty.strength, penalty.mix)
    effective_df = penalised_df(problem, point, coefficients, penalty.strength * (1 - penalty.mix))
    loglik = point.loglik[0] + point.gradient[0] @ (coefficients - point.coefficients[0])
    model = _model_with_notes(
        prepared,
        scaling.to_original(coefficients, 0),
        float(loglik * scaling.weights[0]),
        effective_df,
        penalty,
    )
    notes, warnings = list(model.notes), []
    if constant := [model.layout.names[at] for at in np.flatnonzero(scaling.scales[0] == 0)]:
        notes.append(f"The same in every row, and so left at 0: {join_words(constant)}.")
    n_nonzero = np.count_nonzero(coefficients[1:]) + (design.intercept or coefficients[0] != 0)
    if penalty.mix == 1 and effective_df < n_nonzero:
        warnings.append(
            "Some of the terms that the lasso kept follow exactly from others, so they could share "
            "their effect in other ways that fit these rows as well. Take out the repeats, or use "
            "om.ElasticNet(), which has one answer."
        )
    return replace(model, notes=tuple(notes), warnings=tuple(warnings))


def _unpenalised(prepared: PreparedData, penalty: Penalty) -> FittedModel:
    design, family = prepared.design, family_of(prepared.design)
    solution = family.solve(prepared, "auto")
    if solution.separation is not None:
        cause = family.separation_sentence(design, solution.separation)
        raise OddsmithError(f"{cause} Use a strength above 0.")
    coefficients, basis = solution.estimates, solution.basis
    coefficients[basis.aliases.columns] = np.nan
    model = _model_with_notes(prepared, coefficients, solution.loglik, len(basis.kept), penalty)
    aliases = family.column_basis(basis).aliases
    warnings = (aliasing_sentence(design, aliases),) if len(aliases.columns) else ()
    return replace(model, aliases=aliases, warnings=warnings)


def _model_with_notes(
    prepared: PreparedData,
    coefficients: Floats,
    loglik: float,
    effective_df: float,
    penalty: Penalty,
) -> FittedModel:
    design = prepared.design
    name = {0.0: "ridge", 1.0: "lasso"}.get(penalty.mix, "elastic net")
    how = "as given"
    if penalty.folds:
        how = (
            f"chosen by {penalty.folds}-fold cross-validation (lowest deviance; seed "
            f"{penalty.seed})"
        )
    mix = f", {100 * penalty.mix:.4g}% of it lasso" if 0 < penalty.mix < 1 else ""
    columns = "standardised columns" if penalty.standardize else "the columns in their own units"
    notes = [f"The penalty is on {columns}{mix}. Its strength is {penalty.strength:.4g}, {how}."]
    slopes = np.abs(coefficients[int(design.intercept) :]) > 0  # An aliased one is NaN.
    if penalty.mix and len(slopes):
        notes.append(
            f"It keeps {np.count_nonzero(slopes):,} of {pluralize(len(slopes), 'coefficient')}."
        )
    notes.append("Penalised odds ratios are drawn towards 1, and have no intervals or p-values.")
    statistics = fit_statistics(
        prepared,
        name,
        loglik,
        round(effective_df),
        requested_method=name,
        effective_df=float(effective_df),
    )
    return FittedModel(
        design,
        coefficients,
        Aliases.none(design.n_columns),
        Covariance.none(len(coefficients)),
        statistics,
        penalty,
        notes=tuple(notes),
    )
