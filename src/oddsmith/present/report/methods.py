"""The Methods paragraph of any set of models and analyses, with its numbered references."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from oddsmith.analysis.equations import is_ordinal
from oddsmith.analysis.labels import DisplayLabels, as_prose, in_prose, known_labels
from oddsmith.core.errors import join_words
from oddsmith.core.table import TableData
from oddsmith.inference.sandwich import too_few_clusters
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.report.analysis import Analysis
from oddsmith.present.report.model_methods import design_sentences, detail_sentences, term_names
from oddsmith.present.report.references import CITED_BY_PHRASE, REFERENCES
from oddsmith.present.side_by_side import models_phrase, models_subject
from oddsmith.version import __version__

_MAX_TERMS = 40
_DESCRIPTIVE = ("sample_size", "table_one", "describe")  # These come before the models.
_MEASURES = {
    "calibration_intercept": "the calibration intercept",
    "calibration_slope": "the calibration slope",
    "observed_expected": "the ratio of observed to expected events",
    "ici": "the integrated calibration index",
    "brier": "the Brier score",
}
_CONTINUATIONS = ("The imputation", "Estimates were", "We excluded", "The penalty was")
# Our own first words, which lose their capital after "For Model 2,". A label or a name keeps it.
_ORDINARY_WORD = re.compile(
    r"(We|The|To|Missing|Estimates|Standard|Odds|Observations|Intervals|Penalised|Thresholds|Points"
    r"|In|Their|Scores|Crude|Performance|Variation) "
)
# From a cited phrase to the end of its clause, where its reference goes.
_CLAUSE = re.compile(r"(?:\([^)]*\)|.)*?(?=[,;:] | (?:and|with|on|of the|that) |\.$|$)")


class Methods(NamedTuple):
    paragraph: str
    references: list[str]  # Each begins with its number.


def given_labels(analyses: Iterable[Analysis]) -> dict[str, str]:
    found = (each.arguments.get("labels") for each in analyses)
    return {x: y for each in found if isinstance(each, Mapping) for x, y in each.items()}


def model_names(analyses: Sequence[Analysis]) -> dict[int, str]:
    """By each model's `id`: its name in a table of several models, or else one from its order."""
    models = dict.fromkeys(id(each.model) for each in analyses if each.model is not None)
    chosen = {id(each.model): each.model_name for each in analyses if each.model_name}
    spare = (x for at in range(2 * len(models)) if (x := f"Model {at + 1}") not in chosen.values())
    return {each: chosen.get(each) or next(spare) for each in models}


def write_methods(analyses: Sequence[Analysis], labels: Mapping[str, str] | None) -> Methods:
    """`labels` are used as they are typed. Those of the analyses are fitted to running text."""
    given = given_labels(analyses)
    labels = in_prose(given) | dict(labels or {})
    models = list({id(x.model): x.model for x in analyses if x.model is not None}.values())
    names = model_names(analyses)
    labelled = [(names[id(each)], each, known_labels(each.design, labels)) for each in models]
    own_labels = {id(model): own for _, model, own in labelled}

    def by_model(write: Callable[[FittedModel, DisplayLabels], Iterable[str]]) -> Iterator[str]:
        return _shared([(name, list(write(model, own))) for name, model, own in labelled])

    def of_analyses(descriptive: bool) -> Iterator[str]:
        users: dict[str, dict[str, None]] = {}
        for at, each in enumerate(analyses):
            if (each.name in _DESCRIPTIVE) == descriptive:
                for sentence in _analysis_sentences(each, own_labels.get(id(each.model))):
                    if each.name == "compare_performance":  # Its two models follow it.
                        pair = [names[id(x.model)] for x in analyses[at + 1 : at + 3]]
                        sentence = sentence.replace("The models", models_subject(pair))
                    users.setdefault(sentence, {})[names.get(id(each.model), "")] = None
        runs: dict[tuple[str, ...], list[str]] = {(): []}
        for sentence, own in users.items():
            general = descriptive or "" in own or len(own) == len(models)
            runs.setdefault(() if general else tuple(own), []).append(sentence)
        yield from runs.pop(())
        for which, run in runs.items():
            if run[1:]:
                yield from (f"The following analyses used {models_phrase(which)}.", *run)
            else:
                yield _restricted(run[0], which)

    sentences = chain(
        of_analyses(descriptive=True),
        by_model(design_sentences),
        _term_sentences(labelled),
        by_model(detail_sentences),
        of_analyses(descriptive=False),
        [f"Analyses were performed with Oddsmith {__version__}."],
    )
    paragraph, references = _with_citations(sentences)
    paragraph = as_prose(paragraph, given)
    for label in set(labels.values()):  # A unit is given once.
        if found := re.fullmatch(r"(.+) \(.+\)", label):
            start, first, rest = paragraph.partition(label)
            paragraph = start + first + rest.replace(label, found[1])
    return Methods(paragraph, references)


def _shared(by_model: Sequence[tuple[str, Sequence[str]]]) -> Iterator[str]:
    """Each sentence once. Those that hold for only some of the models say which."""
    order: list[str] = []
    for _, own in by_model:
        at = len(order)
        for sentence in reversed(own):  # A new sentence goes before the one that followed it.
            if sentence not in order:
                order.insert(at, sentence)
            at = min(at, order.index(sentence))
    before = None
    for sentence in order:
        names = [name for name, own in by_model if sentence in own]
        general = len(names) == len(by_model)
        yield sentence if general else _restricted(sentence, names, again=names == before)
        before = names


def _restricted(sentence: str, names: Sequence[str], again: bool = False) -> str:
    if again and sentence.startswith(_CONTINUATIONS):
        return sentence
    if _ORDINARY_WORD.match(sentence):
        sentence = sentence[0].lower() + sentence[1:]
    which = ("these models" if names[1:] else "this model") if again else models_phrase(names)
    return f"For {which}, {sentence}"


def _term_sentences(models: Sequence[tuple[str, FittedModel, DisplayLabels]]) -> Iterator[str]:
    before: list[str] = []
    for name, model, labels in models:
        terms = term_names(model, labels)
        added = [each for each in terms if each not in before]
        subject = models_subject([name]) if models[1:] else "The model"
        if before and added and set(before) <= set(terms):
            yield f"{subject} further included {join_words(added, _MAX_TERMS)}."
        else:
            verb = "retained" if isinstance(model.origin, Points | SearchRecord) else "included"
            yield f"{subject} {verb} {join_words(terms, _MAX_TERMS) or 'no predictors'}."
        before = terms


def _with_citations(sentences: Iterable[str]) -> Methods:
    numbers: dict[str, int] = {}
    unused, cited = dict(CITED_BY_PHRASE), []
    for sentence in sentences:
        ends: dict[int, list[int]] = {}
        for phrase in sorted((x for x in unused if x in sentence), key=sentence.index):
            clause = _CLAUSE.match(sentence, sentence.index(phrase) + len(phrase))
            assert clause is not None
            marks = (numbers.setdefault(key, len(numbers) + 1) for key in unused.pop(phrase))
            ends.setdefault(clause.end(), []).extend(marks)
        for end, own in sorted(ends.items(), reverse=True):
            sentence = f"{sentence[:end]} [{','.join(map(str, sorted(set(own))))}]{sentence[end:]}"
        cited.append(sentence)
    return Methods(" ".join(cited), [f"{at}. {REFERENCES[key]}" for key, at in numbers.items()])


def _analysis_sentences(analysis: Analysis, labels: DisplayLabels | None) -> Iterator[str]:
    """A table's own sentences, or else the usual ones for its kind."""
    name, model, table = analysis[:3]
    if table is None:
        return
    if table.methods:
        labelled = "labels" in analysis.arguments
        yield from table.methods if labelled or labels is None else map(labels.text, table.methods)
    elif name == "compare":
        found = re.search(r"Wald|[Pp]enalised likelihood-ratio|Likelihood-ratio", table.notes[0])
        ways = [f"a {found[0].lower().replace('wald', 'Wald')} test"] if found else []
        ways += ["Akaike's information criterion"] * any(x.heading == "AIC" for x in table.display)
        yield f"We compared the models by {join_words(ways)}."
    elif model is not None and labels is not None:
        yield from _usual_sentences(name, model, table, analysis.arguments, labels)


def _usual_sentences(
    name: str,
    model: FittedModel,
    table: TableData,
    given: Mapping[str, object],
    labels: DisplayLabels,
) -> Iterator[str]:
    notes = " ".join(table.notes)
    test = "Wald" if model.covariance.sandwich else "likelihood-ratio"
    test = "penalised " * (test != "Wald" and model.method in ("firth", "flic")) + test
    level = f"{100 * float(str(given.get('level', 0.95))):.6g}%"

    def named(argument: str) -> str:
        return labels.variable(str(given.get(argument)))

    match name:
        case "odds_ratios" | "coefficients" if too_few_clusters(model.covariance):
            return
        case "odds_ratios" | "coefficients" if any(each.interval for each in table.display):
            kind, tests = "", ""  # After a search they differ from term to term.
            if notes.startswith("Wald"):
                kind, tests = "Wald ", " from Wald tests"
            elif notes.startswith("Profile"):
                kind, tests = "profile-likelihood ", f" from {test} tests"
            measure = "odds ratios" if name == "odds_ratios" else "log odds ratios"
            yield (
                f"We report {measure} with {level} {kind}confidence intervals, and two-sided "
                f"p-values{tests}."
            )
            if given.get("crude"):
                yield (
                    "Crude odds ratios came from a separate model for each variable, fitted to "
                    "the same observations."
                )
        case "tests":
            yield f"The terms were tested one at a time by {test} tests."
        case "multiplicativity":
            yield (
                "We tested for departure from multiplicative odds against a model with a "
                "parameter for each covariate pattern."
            )
        case "proportional_odds":
            yield (
                "The proportional odds assumption was tested for each term against a partial "
                f"proportional odds model, by {'Wald' if 'Wald' in notes else 'likelihood-ratio'} "
                "tests."
            )
        case "curve":
            tested = ", and tested for non-linearity" * notes.startswith("Non-linearity")
            yield f"We estimated the odds ratio across the range of {named('column')}{tested}."
        case "effects":
            yield (
                f"We estimated the effect of {named('column')} on risk by marginal standardisation"
                + ", with confidence intervals by the delta method" * model.covariance.known
                + "."
            )
        case "interaction":
            yield (
                f"We assessed interaction between {named('a')} and {named('b')} on the "
                "multiplicative scale by the ratio of odds ratios, and on the additive scale by "
                "the relative excess risk due to interaction (RERI)."
            )
        case "variance_components":
            yield (
                "Variation between groups was summarised by the standard deviation of the random "
                "intercept, the intraclass correlation and the median odds ratio, with "
                "profile-likelihood intervals, and tested by a likelihood-ratio test that allowed "
                "for the boundary at zero."
            )
        case "complete_cases":
            yield "We fitted the model to the complete cases as a sensitivity analysis."
        case "diagnostics" if "hosmer_lemeshow" in table.columns["measure"]:
            yield "We assessed goodness of fit by the Hosmer-Lemeshow test."
        case "vif":
            yield "We assessed collinearity by generalised variance inflation factors."
        case "performance" | "roc":
            where = "the development" if table.title.startswith("Apparent") else "test"
            by = f", within levels of {named('by')}," * ("by" in given)
            how = "the C statistic (the area under the ROC curve)"
            if model.design.response:
                how = "the area under the ROC curve of each level against the rest"
            if is_ordinal(model.design):
                how = "the C statistic, and the area under the ROC curve at each threshold"
            yield f"We assessed discrimination in {where} data{by} by {how}."
            measures = table.columns.get("measure", ())
            if used := [text for key, text in _MEASURES.items() if key in measures]:
                yield f"We also computed {join_words(used)}."
        case "stability":
            yield "We assessed stability by the population stability index."
        case "gains":
            yield (
                "We tabulated goods and bads by score band, with the Kolmogorov-Smirnov statistic."
            )
        case "calibration":
            yield "We plotted calibration as a smooth curve of observed against predicted risk."
        case "decision_curve":
            yield "We assessed net benefit by decision curve analysis."
        case "validate":
            count = re.search(r"\d[\d,]*", notes)
            how = "stratified {}-fold cross-validation"
            how = "the bootstrap, with {} resamples" if given.get("bootstrap") else how
            whole = " and keeping clusters whole" * ("kept whole" in notes)
            yield (
                f"Performance was corrected for optimism by {how.format(count and count[0])}, "
                f"repeating every step of model fitting{whole}."
            )
