"""The Methods paragraph, and a document of chosen tables and figures."""

import pickle
import re

import docx
import pytest
from matplotlib.figure import Figure

import oddsmith as om
from answers import quietly
from contract.kinds import DATA, KINDS, make, model_of, simulate
from oddsmith.cli import main
from oddsmith.present.report.references import CITED_BY_PHRASE, REFERENCES

SAYS = {
    "firth": ["Firth's penalised likelihood", "profile-likelihood", "Firth D."],
    "flic": ["(FLIC)", "Puhr R"],
    "robust": ["robust (HC0)", "White H."],
    "cluster": ["clustering by site (30 clusters)", "jackknife"],
    "gee": ["exchangeable", "Liang KY"],
    "survey": ["weighted by weight", "stratification by flag", "Binder DA"],
    "lasso": ["lasso penalty", "0.01", "Tibshirani R"],
    "multinomial": ["multinomial", "with 0 as the reference"],
    "ordinal": ["proportional odds", "McCullagh P"],
    "matched": ["conditional logistic", "30 matched sets", "Breslow NE"],
    "random intercept": ["intercept for each of 30 groups defined by site", "Pinheiro JC"],
    "imputed": ["imputed 3 times", "Rubin DB", "Bartlett JW"],
    "found": ["allow for that search", "Miller R"],
    "scorecard": ["50:1 at 600 points", "Siddiqi N"],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_paragraph_with_its_references_in_order(kind):
    text = om.methods(model_of(kind))
    paragraph, _, listed = text.partition("\n\n")
    marks = [x for group in re.findall(r" \[([\d,]+)]", paragraph) for x in group.split(",")]
    assert list(dict.fromkeys(marks)) == [line.partition(".")[0] for line in listed.splitlines()]
    assert [phrase for phrase in SAYS.get(kind, ()) if phrase not in text] == []
    assert not re.search(r"\brows?\b|\w\(\)|\w=|None|nan", paragraph)


def test_every_reference_can_be_cited():
    assert {key for keys in CITED_BY_PHRASE.values() for key in keys} == set(REFERENCES)


def test_the_paragraph_covers_what_was_run_and_no_more():
    model = model_of("ml")
    results = {
        "standardised mean differences": om.table_one("y ~ x", DATA),
        "90% profile-likelihood": model.odds_ratios(interval="profile", level=0.9),
        "marginal standardisation": model.effects("group"),
        "5-fold cross-validation": model.validate(folds=5),
        "subgroup": model.plot.subgroups("x", "group"),
        "decision curve": model.plot.decision(),
        "variance inflation": model.diagnostics().vif,
        "compared the models by a likelihood-ratio test": om.compare(om.fit("y ~ x", DATA), model),
    }
    for phrase, result in results.items():
        assert [each for each in results if each in om.methods(model, result)] == [phrase]
    assert "95% Wald" not in om.methods(model, results["90% profile-likelihood"])


def test_several_models_share_sentences_and_name_their_differences():
    gaps = DATA.assign(x=DATA.x.mask(DATA.index < 7))
    first, second = om.fit("y ~ flag", gaps), quietly(om.fit, "y ~ flag + x", gaps, robust=True)
    text = om.methods(first, second.odds_ratios(labels={"x": "Dose, mg"}))
    assert text.count("by logistic regression") == 1
    assert "Model 1 included flag. Model 2 further included dose (mg)." in text
    assert "For Model 2, the analysis included 593 observations" in text
    assert "events. We excluded 7 observations with missing values" in text


@pytest.mark.parametrize("kind", ["ml", "ordinal"])
def test_a_recalibrated_model_says_what_was_refitted(kind, tmp_path):
    model = model_of(kind).recalibrate(DATA[:300])
    model.report(path := tmp_path / "report.html")
    for text in (om.methods(model), path.read_text("utf-8")):
        assert "by logistic recalibration [1]. In 300 observations the" in text
        assert not re.search("in advance|by hand|>Count<", text)


def test_the_development_data_are_not_called_test_data():
    model = model_of("ml")
    assert "in the development data" in om.methods(model.performance(DATA))
    by_group = model.performance(simulate(300), by="group")
    assert "in test data, within levels of group, by" in om.methods(by_group)


def test_a_search_with_sandwich_errors_claims_no_likelihood():
    text = om.methods(make("found", DATA, robust=True))
    assert "Bonferroni" in text and not re.search("profile|likelihood-ratio", text)


def test_the_paragraph_claims_no_errors_from_too_few_clusters():
    text = om.methods(quietly(om.fit, "y ~ x", DATA, cluster="flag"))
    assert "only 2 clusters" in text and not re.search("jackknife|confidence", text)


def test_the_paragraph_gives_cut_points_weights_and_subsets_once():
    first = om.table_one("y ~ x", DATA, weights="weight", subset="site > 3")
    text = om.methods(first, om.fit("y ~ bins(site, [10]) + quantiles(x, 2)", DATA))
    assert re.findall(r"We (?:grouped|divided) \w+", text) == ["We grouped site", "We divided x"]
    assert all(each in text for each in ("<10 and ≥10", "weighted by weight", "with site > 3"))
    assert "with site > 3" in str(first)


def test_a_reference_follows_its_own_method():
    assert "Rubin's rules [2], with Barnard-Rubin degrees of freedom [3]." in om.methods(
        model_of("imputed")
    )


def test_a_document_names_each_model_in_one_way_and_names_no_call(tmp_path):
    small, large = om.fit("y ~ x", DATA), om.fit("y ~ x + flag", DATA)
    items = [
        om.side_by_side({"Base": small, "Full": large}),
        om.compare_performance(small, large, DATA),
        large.subgroups("flag", "x >= 0.5"),
        large.plot.calibration(),
    ]
    om.document(path := tmp_path / "paper.docx", items, labels={"y": "Relapse"})
    written = docx.Document(path)
    text = "\n".join(each.text for each in written.paragraphs)
    for phrase in (
        "The Base and Full models were",
        "Full less Base",
        "curve: Full.",
        ". Relapse in",
    ):
        assert phrase in text
    assert not re.search(r"Model \d|\w\(\)|om\.compare", text)
    assert [each.text for each in written.tables[1].rows[0].cells[1:3]] == ["Base", "Full"]
    assert [each.text for each in written.tables[2].columns[0].cells[-3:]] == ["x", "<0.5", "≥0.5"]


def test_a_trend_is_described_once_and_needs_a_term():
    model = om.fit("y ~ quantiles(x, 3)", DATA)
    text = om.methods(om.side_by_side([model], trend="x"), labels={"x": "dose"})
    assert re.findall(r"trend in (\w+)", text) == ["dose"]
    with pytest.raises(om.OddsmithError, match="trend= takes the names of terms"):
        om.side_by_side([model], trend=True)


def test_estimating_equations_report_no_likelihood():
    assert model_of("gee").diagnostics()["measure"].tolist()[4:] == ["r2_tjur"]


def test_a_table_does_not_carry_the_rows():
    table = model_of("ml").performance(DATA.assign(secret="not to be kept"))
    assert b"not to be kept" not in pickle.dumps(table)


def test_a_document_numbers_its_items_in_order(tmp_path):
    model, own = om.fit("y ~ spline(x, 3) + flag", DATA), Figure()
    items = {"Who": om.table_one("y ~ x", DATA), "": model.plot.curve("x", labels={"x": "Dose"})}
    items |= {"Ratios <b>": model, "Mine": own}
    om.document(path := tmp_path / "paper.docx", items, title="A study")
    written = docx.Document(path)
    captions = [x.text for x in written.paragraphs if x.style.name == "Caption"]
    starts = [
        "Table 1. Who",
        "Figure 1. Odds ratio by dose.",
        "Table 2. Ratios <b>",
        "Figure 2. Mine",
    ]
    assert [x[: len(start)] for x, start in zip(captions, starts, strict=True)] == starts
    assert (len(written.tables), len(written.inline_shapes)) == (2, 2)
    assert "dose as a restricted cubic spline" in written.paragraphs[2].text
    om.document(path := tmp_path / "paper.html", items, methods=False)
    assert "Ratios &lt;b&gt;" in (page := path.read_text("utf-8")) and "Methods" not in page


@pytest.mark.parametrize(
    ("items", "message"), [([], "is empty"), ([DATA], "Item 1 of the document is a DataFrame")]
)
def test_a_bad_item_writes_nothing(items, message, tmp_path):
    with pytest.raises(om.OddsmithError, match=message):
        om.document(tmp_path / "paper.docx", items)
    assert not list(tmp_path.iterdir())


def test_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("d.csv", index=False)
    main(["fit", "d.csv", "y ~ x + flag", "--tests", "--methods", "--save", "m.json"])
    assert "tested one at a time by likelihood-ratio tests" in capsys.readouterr().out
    first = ["--data", "d.csv", "--table-one", "y ~ group", "--labels", "x=Dose"]
    assert main(["document", "p.docx", "Adjusted=m.json", *first, "--forest"]) == 0
    assert docx.Document("p.docx").tables[1].cell(0, 1).text == "Adjusted"
