"""What a report says of multinomial and ordinal models."""

from html import unescape

import docx

import oddsmith as om
from answers import IRIS_FILE, dataset, quietly


def test_each_multinomial_finding_stands_under_its_own_outcome(tmp_path):
    formula = "species ~ (petal_length >= 5) + (petal_width >= 1.7)"
    quietly(om.fit, formula, IRIS_FILE, family="multinomial").report(tmp_path / "iris.html")
    text = unescape((tmp_path / "iris.html").read_text("utf-8"))
    versicolor, virginica = text.split("For the odds of ")[1:]
    assert versicolor.startswith("versicolor rather than setosa")
    assert "no clear association" in versicolor and "263 times" in virginica
    assert "with setosa as the reference" in text and 'family="multinomial"' in text


def test_an_ordinal_report_warns_where_odds_are_not_proportional(tmp_path):
    order = ["Too Little", "About Right", "Too Much"]
    data = dataset("carData", "WVS")
    model = om.fit("poverty ~ religion + country", data, family="ordinal", order=order)
    model.report(tmp_path / "poverty.docx")
    text = " ".join(each.text for each in docx.Document(tmp_path / "poverty.docx").paragraphs)
    assert "not proportional, as the model assumes, for country (p <0.001)." in text
    assert "from lowest to highest, were Too Little, About Right and Too Much" in text
