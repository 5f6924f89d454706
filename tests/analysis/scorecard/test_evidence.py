"""A scorecard's evidence, against plain pandas, scikit-learn and statsmodels."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

import oddsmith as om
from loans import loans, with_outcome

BUILD, LATER = loans(), loans(3000, seed=5)
OPTIONS = {"special": {"income": [-9]}}
CARD = om.scorecard("bad ~ .", BUILD, **OPTIONS)
SCORED = LATER.assign(points=CARD.points(LATER), risk=CARD.predict(LATER), good=~LATER["bad"])


def close(expected):
    return pytest.approx(np.asarray(expected, float), nan_ok=True, abs=1e-10)


def assert_same_table(found, expected):
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), rtol=1e-9)


@pytest.mark.parametrize("bands", [10, 3, [480, 520, 550]])
def test_gains(bands):
    if isinstance(bands, int):
        band = (SCORED["points"].rank() - 0.5) * bands // len(SCORED)
    else:
        band = pd.cut(SCORED["points"], [-np.inf, *bands, np.inf], right=False)
    by, gains = SCORED.groupby(band, observed=True), CARD.gains(LATER, bands)
    bads, goods = (by[x].sum().cumsum() / SCORED[x].sum() for x in ("bad", "good"))
    expected = {
        "points": by["points"].min(),
        "up_to": by["points"].max(),
        "n": by.size(),
        "bads": by["bad"].sum(),
        "bad_rate": by["bad"].mean(),
        "expected_bad_rate": by["risk"].mean(),
        "odds": by["good"].sum() / by["bad"].sum(),
        "cumulative_bads": bads,
        "cumulative_goods": goods,
        "lift": by["bad"].mean() / SCORED["bad"].mean(),
        "cumulative_lift": bads / (by.size().cumsum() / len(SCORED)),
        "ks": (bads - goods).abs(),
    }
    for name, values in expected.items():
        assert gains[name] == close(values), name
    gini = 2 * roc_auc_score(SCORED["good"], SCORED["points"]) - 1
    ks = ks_2samp(*(x["points"] for _, x in SCORED.groupby("bad"))).statistic
    assert gains.notes[0] == f"Over all scores, Gini is {gini:.3f} and KS is {ks:.3f}."


@pytest.mark.parametrize("step", [None, 1, 25])
def test_cutoffs(step):
    def profit(rows):
        return 2 * rows["good"].sum() - 3 * rows["bad"].sum()

    table = CARD.cutoffs(LATER, gain=2, loss=3, step=step)
    approved = [SCORED[SCORED["points"] >= cutoff] for cutoff in table["cutoff"]]
    assert table["approval_rate"] == close([len(x) / len(SCORED) for x in approved])
    assert table["bad_rate"] == close([x["bad"].mean() for x in approved])
    assert table["profit"] == close(list(map(profit, approved)))
    assert table["bads_approved"] == close([x["bad"].sum() / SCORED["bad"].sum() for x in approved])
    every = [profit(SCORED[SCORED["points"] >= x]) for x in SCORED["points"].unique()]
    assert table["profit"].max() == max(every) and table["approval_rate"][0] == 1


def test_the_best_cutoff_may_approve_nobody():
    table = CARD.cutoffs(LATER[LATER["bad"]])
    assert table["profit"].max() == 0 == table["approval_rate"][table["profit"].argmax()]


@pytest.mark.parametrize("by", ["job", "age >= 62", "region"])
def test_results_by_group(by):
    rows = SCORED.assign(region=np.resize(["north", "south", None, "north"], len(SCORED)))
    key = (rows[by] if by in rows else rows.eval(by)).fillna("(missing)").astype(str).str.lower()
    rows["approved"] = rows["points"] >= 520
    groups, table = rows.groupby(key), CARD.by_group(rows, by, 520).to_pandas().set_index("group")
    approval = groups["approved"].mean()
    expected = {
        "n": groups.size(),
        "bad_rate": groups["bad"].mean(),
        "expected_bad_rate": groups["risk"].mean(),
        "mean_points": groups["points"].mean(),
        "gini": groups.apply(lambda x: 2 * roc_auc_score(x["good"], x["points"]) - 1),
        "ks": groups.apply(lambda x: ks_2samp(x.points[x.bad], x.points[x.good]).statistic),
        "approval_rate": approval,
        "approval_ratio": approval / approval[groups.size().idxmax()],
        "approved_bad_rate": rows[rows["approved"]].groupby(key)["bad"].mean(),
        "goods_declined": 1 - rows[rows["good"]].groupby(key)["approved"].mean(),
        "bads_approved": rows[rows["bad"]].groupby(key)["approved"].mean(),
    }
    assert set(table.index) == set(key)
    for name, values in expected.items():
        assert table[name].to_numpy() == close(values[table.index]), name


def test_the_card_beside_new_rows():
    card = CARD.card(LATER).to_pandas()
    assert card["n"].tolist() == CARD.card()["n"].tolist()
    age = card[card["column"] == "age"][:-1]
    by = LATER.groupby(pd.cut(LATER["age"], [0, *CARD.bins()["age"], 99], right=False))["bad"]
    assert age["new_n"].tolist() == by.size().tolist()
    assert age["new_share"].to_numpy() == close(by.size() / len(LATER))
    assert age["new_rate"].to_numpy() == close(by.mean())
    woe = np.log((by.size() - by.sum()) / SCORED["good"].sum() / (by.sum() / SCORED["bad"].sum()))
    assert age["new_woe"].to_numpy() == close(woe)


def test_files_counts_and_saved_cards_give_the_same_tables(tmp_path):
    CARD.save(tmp_path / "card.json")
    card = om.load(tmp_path / "card.json")
    assert_same_table(card.gains(), CARD.gains(BUILD))
    assert_same_table(card.left_out(), CARD.left_out())
    assert_same_table(card.information(), CARD.information())
    assert card.regression()["vif"] == close(CARD.regression()["vif"])
    for at, part in enumerate((LATER[:900], LATER[900:].sort_values("job", ascending=False))):
        part.to_csv(tmp_path / f"part{at}.csv", index=False)
    files, counted = str(tmp_path / "part*.csv"), LATER.assign(k=np.arange(len(LATER)) % 3)
    for table in (card.gains, card.cutoffs, card.card):
        assert_same_table(table(files), table(LATER))
        assert_same_table(
            table(counted, counts="k"), table(LATER.loc[LATER.index.repeat(counted.k)])
        )
    assert_same_table(card.by_group(files, "job", 520), CARD.by_group(LATER, "job", 520))


def test_rows_with_no_outcome_or_no_score_are_left_out_and_counted():
    rows = LATER.astype({"bad": object})
    rows.loc[:9, "bad"], rows.loc[5:19, "job"] = None, "pilot"
    with pytest.warns(om.OddsmithWarning, match="Left out 20 of 3,000 rows.*'bad'.*'pilot'"):
        assert_same_table(CARD.gains(rows), CARD.gains(LATER[20:]))


def test_a_validator_can_reproduce_the_regression_and_the_points(tmp_path):
    woe, table = CARD.woe(BUILD).to_pandas(), CARD.regression()
    design = woe.assign(intercept=1.0)
    assert table["unpenalised"] == pytest.approx(sm.Logit(~BUILD["bad"], design).fit(disp=0).params)
    vif = [variance_inflation_factor(design, at) for at in range(woe.shape[1])]
    assert table["vif"][:-1] == close(vif)
    assert CARD.correlations().to_pandas().set_index("column").to_numpy() == close(woe.corr())
    exact = 600 + 20 * (design @ table["coefficient"] - np.log(50)) / np.log(2)
    assert np.abs(exact - CARD.points(BUILD)).max() <= woe.shape[1] / 2
    counts = pd.crosstab(BUILD["owner"], BUILD["bad"], normalize="columns")
    assert woe["owner"].to_numpy() == close(
        BUILD["owner"].map(np.log(counts[False] / counts[True]))
    )
    CARD.write_woe(BUILD, tmp_path / "woe.parquet")
    assert pd.read_parquet(tmp_path / "woe.parquet")["age_woe"].tolist() == woe["age"].tolist()


def test_a_displaced_column_has_its_statistics_and_its_bins():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 6000))
    rows = with_outcome({"x": x, "shadow": x + 0.7 * z}, 2 * x - 0.7 * z)
    card = om.scorecard("bad ~ .", rows, bins={"x": [-1, 0, 1]})
    lost = card.information().to_pandas().set_index("column").loc["shadow"]
    bins = card.left_out("shadow").to_pandas()[:-1]
    edges = [float(re.search(r"<(.*)", label)[1]) for label in bins["bin"][:-1]]
    codes = np.searchsorted(edges, rows["shadow"], "right")
    assert bins["bads"].tolist() == rows.groupby(codes)["bad"].sum().tolist()
    own, other = bins["woe"].to_numpy()[codes], card.woe(rows)["x"]
    fit = sm.GLM(rows["bad"], sm.add_constant(other), sm.families.Binomial()).fit()
    assert lost["chi2"] == pytest.approx(
        fit.score_test(exog_extra=own[:, None])[0].item(), rel=0.01
    )
    assert lost["correlation"] == pytest.approx(np.corrcoef(own, other)[0, 1])
    assert (
        lost["displaced_by"] == "x" and f"correlation {lost['correlation']:.2f}" in lost["reason"]
    )
    assert "beside Debt" in card.summary(labels={"x": "Debt"})


def oversampled(rows):
    return rows[rows["bad"] | (np.arange(len(rows)) % 5 == 0)]


def test_oversampled_rows_give_the_population_s_card(tmp_path):
    population = loans(20_000)
    sample, rate = oversampled(population), population["bad"].mean()
    card = om.scorecard("bad ~ .", sample, population_rate=rate, **OPTIONS)
    plain, own = om.scorecard("bad ~ .", sample, **OPTIONS), sample["bad"].mean()
    shift = 20 * np.log2(own / (1 - own) * (1 - rate) / rate)
    assert card.bins() == plain.bins()
    assert card.points(LATER) - plain.points(LATER) == pytest.approx(shift, abs=1)
    assert card.predict(population).mean() == pytest.approx(rate, rel=0.02)
    assert card.regression()["coefficient"][-1] == pytest.approx(np.log(1 / rate - 1), abs=0.03)
    card.save(tmp_path / "card.json")
    for same in (card.rebin({}), om.load(tmp_path / "card.json").refit(sample)):
        assert same.predict(population).mean() == pytest.approx(rate, rel=0.02)

    test = oversampled(LATER)
    weights = np.where(test["bad"], rate / own, (1 - rate) / (1 - own))
    for rows, options, expected in (
        (test, {}, np.average(test["bad"], weights=weights)),
        (test, {"oversampled": False}, test["bad"].mean()),
        (LATER, {}, LATER["bad"].mean()),
        (None, {}, rate),
    ):
        assert card.gains(rows, 1, **options)["bad_rate"] == close([expected])
    brier = np.average((test["bad"] - card.predict(test)) ** 2, weights=weights)
    measures = card.performance(test).to_pandas().set_index("measure")
    assert measures.loc["brier", "estimate"] == pytest.approx(brier)
    assert card.stability(sample)["psi"].max() < 1e-9
    assert card.stability(population.drop(columns="bad"))["psi"].max() < 0.01


def test_rows_whose_sampling_is_in_doubt_are_refused(tmp_path):
    # In a downturn a whole population has the bad rate of the oversampled development rows.
    card = om.scorecard("bad ~ .", BUILD, population_rate=BUILD["bad"].mean() / 2.5, **OPTIONS)
    page = tmp_path / "card.html"
    for call in (card.gains, card.cutoffs, card.card, card.performance, card.stability):
        with pytest.raises(om.OddsmithError, match=r"oversampled=True .* oversampled=False"):
            call(LATER)
        as_given, weighted = (call(LATER, oversampled=x).to_dict() for x in (False, True))
        assert as_given != weighted
    with pytest.raises(om.OddsmithError, match="oversampled=True"):
        card.report(page, data=LATER)
    assert not page.exists()
    card.report(page, data=LATER, oversampled=False)
    assert f"bad rate {LATER['bad'].mean():.1%}, against" in page.read_text(encoding="utf-8")
    with pytest.raises(om.OddsmithError, match="oversampled=True"):
        card.gains(LATER)  # The report's choice does not stay on the card.
    card.validate(folds=2)


def test_a_comparison_weights_oversampled_rows_whichever_model_is_first():
    rate = BUILD["bad"].mean()
    card = om.scorecard("bad ~ .", BUILD, population_rate=rate / 2.5, **OPTIONS)
    weights = np.where(LATER["bad"], 1 / 2.5, (1 - rate / 2.5) / (1 - rate))
    briers = [
        np.average((each.predict(LATER) - LATER["bad"]) ** 2, weights=weights)
        for each in (card, CARD)
    ]
    for step in (1, -1):
        table = om.compare_performance(*[card, CARD][::step], LATER, oversampled=True)
        assert [table["first"][2], table["second"][2]] == close(briers[::step])
    with pytest.raises(om.OddsmithError, match=r"oversampled=True .* oversampled=False"):
        om.compare_performance(CARD, card, LATER)
    with pytest.raises(om.OddsmithError, match="needs a card with a population_rate"):
        om.compare_performance(CARD, CARD, LATER, oversampled=True)
    other = om.scorecard("bad ~ job", BUILD, population_rate=rate / 3)
    with pytest.raises(om.OddsmithError, match="different population"):
        om.compare_performance(card, other, LATER, oversampled=True)
    plain = om.compare_performance(card, other, LATER, oversampled=False)["first"][2]
    assert plain == close(np.mean((card.predict(LATER) - LATER["bad"]) ** 2))


def test_the_plots_draw_the_tables_figures():
    ks = ks_2samp(*(x["points"] for _, x in SCORED.groupby("bad"))).statistic
    gap = CARD.plot.ks(LATER).axes[0].lines[2].get_ydata()
    assert abs(gap[1] - gap[0]) == pytest.approx(ks)
    x, y = CARD.plot.gains(LATER).axes[0].lines[0].get_data()
    by = SCORED.groupby("points")["bad"]
    assert x[1:] == close(by.size().cumsum() / len(SCORED))
    assert y[1:] == close(by.sum().cumsum() / SCORED["bad"].sum())
    heights, edges, _ = CARD.plot.scores(LATER).axes[0].patches[-1].get_data()
    bads = SCORED["points"][SCORED["bad"]]
    assert heights == close(pd.cut(bads, edges, right=False).value_counts(sort=False) / len(bads))
    profit = CARD.plot.cutoffs(LATER, 1, 2).axes[1].lines[-1].get_ydata()
    assert profit == close(CARD.cutoffs(LATER, 1, 2, step=1)["profit"] / len(LATER))
    pyplot.close("all")


def test_the_report_is_in_the_trade_s_words(tmp_path):
    tables = [CARD.cutoffs(LATER, 1, 2), CARD.by_group(LATER, "job", 520)]
    CARD.report(tmp_path / "r.html", data=pa.table(LATER).to_reader(500), tables=tables)
    page = re.sub(r"<(style|script).*?</\1>", "", (tmp_path / "r.html").read_text(), flags=re.S)
    wanted = ("good:bad odds", "Gains by score band: validation", "VIF", "Results by job")
    assert all(each in page for each in (*wanted, "a loss of 2 on a bad", "Bins of the columns"))
    assert not re.search("Treat all|events/n|odds against|a loss of 5|no test of", page)
    CARD.report(tmp_path / "r.html", data=BUILD)
    assert "it is no test of the card" in (tmp_path / "r.html").read_text()


def test_collinear_columns_have_no_finite_vif():
    table = om.scorecard("bad ~ age + copy + job", BUILD.assign(copy=BUILD["age"])).regression()
    assert table["vif"][:3] == pytest.approx([np.inf, np.inf, 1], abs=0.01)


def test_spark_gives_the_same_tables(spark):
    frame = spark.createDataFrame(pa.table(LATER)).repartition(3)
    assert_same_table(CARD.by_group(frame, "job", 520), CARD.by_group(LATER, "job", 520))
    on_spark, here = (
        om.scorecard("bad ~ age + job", x, population_rate=0.1) for x in (frame, LATER)
    )
    assert_same_table(on_spark.card(frame, oversampled=True), here.card(LATER, oversampled=True))
    assert_same_table(on_spark.regression(), here.regression())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CARD.gains(LATER, [550, 500]), "each above the last"),
        (lambda: CARD.gains(LATER, 0), "bands is a whole number"),
        (lambda: CARD.gains(weights="w"), "describes data"),
        (lambda: CARD.gains(LATER, oversampled=True), "needs a card with a population_rate"),
        (lambda: CARD.gains(LATER.drop(columns="bad")), "no column 'bad'"),
        (lambda: CARD.cutoffs(LATER, loss=-5), "loss is a number from 0"),
        (lambda: CARD.by_group(LATER, "noise", 500), "'noise' has more than 100 values"),
        (lambda: CARD.by_group(LATER, "jobs", 500), "Did you mean 'job'"),
        (lambda: CARD.left_out("age"), "'age' was not left out"),
        (lambda: CARD.plot.ks(LATER[LATER["bad"]]), "both goods and bads"),
        (lambda: om.scorecard("bad ~ job", BUILD, population_rate=2), "population_rate is a"),
        (
            lambda: om.scorecard("bad ~ job", BUILD, population_rate=0.1, weights="age"),
            "cannot go with weights=",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(om.OddsmithError, match=message):
        call()
