import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import case, close, having, quietly
from oddsmith.analysis.tables import descriptive
from oddsmith.design.learning import quantiles
from oddsmith.io import tabular
from oracles import glm, patients, with_one

TABLE = patients()
GAPPY = TABLE.assign(age=TABLE.age.where(TABLE.index % 50 > 0), y=TABLE.y.where(TABLE.index != 7))
USED = GAPPY.dropna()
X = with_one(USED.age, pd.get_dummies(USED.ward, drop_first=True))
PEER = glm(X, USED.y)
MODEL = quietly(om.fit, "y ~ age + ward", GAPPY)


def measures(model):
    table = model.diagnostics()
    return dict(zip(table["measure"], table["value"], strict=True))


@pytest.mark.parametrize("name", having("null_loglik"))
def test_the_null_likelihood_and_deviance_are_rs(name):
    model, _, r = case(name)
    found = measures(model)
    assert found["null_loglik"] == close(r["null_loglik"])
    assert found.get("deviance", -1) == close(r.get("deviance", -1))


def test_measures_of_fit():
    found, p, y = measures(MODEL), pd.Series(PEER.fittedvalues), USED.y.to_numpy()
    groups = pd.DataFrame({"p": p, "y": y, "n": 1}).groupby(pd.qcut(p, 10), observed=True).sum()
    cox_snell = PEER.pseudo_rsquared("cs")
    expected = {
        "r2_mcfadden": PEER.pseudo_rsquared("mcf"),
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / (1 - np.exp(2 * PEER.llnull / len(y))),
        "r2_tjur": p[y == 1].mean() - p[y == 0].mean(),
        "bic": PEER.bic_llf,
        "events_per_parameter": min(y.sum(), (1 - y).sum()) / 7,
        "hosmer_lemeshow": (
            (groups.y - groups.p) ** 2 / (groups.p * (1 - groups.p / groups.n))
        ).sum(),
    }
    assert {name: found[name] for name in expected} == close(expected)


def test_variance_inflation_is_fox_and_monettes():
    cov, det = PEER.cov_params()[1:, 1:], np.linalg.det
    table = MODEL.diagnostics().vif
    assert table["vif"] == close([cov[0, 0] * det(cov[1:, 1:]) / det(cov)] * 2)
    assert table["df"].tolist() == [1, 6]


def test_rows_line_up_with_the_input():
    rows, influence = MODEL.diagnostics().rows, PEER.get_influence()
    expected = {
        "residual": PEER.resid_deviance,
        "pearson": PEER.resid_pearson,
        "leverage": influence.hat_matrix_diag,
        "influence": influence.cooks_distance[0],
    }
    for name, values in expected.items():
        assert rows[name][USED.index] == close(values)
        assert np.isnan(rows[name]).sum() == len(GAPPY) - len(USED)


def test_describe_is_pandas_by_outcome():
    model = quietly(om.fit, "y ~ log(age) + sex", GAPPY)
    table, known = (
        model.describe().to_pandas().set_index(["variable", "level", "statistic"]),
        GAPPY[GAPPY.y.notna()],
    )
    for group, part in {
        "all": known,
        "no": known[known.y == 0],
        "yes": known[known.y == 1],
    }.items():
        age, men = table.loc["age"].droplevel(0), table.loc["sex", "male", "count"]
        assert list(age.loc["mean", [group, f"{group}_sd"]]) == close(
            [part.age.mean(), part.age.std()]
        )
        assert list(age.loc["median", [f"{group}_lower", group, f"{group}_upper"]]) == close(
            list(part.age.quantile([0.25, 0.5, 0.75]))
        )
        assert age.loc["missing", group] == part.age.isna().sum()
        assert [men[group], men[f"{group}_share"]] == close(
            [(part.sex == "male").sum(), (part.sex == "male").mean()]
        )
    assert model.describe(complete=True)["all"][0] == len(USED)
    assert "\nage\n  Mean (SD)" in str(model.describe())


def test_describe_names_what_is_under_a_spline_of_a_date():
    table = TABLE.assign(seen=pd.to_datetime(TABLE.index * 30, unit="D"))
    found = om.fit("y ~ spline(year(seen), 3)", table).describe()
    assert found["variable"][1] == "year(seen)"
    assert found["all"][1] == close(table.seen.dt.year.mean())


@pytest.mark.parametrize("term", ["days(seen)", "I(days(seen) / 365)", "spline(days(seen), 3)"])
def test_describe_shows_dates_as_dates(term):
    table = TABLE.assign(seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.index, unit="D"))
    found = om.fit(f"y ~ {term}", table).describe(labels={"seen": "Visit"})
    lower, median, upper = table.seen.quantile([0.25, 0.5, 0.75]).dt.date
    for text in ("<td>Visit</td>", f"{median} ({lower} to {upper})", " days)"):
        assert text in found._repr_html_()
    assert found["variable"][1].startswith("days(")
    assert found["all"][1] == close(18_262 + np.mean(TABLE.index))


def test_describe_keeps_the_time_between_dates_a_number():
    came = pd.to_datetime(TABLE.index * 30, unit="D")
    table = TABLE.assign(came=came, left=came + pd.to_timedelta(TABLE.index % 9, unit="D"))
    assert "1970" not in str(om.fit("y ~ I(days(left) - days(came))", table).describe())


@pytest.mark.parametrize("counts", [None, "count"])
def test_describe_in_batches_and_in_turns_is_numpy(counts, monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    monkeypatch.setattr(descriptive, "_MAX_HELD", 3_000)
    table = patients(3_000).sort_values("y").assign(stamp=lambda t: 1e9 + t.dose)
    found = om.fit("y ~ stamp + sex + weight", table, counts=counts).describe().to_pandas()
    rows = table.loc[table.index.repeat(table[counts])] if counts else table
    for name in ("stamp", "weight"):
        mean, median = (row for _, row in found[found.variable == name].iterrows())
        for group, x in {"all": rows, "no": rows[rows.y == 0], "yes": rows[rows.y == 1]}.items():
            assert [mean[group], mean[group + "_sd"]] == close([x[name].mean(), x[name].std()])
            quartiles = [median[group + part] for part in ("_lower", "", "_upper")]
            assert quartiles == pytest.approx(np.percentile(x[name], [25, 50, 75]), rel=1e-14)


def test_describe_thins_only_the_quartiles_of_very_many_rows(monkeypatch):
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    for module in (descriptive, quantiles):
        monkeypatch.setattr(module, "MAX_EXACT_ROWS", 2_000)
    table = patients(8_000)
    _, mean, median = om.fit("y ~ dose", table).describe()["all"]
    assert mean == close(table.dose.mean())
    assert (table.dose < median).mean() == pytest.approx(0.5, abs=0.003)


def test_a_row_that_is_exactly_at_a_tenth_ends_its_group():
    # Of 91 rows, every ninth is at a tenth; but in floats, 0.7 * 90 is below 63.
    table = TABLE[:91].assign(age=TABLE.age[:91] + np.linspace(0, 0.01, 91))
    table = table.assign(p=glm(with_one(table.age), table.y).fittedvalues, n=1).sort_values("p")
    groups = table[["y", "p", "n"]].groupby(np.maximum(np.arange(91) - 1, 0) // 9).sum()
    expected = ((groups.y - groups.p) ** 2 / (groups.p * (1 - groups.p / groups.n))).sum()
    assert measures(om.fit("y ~ age", table))["hosmer_lemeshow"] == close(expected)
