"""What each public member needs of a model.

Calls refuse through `CAPABILITIES`, and `Model.supports` answers from it. A member serves only
binary models unless its entry names other `families`, and its table carries a caveat after a search
unless its entry has another `after_search`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from oddsmith.api import searched
from oddsmith.api.searched import unchanged
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import TableData
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord


class UnsupportedError(OddsmithError, AttributeError):
    """Also an AttributeError, so that `hasattr` and a notebook's completion pass over it."""


@dataclass(frozen=True)
class Requirement:
    """`is_met` is given the model and its fit, which is None for a model without its rows."""

    is_met: Callable[[FittedModel, Fit | None], bool]
    refusal: str  # Says why and what to use, with the member's {name} and the model's {method}.

    def error(self, name: str, model: FittedModel) -> UnsupportedError:
        if model.covariance.pooling and self in (ROWS, LIKELIHOOD) and name not in POOLED:
            return NOT_POOLED.error(name, model)
        return UnsupportedError(self.refusal.format(name=name, method=model.method))


# The members that need rows and combine those of all imputed copies. Any other refuses them.
POOLED = frozenset(
    (
        *("odds_ratios(crude=True)", "per='sd'", "describe()", "tests()", "effects()", "curve()"),
        *("curve().nonlinearity", "plot.curve()", "plot.curve(risk=True)"),
        *("subgroups()", "plot.subgroups()", "trend()"),
        *("imputations()", "imputed_values()", "complete_cases()"),
        *("plot.imputed_values()", "plot.imputation_trace()", "validate()"),
    )
)
NOT_POOLED = Requirement(
    lambda model, _: not model.covariance.pooling,
    "{name} is not available after multiple imputation, as it is not pooled over the copies. Use "
    "tests() or validate(), or fit one copy from imputations() to check it.",
)
IMPUTED = Requirement(
    lambda model, _: bool(model.covariance.pooling),
    "{name} is for a model with imputed values, and this one has none. Fit data that have gaps "
    "with impute=True.",
)
WITH_GAPS = Requirement(
    lambda model, _: model.spec.imputed is None,
    "{name} needs the data before imputation, which imputed= does not give. Use impute=True on "
    "those data.",
)

ROWS = Requirement(
    lambda _, fit: fit is not None,
    "{name} needs the rows that the model was fitted to, and this model holds none. "
    "Refit it with om.fit(formula, data).",
)
FITTED = Requirement(
    lambda model, _: model.from_data,
    "A model from known odds, or a recalibrated one, has no {name}. Fit one to data with om.fit.",
)
OUTCOME = Requirement(
    FITTED.is_met, "A model from known odds has no outcome for {name}. Fit one with om.fit."
)
ABSOLUTE_RISK = Requirement(
    lambda model, _: model.family.name != "conditional",
    "{name} needs absolute risks, which matched sets do not give: the design fixes how many cases "
    "each set has. Use odds_ratios(), or explain() for a row's relative odds.",
)
MATCHED = Requirement(
    lambda model, _: model.design.plan.special.matched is not None,
    "{name} is for matched sets, and this model has none. Fit one with om.fit and matched=.",
)
RANDOM_INTERCEPT = Requirement(
    lambda model, _: model.random_effects is not None,
    "{name} needs a random intercept, and this model has none. Fit one with a term such as "
    "(1 | site).",
)
GEE = Requirement(
    lambda model, _: model.statistics.correlation is not None,
    "Only GEE estimates a {name}. Fit with cluster= and correlation='exchangeable'.",
)
NOT_GEE = Requirement(
    lambda model, _: model.statistics.correlation is None,
    "GEE has no likelihood, and so no {name}. Use om.compare to test nested models.",
)
STD_ERRORS = Requirement(
    lambda model, _: model.covariance.known,
    "{name} needs an unpenalised fit that converged: a model by {method} has no standard errors. "
    "Fit the same terms with om.fit and no method=.",
)
MAXIMUM = Requirement(
    lambda model, _: model.method in LIKELIHOOD_METHODS,
    "{name} needs a fit by maximum likelihood or Firth's method, so its results are not valid for "
    "this model, which is by {method}. Fit the same terms with om.fit and no method=.",
)
# Tests are of likelihood ratios, or else Wald's with a sandwich covariance.
TESTS = Requirement(
    lambda model, fit: model.covariance.sandwich or MAXIMUM.is_met(model, fit), MAXIMUM.refusal
)
LIKELIHOOD = Requirement(
    lambda model, _: not model.covariance.sandwich,
    "{name} rests on the likelihood, which is not valid with weights, robust or cluster errors. "
    "Use the Wald intervals, which are the default there.",
)
PRESPECIFIED = Requirement(
    lambda model, _: not isinstance(model.origin, SearchRecord | Points),
    "{name} needs terms that were not chosen from the data, so its results are not valid for this "
    "model. Fit its formula to new data with om.fit, or use validate().",
)
PROFILES = Requirement(
    lambda model, fit: (
        bool(fit or model.stored_intervals)
        or (isinstance(model.origin, SearchRecord) and bool(model.origin.profiles))
    ),
    ROWS.refusal,
)
INTERACTION = Requirement(
    lambda model, fit: (
        bool(model.design.interactions)
        or (TESTS.is_met(model, fit) and PRESPECIFIED.is_met(model, fit))
    ),
    "{name} refits the model with a:b, and its results are not valid for this model. It needs a "
    "fit by maximum likelihood or Firth's method, of terms that were not chosen from the data. "
    "Fit such a model with om.fit.",
)
PATTERNS = Requirement(
    lambda model, _: any(each.discrete and each.n_levels > 1 for each in model.design.factors),
    "The model has no condition or category, so it has no patterns to compare. Use plot.forest().",
)
THRESHOLDS = Requirement(
    lambda model, _: model.design.response is not None and model.design.response.n_levels > 2,
    "{name} compares an ordinal outcome's thresholds, and two levels have only one. "
    "Use odds_ratios().",
)
TRACE = Requirement(
    lambda model, fit: fit is not None and model.method == "gradient ascent",
    "This model has no trace. Refit it with method=om.GradientAscent().",
)
PENALTY = Requirement(
    lambda model, _: isinstance(model.origin, Penalty),
    "This model has no path. Refit it with method=om.Lasso(), om.Ridge() or om.ElasticNet().",
)
FOUND = Requirement(
    lambda model, _: isinstance(model.origin, SearchRecord),
    "This model had no search for thresholds. Use om.find_conditions.",
)
POINTS = Requirement(
    lambda model, _: isinstance(model.origin, Points),
    "{name} needs a card of points, and this model has no points. Use om.scorecard or "
    "om.risk_score.",
)
SCORECARD = Requirement(
    lambda model, _: isinstance(model.origin, Points) and model.origin.scaling is not None,
    "{name} is for a scorecard's bins, and this is a risk score. See its card().",
)

CREDIT_CARD = Requirement(
    SCORECARD.is_met, "{name} is for a credit scorecard. Use om.scorecard, or see performance()."
)
WOE_REGRESSION = Requirement(
    lambda model, _: isinstance(model.origin, Points) and model.origin.regression is not None,
    "{name} needs the card's regression, which a model file of format 1 did not keep. "
    "Use refit(data) with the rows that built the card.",
)


class Capability:
    """What one member needs of a model. `families=None` serves every family."""

    def __init__(
        self,
        *needs: Requirement,
        families: Collection[str] | None = ("binary",),
        after_search: Callable[[FittedModel, TableData], TableData] = searched.with_caveat,
    ) -> None:
        self.needs, self.families, self.after_search = needs, families, after_search

    def refusal(self, name: str, model: FittedModel, fit: Fit | None) -> UnsupportedError | None:
        unmet = [each for each in self.needs if not each.is_met(model, fit)]
        family, served = model.family.name, self.families
        if served is not None and family not in served and ABSOLUTE_RISK not in unmet:
            return UnsupportedError(
                f"{name} is not available for {family} models, only for "
                f"{join_words(served)} ones. Use coefficients(), "
                "or see supports() for what else this model offers."
            )
        return unmet[0].error(name, model) if unmet else None


TWO_LEVELS = ("binary", "conditional")
MANY_LEVELS = ("multinomial", "ordinal")
WITH_RISKS = ("binary", *MANY_LEVELS)
ALL_FAMILIES = (*TWO_LEVELS, *MANY_LEVELS)

# By each member as it is written after `model.`, or by an option that needs more than its call.
CAPABILITIES: dict[str, Capability] = {
    "formula": Capability(families=None),
    "method": Capability(families=None),
    "notes": Capability(families=None),
    "outcomes": Capability(families=MANY_LEVELS),
    "coef": Capability(families=None),
    "se": Capability(families=None),
    "cov": Capability(families=None),
    "converged": Capability(families=None),
    "separation": Capability(families=None),
    "aliased": Capability(families=None),
    "n_patterns": Capability(families=None),
    "plot": Capability(families=None),
    "supports()": Capability(families=None),
    "save()": Capability(families=None),
    "n": Capability(FITTED, families=None),
    "n_dropped": Capability(FITTED, families=None),
    "events": Capability(FITTED, families=TWO_LEVELS),
    "correlation": Capability(GEE, families=None),
    "loglik": Capability(FITTED, NOT_GEE, NOT_POOLED, families=None),
    "aic": Capability(FITTED, NOT_GEE, NOT_POOLED, families=None),
    # Tables of estimates
    "summary()": Capability(families=ALL_FAMILIES),
    "coefficients()": Capability(families=ALL_FAMILIES, after_search=unchanged),
    "odds_ratios()": Capability(after_search=searched.adjusted_odds_ratios, families=ALL_FAMILIES),
    "odds_ratios(crude=True)": Capability(ROWS, families=ALL_FAMILIES),
    "interval='profile'": Capability(LIKELIHOOD, MAXIMUM, PROFILES, families=ALL_FAMILIES),
    "odds_table()": Capability(
        ABSOLUTE_RISK,
        after_search=searched.without_exact_intervals,
        families=WITH_RISKS,
    ),
    "trace": Capability(TRACE),
    "path": Capability(PENALTY, ROWS, families=WITH_RISKS),
    # Tests, effects and diagnostics
    "describe()": Capability(WITH_GAPS, ROWS, after_search=unchanged, families=ALL_FAMILIES),
    "matched_sets()": Capability(MATCHED, ROWS, families=None),
    "discordance()": Capability(MATCHED, ROWS, families=None),
    "tests()": Capability(ROWS, TESTS, after_search=unchanged, families=ALL_FAMILIES),
    "compare()": Capability(ROWS, TESTS, PRESPECIFIED, families=ALL_FAMILIES),
    "proportional_odds()": Capability(THRESHOLDS, ROWS, MAXIMUM, families=("ordinal",)),
    "multiplicativity()": Capability(ROWS, STD_ERRORS),
    "effects()": Capability(ABSOLUTE_RISK, ROWS, families=WITH_RISKS),
    "curve()": Capability(ROWS, families=ALL_FAMILIES),
    "curve().nonlinearity": Capability(ROWS, TESTS, PRESPECIFIED, families=ALL_FAMILIES),
    "interaction()": Capability(ROWS, INTERACTION),
    **dict.fromkeys(
        ("subgroups()", "plot.subgroups()", "trend()"),
        Capability(ROWS, TESTS, PRESPECIFIED, families=None),
    ),
    "diagnostics()": Capability(ROWS, families=WITH_RISKS),
    "diagnostics().vif": Capability(ROWS, MAXIMUM, families=WITH_RISKS),
    "diagnostics().rows": Capability(ROWS, MAXIMUM),
    # Predictions
    "predict()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "classify()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "explain()": Capability(after_search=unchanged, families=ALL_FAMILIES),
    "predict_interval()": Capability(ABSOLUTE_RISK, STD_ERRORS, families=WITH_RISKS),
    "write_predictions()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    # Performance. On the fitting rows, its tables say that it is apparent.
    "performance()": Capability(ABSOLUTE_RISK, after_search=unchanged, families=WITH_RISKS),
    "roc()": Capability(ABSOLUTE_RISK, after_search=unchanged, families=WITH_RISKS),
    "calibration()": Capability(ABSOLUTE_RISK, after_search=unchanged, families=WITH_RISKS),
    "decision_curve()": Capability(ABSOLUTE_RISK, after_search=unchanged),
    "at_threshold()": Capability(ABSOLUTE_RISK, after_search=unchanged),
    "performance(data=None)": Capability(ABSOLUTE_RISK, ROWS, families=WITH_RISKS),
    "compare_performance()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "recalibrate()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "validate()": Capability(
        WITH_GAPS,
        ABSOLUTE_RISK,
        ROWS,
        after_search=searched.with_fixed_bins_noted,
        families=WITH_RISKS,
    ),
    # Exports
    "report()": Capability(families=ALL_FAMILIES),
    "to_sql()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "to_sql(outcome=)": Capability(families=MANY_LEVELS),
    "to_sql(points=True)": Capability(POINTS),
    "to_sql('ansi')": Capability(ABSOLUTE_RISK),
    "to_sql(reasons=True)": Capability(POINTS),
    # A random intercept
    "variance_components()": Capability(RANDOM_INTERCEPT, families=None),
    "random_effects()": Capability(RANDOM_INTERCEPT, families=None),
    "plot.random_effects()": Capability(RANDOM_INTERCEPT, families=None),
    # Multiple imputation
    "imputations()": Capability(IMPUTED, ROWS, families=None),
    **dict.fromkeys(
        (
            "imputed_values()",
            "complete_cases()",
            "plot.imputed_values()",
            "plot.imputation_trace()",
        ),
        Capability(IMPUTED, WITH_GAPS, ROWS, families=None),
    ),
    # Found conditions
    "conditions()": Capability(FOUND, after_search=unchanged),
    "threshold_curve()": Capability(FOUND, ROWS, after_search=unchanged),
    # Risk scores and scorecards
    "card()": Capability(POINTS, after_search=unchanged),
    "risks()": Capability(POINTS, after_search=unchanged),
    "points()": Capability(POINTS),
    "reasons()": Capability(POINTS, after_search=unchanged),
    "stability()": Capability(POINTS, after_search=unchanged),
    "information()": Capability(POINTS, SCORECARD, after_search=unchanged),
    "bins()": Capability(POINTS, SCORECARD),
    "rebin()": Capability(
        POINTS,
        SCORECARD,
        Requirement(
            ROWS.is_met,
            "{name} needs the rows that the scorecard was fitted to, and this one holds none. "
            "Use refit(data, bins).",
        ),
    ),
    "refit()": Capability(POINTS, SCORECARD),
    "card(data=)": Capability(POINTS, SCORECARD),
    "gains()": Capability(CREDIT_CARD, after_search=unchanged),
    "cutoffs()": Capability(CREDIT_CARD, after_search=unchanged),
    "by_group()": Capability(CREDIT_CARD, after_search=unchanged),
    "regression()": Capability(CREDIT_CARD, WOE_REGRESSION, after_search=unchanged),
    "correlations()": Capability(CREDIT_CARD, WOE_REGRESSION, after_search=unchanged),
    "woe()": Capability(CREDIT_CARD, WOE_REGRESSION, after_search=unchanged),
    "write_woe()": Capability(CREDIT_CARD, WOE_REGRESSION),
    "left_out()": Capability(CREDIT_CARD, WOE_REGRESSION, after_search=unchanged),
    # Plots
    "plot.forest()": Capability(families=ALL_FAMILIES),
    "plot.proportional_odds()": Capability(THRESHOLDS, ROWS, MAXIMUM, families=("ordinal",)),
    "plot.odds_table()": Capability(ABSOLUTE_RISK, PATTERNS),
    "plot.sigmoid()": Capability(ABSOLUTE_RISK),
    "plot.explain()": Capability(ABSOLUTE_RISK),
    "plot.scatter()": Capability(OUTCOME, families=TWO_LEVELS),
    "plot.curve()": Capability(ROWS, families=ALL_FAMILIES),
    "plot.curve(risk=True)": Capability(ABSOLUTE_RISK, ROWS, families=WITH_RISKS),
    "plot.threshold()": Capability(FOUND, ROWS),
    "plot.bins()": Capability(POINTS),
    "plot.scores()": Capability(CREDIT_CARD),
    "plot.ks()": Capability(CREDIT_CARD),
    "plot.gains()": Capability(CREDIT_CARD),
    "plot.cutoffs()": Capability(CREDIT_CARD),
    "plot.convergence()": Capability(TRACE),
    "plot.path()": Capability(PENALTY, ROWS, families=WITH_RISKS),
    "plot.roc()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "plot.calibration()": Capability(ABSOLUTE_RISK, families=WITH_RISKS),
    "plot.decision()": Capability(ABSOLUTE_RISK),
    "plot.nomogram()": Capability(ABSOLUTE_RISK, families=("binary", "ordinal")),
    "plot.influence()": Capability(ROWS, MAXIMUM),
}

# The members that allow for a random intercept. The others take the rows as independent.
for _name in (
    *("events", "summary()", "coefficients()", "odds_ratios()", "odds_ratios(crude=True)"),
    *("interval='profile'", "describe()", "tests()", "compare()", "effects()", "curve()"),
    *("curve().nonlinearity", "interaction()", "predict()", "classify()", "write_predictions()"),
    *("performance()", "roc()", "calibration()", "decision_curve()", "at_threshold()"),
    *("performance(data=None)", "validate()", "report()", "plot.forest()", "plot.curve()"),
    *("plot.curve(risk=True)", "plot.scatter()", "plot.roc()", "plot.calibration()"),
    *("plot.decision()", "plot.nomogram()", "compare_performance()"),
):
    if (_families := CAPABILITIES[_name].families) is not None:
        CAPABILITIES[_name].families = (*_families, "random intercept")


def require(name: str, model: FittedModel, fit: Fit | None) -> Capability:
    """Raise unless the model has the capability. One with no entry gets the cautious defaults."""
    capability = CAPABILITIES.get(name, Capability())
    if error := capability.refusal(name, model, fit):
        raise error
    return capability


def rows_of(name: str, model: FittedModel, fit: Fit | None) -> Fit:
    """The fit, for an option that needs the rows where its call otherwise does not."""
    if fit is None:
        raise ROWS.error(name, model)
    return fit
