"""The Methods paragraph, and a document of chosen tables and figures."""

import pickle
import re

import docx
import pytest
from matplotlib.figure import Figure

import oddsmith as om
from answers import quietly
from contract.kinds import DATA, KINDS, model_of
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
    marks = [x for group in re.findall(r" \[([\d,]+)]\.", paragraph) for x in group.split(",")]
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
