"""Each screen in a real browser, against the real server."""

import json
import runpy
import sqlite3
from importlib.resources import files
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import oddsmith as om
from answers import quietly
from app.driver import Tab
from oddsmith.present.formatting import format_table

IRIS = Path(__file__).parents[2] / "examples" / "iris.csv"


def cells(table):
    return [list(row) for row in format_table(table.data).rows]


def word_text(path):
    return "\n".join(each.text for each in docx.Document(path).paragraphs)


def run_script(tab, monkeypatch, reports=False):
    """The models of the downloaded script, run beside the downloaded data."""
    tab.go("Export").download("Data file")
    monkeypatch.chdir(tab.downloads)
    if not reports:  # One test writes them; they take seconds each.
        monkeypatch.setattr(om.Model, "report", lambda *_, **__: None)
    return quietly(runpy.run_path, str(tab.download("Python script")))["models"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    random, n = np.random.default_rng(0), 360
    age, site = random.integers(30, 90, n), np.arange(n) % 12
    latent = 0.04 * (age - 60) + random.normal(0, 0.7, 12)[site] + random.logistic(size=n)
    columns = {
        "died": (latent > 0.3).astype(int),
        "pain": np.array(["none", "mild", "severe"])[np.digitize(latent, [-0.7, 0.7])],
        "age": age,
        "bmi": np.where(np.arange(n) % 17, random.normal(27, 4, n).round(1), np.nan),
        "drug": random.choice(["a", "b"], n),
        "sex": random.choice(["f", "m"], n),
        "site": site,
        "set": np.arange(n) // 4,
        "w": random.integers(1, 5, n),
    }
    path = tmp_path_factory.mktemp("study") / "study.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def start_model(tab, study):
    return tab.upload(study).go("Model").choose("Outcome", "died").tick("age", "drug")


def test_the_packaged_irises_are_the_examples():
    assert (files("oddsmith.app") / "static" / "iris.csv").read_bytes() == IRIS.read_bytes()


def test_from_a_dropped_file_to_a_report(tab, study):
    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "study.csv"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    tab.page.evaluate(drop, study.read_text())
    assert "360 rows, 9 columns" in tab.settle().text()
    tab.type("Label for age", "Age in years").choose("Reference level of drug", "b")
    tab.go("Model").choose("Outcome", "died").tick("age", "drug").click("Fit the model")
    model = om.fit("died ~ age + drug", study, reference={"drug": "b"})
    assert tab.rows() == cells(model.odds_ratios(labels={"age": "Age in years"}))
    assert tab.page.locator("figure img").evaluate("x => x.decode().then(() => x.naturalWidth)")
    report = word_text(tab.download("Download Word report"))
    assert tab.text("#result > ul li >> nth=0") in report


def test_dragging_a_threshold(tab):
    tab.example("iris")
    assert tab.page.locator(".chain b").all_inner_texts() == [
        "0.00947",
        "171",
        "281",
        "455",
        "99.8%",
    ]
    across, up = tab.page.locator(".threshold").all()
    start = across.locator("rect").bounding_box()
    x, y = start["x"] + start["width"] / 2, start["y"] + start["height"] / 2
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x - 40, y - 30, steps=8)
    up.focus()
    tab.settle()
    length = float(across.get_attribute("aria-valuenow"))
    assert 4 < length < 4.7
    iris = pd.read_csv(IRIS)

    def expected(width):
        counts = pd.crosstab(
            [iris.petal_width >= width, iris.petal_length >= length], iris.species == "virginica"
        )
        return counts.iloc[:, ::-1].astype(str).to_numpy().tolist()

    def shown():
        return [row[2:4] for row in tab.rows("#odds") if row[2:4] != ["0", "0"]]

    assert shown() == expected(1.7)  # While the button is still down.
    tab.page.mouse.up()
    up.press("ArrowDown")
    tab.settle().page.reload()
    tab.settle()
    assert shown() == expected(1.6)

    tab.click("Keep as conditions").click("Fit the model")
    caution = f"petal_length >= {length:g} and petal_width >= 1.6 were chosen while looking"
    assert caution in tab.text(".caution >> nth=0")
    assert caution in tab.go("Export").download("Web page").read_text().replace("&gt;", ">")
    tab.go("Results").click("Search instead, for adjusted p-values")
    formula = "(species == 'virginica') ~ petal_length + petal_width"
    found = quietly(om.find_conditions, formula, IRIS, max_conditions=2)
    assert tab.rows() == cells(found.conditions())
    assert "chosen while looking" not in tab.text()
    tab.go("Explore").click("Find thresholds")
    assert tab.rows("#found") == cells(found.conditions())
    assert tab.field("Threshold up").input_value() == "1.8"


def test_only_a_threshold_that_was_explored_gets_the_caution(tab):
    tab.example("trial").go("Explore").type("Threshold across", "70").choose("Up", "Nothing")
    tab.choose("Across", "bmi").go("Model").tick("age").choose("Form of age", "Threshold")
    assert "while looking" not in tab.type("Threshold of age", "65").click("Fit the model").text()
    tab.go("Model").type("Formula", "readmitted ~ sex + (age >= 70)").click("Fit the model")
    assert "age >= 70 was chosen while looking" in tab.text()


def test_every_kind_of_model_equals_the_librarys_and_the_scripts(tab, study, monkeypatch):
    start_model(tab, study)
    expected, formula = [], "died ~ age + drug"

    def fit(model, table="odds_ratios"):
        tab.click("Fit the model")
        assert not tab.page.locator("main .error").count()
        if table:
            assert tab.rows() == cells(getattr(model, table)())
        tab.go("Predict")
        assert tab.page.locator(".chain, .levels, .answer").count()
        assert not tab.page.locator("main .error").count()
        expected.append(model)
        tab.go("Model")

    tab.choose("Study design", "Cases are matched with controls").choose("Matched set", "set")
    fit(quietly(om.fit, formula, study, matched="set"))
    tab.choose("Study design", "Rows come in clusters: allow for it").choose("Cluster", "site")
    fit(quietly(om.fit, formula, study, cluster="site"))
    tab.choose("Study design", "The same cases are measured again (GEE)")
    fit(quietly(om.fit, formula, study, cluster="site", correlation="exchangeable"))
    tab.choose("Study design", "A survey with sampling weights").choose("Weight", "w")
    fit(quietly(om.fit, formula, study, cluster="site", weights="w"))
    tab.choose("Study design", "Groups differ: give each a random intercept").choose(
        "Group", "site"
    )
    fit(quietly(om.fit, f"{formula} + (1 | site)", study))
    tab.choose("Study design", "Each row is a separate case").click("Risk score")
    fit(quietly(om.risk_score, formula, study), "card")
    tab.click("Scorecard")
    fit(quietly(om.scorecard, formula, study), "card")
    tab.click("Odds ratios").tick("bmi", "Fill gaps by imputation")
    fit(quietly(om.fit, f"{formula} + bmi", study, impute=True))
    tab.tick("bmi", "Fill gaps by imputation").choose("Outcome", "pain")
    tab.choose("Compare", "Every level, in no order").choose("Form of age", "Quartiles")
    fit(quietly(om.fit, "pain ~ quantiles(age, 4) + drug", study, family="multinomial"))
    tab.choose("Compare", "Levels from low to high").click("Move none lower")
    tab.choose("Form of age", "Curve").choose("Add an interaction", "age × drug")
    order = ["none", "mild", "severe"]
    fit(quietly(om.fit, "pain ~ spline(age, 4) * drug", study, family="ordinal", order=order))

    for repeated, model in zip(run_script(tab, monkeypatch).values(), expected, strict=True):
        assert repeated.coef == pytest.approx(model.coef, rel=1e-9)
        assert repeated.se == pytest.approx(model.se, rel=1e-9, nan_ok=True)


def test_results_and_exports(tab, study, monkeypatch):
    start_model(tab, study).click("Fit the model").click("Try a change")
    tab.tick("sex").type("Rise in age", "10").click("Fit the model").tick("Show crude odds ratios")
    first, model = om.fit("died ~ age + drug", study), om.fit("died ~ age + drug + sex", study)
    ratios = model.odds_ratios(crude=True, per={"age": 10})
    assert tab.rows() == cells(ratios)
    saved = pd.read_csv(tab.download("CSV: Odds ratios"))
    assert saved["odds_ratio"].tolist() == pytest.approx(ratios["odds_ratio"].tolist())
    assert tab.click("Table 1").rows() == cells(model.describe())
    tab.choose("Describe the rows by", "drug")
    assert tab.rows() == cells(om.table_one("drug ~ age + sex", study))
    tab.click("Subgroups").choose("The odds ratio of", "drug").tick("sex")
    assert tab.rows() == cells(model.subgroups("drug", by=["sex"]))
    assert tab.download("PNG: Odds ratios by subgroup.").read_bytes().startswith(b"\x89PNG")
    assert tab.click("Checks").rows() == cells(model.tests())
    assert tab.click("Validation").click("Validate the model").rows() == cells(model.validate())
    both = om.side_by_side({"Model 1": first, "Model 2": model}, per={"age": 10})
    assert tab.click("Side by side").rows() == cells(both)

    tab.go("Export").choose("Database", "SQLite")
    assert om.load(tab.download("Model file")).coef == pytest.approx(model.coef)
    query = f"SELECT {tab.download('SQL').read_text()} FROM (SELECT 50 age, 'b' drug, 'm' sex)"
    ((scored,),) = sqlite3.connect(":memory:").execute(query)
    assert scored == pytest.approx(model.predict({"age": 50, "drug": "b", "sex": "m"})[0])
    assert run_script(tab, monkeypatch)["Model 2"].coef == pytest.approx(model.coef)

    analysis = tab.download("Save the analysis")
    tab.go("Data").example("iris").go("Data").upload(analysis).go("Results")
    assert tab.rows() == cells(both)


def test_predicting(tab, study, tmp_path):
    start_model(tab, study).click("Fit the model").go("Predict").choose("drug", "b")
    tab.field("age").fill("")
    tab.field("age").press_sequentially("71.5")
    model = om.fit("died ~ age + drug", study)
    chain = cells(model.explain({"age": 71.5, "drug": "b"}))[0]
    assert tab.settle().page.locator(".chain b").all_inner_texts() == chain
    tab.page.reload()
    assert tab.settle().text(".answer b") == chain[-1]
    assert "'old'" in tab.type("age", "old").text("#answer .error")

    (new := tmp_path / "new.csv").write_text("id,age,drug\n007,40,a\n8,50,b\n9,60,c\n10,<30,a\n")
    tab.upload(new).click("Treat “<30” as missing")
    assert "'c'" in tab.text("#score .caution")
    scored = pd.read_csv(tab.download("Download the scored file"), dtype={"id": str})
    wanted = [*model.predict({"age": [40, 50], "drug": ["a", "b"]}), np.nan, np.nan]
    assert scored["probability"].tolist() == pytest.approx(wanted, nan_ok=True)
    assert scored["id"][0] == "007"


def test_names_and_levels_stay_text(tab, study, monkeypatch, tmp_path):
    markup, quotes = "<img src=x onerror=alert(1)>", 'a\'"`\\ {x}\n"); raise SystemExit #'
    frame = pd.read_csv(study)[["died", "age", "drug", "bmi"]].dropna()
    frame["died"] = frame["died"].map({1: "死亡", 0: "生存"})
    frame["drug"] = frame["drug"].map({"a": "</select><b>薬", "b": "$x'\"$"})
    frame.columns = ["転帰", markup, "治療", quotes]
    frame.to_excel(path := tmp_path / "試験 '1' [a].xlsx", index=False)
    assert markup in tab.upload(path).text()
    tab.type(f"Label for {markup}", "<i>年齢").go("Explore").choose("Outcome", "転帰")
    assert "<i>年齢" in tab.text("#odds")
    tab.go("Model").choose("Event", "死亡").click("All").click("Fit the model")
    shown = tab.rows()
    assert not tab.go("Predict").page.locator("main .error, .caution, main img, option b").count()
    (model,) = run_script(tab, monkeypatch, reports=True).values()
    assert shown == cells(model.odds_ratios(labels={markup: "<i>年齢"}))
    plain = quietly(om.fit, "died ~ age + bmi + drug", study)
    assert list(model.coef.values())[1] == pytest.approx(plain.coef["age"])
    assert "死亡" in word_text("model_1.docx")


def test_a_control_settles_each_question(tab, tmp_path):
    rows = [("東京", "1,250", "Yes"), ("東京", "900", "No"), ("東京", "2,100", "Refused")] * 4
    lines = ["city,dose,ill", *(f'{city},"{dose}",{ill}' for city, dose, ill in rows)]
    (path := tmp_path / "doses.csv").write_text("\n".join(lines), encoding="cp932")
    question = tab.upload(path).text("#question .error > p")
    assert question.startswith("The encoding of 'doses.csv' is ambiguous")
    assert "om.source" not in question
    tab.page.locator("#question").get_by_label("Alphabet").select_option("cp932")
    assert "東京 (12)" in tab.settle().text()
    tab.page.locator("#columns").get_by_label("Decimal mark").select_option(".")
    assert "900 to 2100" in tab.settle().text("#columns")

    assert "Choose the outcome" in tab.go("Model").click("Fit the model").text("#fit .error")
    tab.choose("Outcome", "ill").type("Formula", "ill ~ dosage").click("Fit the model")
    assert "Did you mean 'dose'?" in tab.text("#fit .error")
    assert tab.field("Formula").input_value() == "ill ~ dosage"
    tab.click("Go back to ticking").tick("dose").choose("Form of dose", "Straight line")
    tab.click("Fit the model").click("Treat “Refused” as missing").click("Fit the model")
    assert "4 of 8 rows" in tab.text("#result")


def test_bad_files_lose_no_work(tab, study, tmp_path):
    start_model(tab, study).go("Data")
    (broken := tmp_path / "broken.oddsmith").write_bytes(b"PK")
    assert "is damaged" in tab.upload(broken).text("#open .error")
    with (large := tmp_path / "large.csv").open("wb") as stream:
        stream.truncate(json.loads(tab.page.get_attribute("body", "data-limit"))["bytes"] + 1)
    assert "oddsmith app FILE" in tab.upload(large).text("#alert")
    (empty := tmp_path / "empty.xlsx").write_bytes(b"")
    assert "'empty.xlsx'" in tab.upload(empty).text("#question")
    tab.page.go_back()
    assert tab.settle().go("Model").field("Formula").input_value() == "died ~ age + drug"


def test_a_second_tab_at_the_same_address_works_on_a_copy(tab, study):
    address = start_model(tab, study).page.url
    other = Tab(tab.page.context.new_page(), address, tab.downloads).tick("sex")
    assert other.field("Formula").input_value() == "died ~ age + drug + sex"
    tab.page.reload()
    assert tab.settle().field("Formula").input_value() == "died ~ age + drug"
    assert tab.page.url == address != other.page.url


def test_long_work_shows_progress_and_can_be_cancelled(tab, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(60_000, 12)).round(2)).add_prefix("x")
    frame = frame.mask(random.random(frame.shape) < 0.2).assign(y=random.integers(0, 2, 60_000))
    frame["case_id"] = frame.index
    frame.to_parquet(path := tmp_path / "gaps.parquet")
    tab.upload(path).go("Model").choose("Outcome", "y").click("All").tick("Fill gaps by imputation")
    tab.button("Fit the model").click()
    expect(tab.page.locator("#progress")).to_contain_text("Imputing", timeout=30_000)
    tab.page.reload()
    tab.click("Cancel")
    assert "Cancelled" in tab.text("#fit .error")
    assert tab.field("x11").is_checked()
    assert not tab.field("case_id").is_checked()
    assert "There is no model yet" in tab.go("Results").text()


def test_each_screen_fits_a_tablet_and_labels_its_controls(tab):
    tab.page.set_viewport_size({"width": 768, "height": 1024})
    tab.example("trial").go("Model").tick("age", "bmi", "hospital").click("Fit the model")
    unlabelled = """() => [...document.querySelectorAll("input, select, textarea")]
        .filter(x => !x.labels.length && !x.ariaLabel).map(x => x.outerHTML)"""
    for screen in ("Data", "Explore", "Model", "Results", "Predict", "Export"):
        assert tab.go(screen).page.evaluate("document.documentElement.scrollWidth") <= 768
        assert tab.page.evaluate(unlabelled) == []
