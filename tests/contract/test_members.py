"""Each public member of each kind of model works or refuses, as `supports` says."""

import warnings
from dataclasses import replace

import pytest
from matplotlib import pyplot

import oddsmith as om
from contract.kinds import DATA, KINDS, MANUAL, manual_with_table, model_of
from oddsmith.api.capabilities import CAPABILITIES, Capability
from oddsmith.api.plots import Plots
from oddsmith.families.binary.family import Binary

ROWS, CASE = DATA[:50], DATA[:1]
CAVEAT = "(not adjusted for the search)"


RANGES = {"x": (-2, 2)}


def outcome_of(model):
    return {} if model.supports("n") else {"outcome": "y"}


def measured(name):
    def call(model):
        return member(model, name)(data=DATA, **outcome_of(model))

    return call


# How to call the members that take arguments, and the options that have entries of their own.
CALLS = {
    "supports()": lambda m: m.supports("coef"),
    "save()": lambda m: m.save("model.json"),
    "report()": lambda m: m.report("report.html"),
    "odds_ratios(crude=True)": lambda m: m.odds_ratios(crude=True),
    "interval='profile'": lambda m: m.coefficients("profile"),
    "compare()": lambda m: om.compare(m, m),
    "compare_performance()": lambda m: om.compare_performance(m, m, DATA, **outcome_of(m)),
    "plot.nomogram()": lambda m: m.plot.nomogram(ranges=None if m.supports("n") else RANGES),
    "effects()": lambda m: m.effects("flag"),
    "curve()": lambda m: m.curve("x"),
    "interaction()": lambda m: m.interaction("flag", "group"),
    "subgroups()": lambda m: m.subgroups("flag", "group"),
    "plot.subgroups()": lambda m: m.plot.subgroups("flag", "group"),
    "trend()": lambda m: m.trend("group", scores=[1, 2, 3]),
    "diagnostics().vif": lambda m: m.diagnostics().vif,
    "diagnostics().rows": lambda m: m.diagnostics().rows,
    "write_predictions()": lambda m: m.write_predictions(ROWS, "scored.csv"),
    "performance(data=None)": lambda m: m.performance(),
    "validate()": lambda m: m.validate(folds=2),
    "to_sql()": lambda m: m.to_sql("duckdb"),
    "to_sql(outcome=)": lambda m: m.to_sql("duckdb", outcome=1),
    "to_sql(points=True)": lambda m: m.to_sql("duckdb", points=True),
    "to_sql('ansi')": lambda m: m.to_sql("ansi"),
    "to_sql(reasons=True)": lambda m: m.to_sql("ansi", reasons=True),
    "card(data=)": lambda m: m.card(DATA),
    "by_group()": lambda m: m.by_group(DATA, "group", 500),
    "write_woe()": lambda m: m.write_woe(ROWS, "woe.csv"),
    "woe()": lambda m: m.woe(ROWS),
    "threshold_curve()": lambda m: m.threshold_curve("x"),
    "rebin()": lambda m: m.rebin({"x": [0]}),
    "refit()": lambda m: m.refit(DATA),
    "plot.explain()": lambda m: m.plot.explain(CASE),
    "plot.scatter()": lambda m: m.plot.scatter(data=ROWS),
    "plot.curve()": lambda m: m.plot.curve("x"),
    "plot.curve(risk=True)": lambda m: m.plot.curve("x", risk=True),
}
for each in (
    "predict",
    "classify",
    "explain",
    "predict_interval",
    "points",
    "reasons",
    "stability",
):
    CALLS[f"{each}()"] = lambda m, name=each: getattr(m, name)(ROWS)
for each in ("performance", "roc", "calibration", "decision_curve", "at_threshold", "recalibrate"):
    CALLS[f"{each}()"] = measured(each)
for each in ("plot.roc", "plot.calibration", "plot.decision"):
    CALLS[f"{each}()"] = measured(each)


def member(model, name):
    owner = model.plot if name.startswith("plot.") else model
    return getattr(owner, name.removeprefix("plot.").removesuffix("()"))


def call(model, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.OddsmithWarning)
        if name in CALLS:
            return CALLS[name](model)
        return member(model, name)() if name.endswith("()") else member(model, name)


def is_drawn(name):
    return name.startswith("plot.") or name == "report()"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("drawn", [False, True], ids=["tables", "figures"])
def test_each_member_works_or_refuses_as_the_registry_says(kind, drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = model_of(kind)
    for name in CAPABILITIES.keys() - {"curve().nonlinearity"}:
        if is_drawn(name) != drawn:
            continue
        if model.supports(name):
            # Drawing is slow, so it is tried only on the kinds that the manual tells apart.
            if KINDS[kind].heading or not drawn:
                call(model, name)
                pyplot.close("all")
            continue
        with pytest.raises(
            AttributeError if of_other_class(model, name) else om.OddsmithError
        ) as e:
            call(model, name)
        if isinstance(e.value, om.OddsmithError):
            assert any(x in str(e.value) for x in ("Use ", "Fit ", "Refit ", "See ", "Give ")), name


def of_other_class(model, name):
    name = name.partition("(")[0]
    in_subclass = hasattr(om.FoundModel, name) or hasattr(om.PointsModel, name)
    return in_subclass and not hasattr(type(model), name)


@pytest.mark.parametrize("method", ["ml", om.Ridge(0.01)])
def test_a_curve_has_its_test_where_the_registry_says(method):
    model = om.fit("y ~ spline(x)", DATA, method=method)
    assert (model.curve("x").nonlinearity is not None) == model.supports("curve().nonlinearity")


def test_the_registry_has_every_public_member():
    members = {*dir(om.FoundModel), *dir(om.PointsModel)}
    members |= {f"plot.{name}" for name in dir(Plots) if not name.startswith("_")}
    listed = {name.removesuffix("()") for name in CAPABILITIES}
    assert {name for name in members if not name.startswith("_")} <= listed


def test_the_manual_has_the_current_table():
    assert MANUAL.read_text("utf-8") == manual_with_table(), "Run tests/contract/kinds.py"


def test_a_misspelt_name_is_an_error():
    with pytest.raises(om.OddsmithError, match="Did you mean 'effects'"):
        model_of("ml").supports("effect")


@pytest.mark.parametrize("kind", ["ml", "found", "risk score", "scorecard"])
def test_a_new_method_of_a_searched_model_has_the_caveat(kind):
    model = model_of(kind)

    class Extended(type(model)):
        def new_analysis(self):
            return om.Table(replace(self.coefficients().data, title="New"))

    table = Extended(model._record, model._fit).new_analysis()
    assert table.title == ("New" if kind == "ml" else f"New {CAVEAT}")
    assert model.effects("flag").title.count(CAVEAT) == (kind != "ml")


def test_an_analysis_is_for_binary_models_unless_it_names_other_families(monkeypatch):
    model = model_of("ml")
    monkeypatch.setattr(Binary, "name", "other")
    assert model.coef and not model.supports("multiplicativity")
    with pytest.raises(om.OddsmithError, match=r"multiplicativity\(\) is not available for other"):
        model.multiplicativity()
    monkeypatch.setitem(CAPABILITIES, "multiplicativity()", Capability(families=["other"]))
    assert model.supports("multiplicativity")
    monkeypatch.setattr(Binary, "name", "conditional")
    with pytest.raises(om.OddsmithError, match="needs absolute risks"):
        model.predict(ROWS)
