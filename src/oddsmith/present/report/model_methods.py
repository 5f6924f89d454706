"""How one model was specified and fitted, in sentences for a manuscript."""

import re
from collections.abc import Iterator

from oddsmith.analysis.equations import is_ordinal
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.errors import join_words, pluralize
from oddsmith.design.design import Factor
from oddsmith.formula.tree import is_call
from oddsmith.inference.covariance import CovarianceKind
from oddsmith.inference.sandwich import survey_size, too_few_clusters
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty, Recalibrated
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.random_intercept import method_sentences
from oddsmith.present.summary import regression_name

# A fit's notes that advise the user, or that the sentences here say more fully.
_REPLACED_NOTES = (
    *("The errors are from", "The design has", "With only ", "Estimates were pooled"),
    *("The penalty is on", "It keeps ", "Penalised odds ratios", "The same in every row"),
    *("Points are from", "The points were chosen", "The conditions were chosen"),
)


def term_names(model: FittedModel, labels: DisplayLabels) -> list[str]:
    terms = ([_variable(model, at, labels) for at in x.factors] for x in model.design.terms)
    return ["the interaction of " * (len(parts) > 1) + " with ".join(parts) for parts in terms]


def _variable(model: FittedModel, at: int, labels: DisplayLabels) -> str:
    factor = model.design.factors[at]
    if factor.knots:
        return labels.variable(factor.name.removeprefix("spline(").removesuffix(")"))
    name = labels.of(factor.name)
    return name[2:-1] if factor.name.startswith("I(") and name.startswith("I(") else name


def design_sentences(model: FittedModel, labels: DisplayLabels) -> Iterator[str]:
    """The kind of regression, its outcome and its method of estimation."""
    design, statistics, special = model.design, model.statistics, model.design.plan.special
    if isinstance(model.origin, Recalibrated):
        yield "We updated an existing model by logistic recalibration."
        yield from model.notes
        return
    if not model.from_data:
        yield (
            "We used a logistic model whose baseline odds and odds ratios were specified in "
            "advance."
        )
        return
    name = regression_name(model)
    if model.random_effects is not None:
        name = (
            "mixed-effects logistic regression with a random intercept for each of "
            f"{len(model.random_effects.n):,} groups defined by {labels.of(str(special.group))}"
        )
    elif statistics.sets:
        name = (
            f"conditional logistic regression, in sets matched by {labels.of(str(special.matched))}"
        )
    outcome = labels.outcome if design.response else f"the odds of {labels.outcome}"
    if isinstance(model.origin, Points):
        yield from _points_sentences(model.origin, labels.outcome)
    else:
        yield f"We modelled {outcome} by {name}, {_estimator(model)}."
    if response := design.response:
        levels = [labels.level(response, at) for at in range(response.n_levels)]
        listed = join_words(levels, len(levels))
        if is_ordinal(design):
            yield (
                f"The outcome's levels, from lowest to highest, were {listed}; an odds ratio above "
                "1 indicates higher levels."
            )
        else:
            yield (
                f"The outcome's levels were {listed}, with {levels[response.reference]} as the "
                "reference."
            )
    if statistics.separation and statistics.requested_method == "auto":
        yield "The penalty was used because separation made maximum likelihood estimates infinite."
    if not statistics.converged:
        yield "The fit did not converge."
    if model.spec.subset is not None:
        domain = ", as a domain of the whole survey design" * special.is_survey
        yield (
            "The analysis was restricted to observations with "
            f"{labels.text(model.spec.subset)}{domain}."
        )
    if special.weights:
        yield f"Observations were weighted by {labels.of(special.weights)}."
    if special.offset:
        yield f"We included {labels.of(special.offset)} as an offset."
    if statistics.correlation is not None:
        yield "Odds ratios are population-averaged."
    if model.random_effects is not None:
        yield from map(labels.text, method_sentences(model))
        yield "Odds ratios are conditional on the group."
    if isinstance(model.origin, SearchRecord):
        yield "Thresholds and groupings of the predictors were chosen from the data by likelihood."
        if model.origin.conditions:
            bound = "Bonferroni's bound on " * model.covariance.sandwich
            yield (
                f"Their confidence intervals and p-values allow for that search, by {bound}the "
                "distribution of the maximally selected statistic."
            )


def _estimator(model: FittedModel) -> str:
    statistics, origin = model.statistics, model.origin
    likelihood = "conditional " * bool(statistics.sets) + "likelihood"
    if statistics.correlation is not None:
        return "fitted by generalised estimating equations with an exchangeable working correlation"
    if isinstance(origin, Penalty) and origin.strength:
        mix = f" ({100 * origin.mix:.4g}% lasso)" * (0 < origin.mix < 1)
        chosen = f", chosen by {origin.folds}-fold cross-validation to minimise the deviance"
        return (
            f"with {'an' if mix else 'a'} {model.method} penalty{mix} on the "
            f"{'' if origin.standardize else 'un'}standardised predictors "
            f"(λ = {origin.strength:.4g}{chosen * bool(origin.folds)})"
        )
    if model.method == "firth":
        return f"fitted by Firth's penalised {likelihood}"
    if model.method == "flic":
        refitted = "intercept" + "s" * bool(model.design.response)
        refitted = "thresholds" if is_ordinal(model.design) else refitted
        return f"fitted by Firth's penalised {likelihood} with the {refitted} re-estimated (FLIC)"
    if model.method == "gradient ascent":
        return "fitted by maximising the likelihood by gradient ascent"
    return f"fitted by maximum {'pseudo-' * bool(model.design.plan.special.weights)}{likelihood}"


def _points_sentences(points: Points, outcome: str) -> Iterator[str]:
    if (scaling := points.scaling) is None:
        yield (
            f"We developed an integer risk score for {outcome}. Its items and their points were "
            "chosen from the data, and the total was converted to a risk by logistic regression."
        )
        return
    yield (
        f"We developed a scorecard for {outcome}. Each variable was binned, and the good:bad odds "
        "were modelled by logistic regression on each bin's weight of evidence, with no negative "
        "coefficient and a penalty for the choice of bins."
    )
    yield (
        f"Points were rounded to whole numbers, on a scale with good:bad odds of "
        f"{scaling.base_odds:g}:1 at {scaling.base_score:g} points and {scaling.pdo:g} points to "
        "double the odds. Expected bad rates follow from the rounded points."
    )
    if points.population:
        yield (
            f"Scores were adjusted to a population bad rate of {100 * points.population.rate:.4g}%."
        )


def detail_sentences(model: FittedModel, labels: DisplayLabels) -> Iterator[str]:
    """The sample, splines, missing values and standard errors."""
    statistics, covariance = model.statistics, model.covariance
    if not model.from_data:
        return
    yield _sample_sentence(model)
    if dropped := statistics.dropped:
        special = model.design.plan.special
        unit = "record" if special.counts or special.trials else "observation"
        yield f"We excluded {pluralize(dropped, unit)} with missing values."
    for at, factor in enumerate(model.design.factors):
        if factor.knots:
            knots = join_words(
                (f"{knot:,.4g}" if abs(knot) < 1e4 else f"{knot:,.0f}" for knot in factor.knots), 20
            )
            yield (
                f"We modelled {_variable(model, at, labels)} as a restricted cubic spline with "
                f"knots at {knots}."
            )
        elif _has_given_bins(model, factor):
            levels = [labels.level(factor, each) for each in range(factor.n_levels)]
            yield f"We grouped {labels.of(factor.name)} as {join_words(levels, len(levels))}."
    if isinstance(model.origin, Penalty) and model.origin.strength:
        yield "Penalised estimates are reported without confidence intervals or p-values."
    for note in model.notes:
        if not note.startswith(_REPLACED_NOTES):
            note = re.sub(r"^(.*) was divided at", r"We divided \1 at", note)
            yield labels.text(re.sub(r"(?<=\d )row(?=s?\b)", "observation", note))
    if statistics.correlation is not None:
        yield f"The estimated correlation within clusters was {statistics.correlation:.3f}."
    yield from _standard_errors(model, labels)
    if covariance.pooling:
        given = f"from {covariance.pooling.imputations:,} imputed data sets " * bool(
            model.spec.imputed
        )
        yield (
            f"Estimates {given}were pooled by Rubin's rules, with Barnard-Rubin degrees of freedom."
        )


def _has_given_bins(model: FittedModel, factor: Factor) -> bool:
    """Quantiles have a note of their own, and a search's bins are its result."""
    divided = any(note.startswith(f"{factor.name} was divided at") for note in model.notes)
    found = isinstance(model.origin, Points | SearchRecord)
    return is_call(factor.node, "bins") and not (divided or found)


def _sample_sentence(model: FittedModel) -> str:
    statistics = model.statistics
    size = pluralize(statistics.n, "observation")
    if statistics.sets:
        size += f" in {pluralize(statistics.sets, 'matched set')}"
        if statistics.informative_sets < statistics.sets:
            size += f" ({statistics.informative_sets:,} with both a case and a control)"
    if not model.design.response:
        size += f", with {pluralize(statistics.events, 'case' if statistics.sets else 'event')}"
    return f"The analysis included {size}."


def _standard_errors(model: FittedModel, labels: DisplayLabels) -> Iterator[str]:
    covariance, plan = model.covariance, model.design.plan
    special = plan.special
    t = (
        ""
        if covariance.pooling
        else f", and inference used the t distribution with {covariance.df:,.0f} degrees of freedom"
    )
    if t and covariance.parameter_df is not None:
        t += ", or fewer for terms informed by few clusters"
    if too_few_clusters(covariance):
        yield (
            f"Standard errors were not estimated, as {labels.of(str(special.cluster))} formed only "
            f"{pluralize(covariance.clusters, 'cluster')}."
        )
    elif covariance.kind is CovarianceKind.ROBUST:
        unit = ", with the matched set as the independent unit" * bool(model.statistics.sets)
        yield f"We used robust (HC0) standard errors{unit}."
    elif covariance.kind is CovarianceKind.SURVEY:
        parts = [f"stratification by {labels.of(special.strata)}"] if special.strata else []
        parts += [f"clustering by {labels.of(special.cluster)}"] if special.cluster else []
        size = f" ({survey_size(plan)})" if plan.survey else ""
        yield (
            f"Standard errors allowed for {join_words(parts)}{size} by Taylor linearisation, "
            f"assuming sampling with replacement{t}."
        )
    elif covariance.kind is CovarianceKind.CLUSTER:
        how = (
            f"one-step cluster jackknife{t}" if plan.small_sample else "cluster sandwich estimator"
        )
        yield (
            f"Standard errors allowed for clustering by {labels.of(str(special.cluster))} "
            f"({pluralize(covariance.clusters, 'cluster')}) by the {how}."
        )
