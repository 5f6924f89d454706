import base64
import html
import re
import zipfile

import docx
import matplotlib
import pytest
from matplotlib import pyplot

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA, quietly
from drawn import HOSTILE, birthwt, birthwt_model, hostile_model, iris_model
from oddsmith.cli import main
from oddsmith.io.frames import in_memory
from oddsmith.present.report.document import Picture


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The words of a model's HTML report. Its pictures, which take the time, are not drawn."""

    def words(model, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Picture, "image", lambda self, format: (b"", 1, 1))
            model.report(tmp_path / "r.html", **options)
        return visible((tmp_path / "r.html").read_text("utf-8"))

    return words


def visible(page):
    page = re.sub(r"<(script|style)>.*?</\1>", "", page, flags=re.S)
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def loaded(model, folder):
    model.save(folder / "m.json")
    return om.load(folder / "m.json")


def test_it_opens_with_the_finding_in_plain_words(read):
    model = birthwt_model("low ~ age + lwt + race + smoke + (ptl > 0)", reference={"race": "white"})
    text = read(model, per={"lwt": 10}, labels={"smoke[1]": "smokers", "smoke[0]": "others"})
    finding = text[: text.index("Table 1")]
    assert "59 of 189 rows (31.2%)" in finding
    assert re.search(r"race: the odds for black are 3.\d\d times those for white \(95% CI", finding)
    assert re.search(r"smoke: the odds for smokers are 2.\d\d times those for others", finding)
    assert re.search(r"ptl > 0: the odds where this holds are 3.\d\d times", finding)
    assert "no clear association for age and lwt per 10:" in finding
    assert "do not show that one thing causes another" in finding
    assert not re.search("risk|likely|effect", finding)


def test_a_finding_says_where_it_holds_and_gives_the_level(read):
    text = read(birthwt_model("low ~ lwt * smoke"), level=0.9, per={"lwt": 10})
    assert re.search(r"multiplied by 0.\d\d per increase of 10, at smoke = 0 \(90% CI", text)


def test_a_separated_term_with_no_interval_is_no_finding(read):
    text = read(birthwt_model("low ~ smoke + (age >= 35)", robust=True))
    assert "smoke: the odds" in text and "age >= 35: the odds" not in text


def test_html_and_word_hold_the_same_tables_and_figures(tmp_path):
    before, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    for name in ("r.html", "r.docx"):
        iris_model().report(tmp_path / name)
    page, document = (tmp_path / "r.html").read_text("utf-8"), docx.Document(tmp_path / "r.docx")
    paragraphs = [each.text.split("\t")[-1] for each in document.paragraphs if each.text]
    assert all(each in visible(page) for each in paragraphs)
    assert len(document.inline_shapes) == page.count("<figure>") == 6
    assert len(document.tables) == page.count("<caption>") == 8
    assert "171 (13.5-2,166)" in [cell.text for cell in document.tables[1].rows[3].cells]
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == (before, figures)


MODELS = {
    "firth": (lambda: birthwt_model("low ~ smoke + (age >= 35)"), "Firth's estimates"),
    "robust": (lambda: birthwt_model(robust=True), "with robust (HC0) standard errors"),
    "cluster": (
        lambda: birthwt_model(cluster="ftv", method="ml"),
        "clustering by ftv (6 clusters)",
    ),
    "weights": (lambda: birthwt_model(weights="age", offset="ui"), "weighted by age"),
    "counts": (lambda: birthwt_model(counts="age", reference={"race": "white"}), "observations"),
    "aliased": (lambda: birthwt_model("low ~ lwt + I(2 * lwt)"), "Aliased"),
    "spline": (lambda: birthwt_model("low ~ spline(lwt, 3) * smoke"), "restricted cubic spline"),
    "empty": (lambda: birthwt_model("low ~ 1"), "has no terms"),
    "no intercept": (lambda: birthwt_model("low ~ race - 1"), "baseline odds for white are 0.32"),
    "event": (lambda: birthwt_model("race ~ lwt", event="black"), "race == 'black'"),
    "ascent": (lambda: birthwt_model("low ~ smoke", method=om.GradientAscent()), "gradient ascent"),
    "lasso": (lambda: birthwt_model(method=om.Lasso(0.06)), "It removes age"),
    "net": (lambda: birthwt_model(method=om.ElasticNet(mix=0.3, folds=5, seed=2)), "5-fold"),
    "known": (lambda: om.from_odds(0.1, {"age > 30": 2, "lwt:smoke": 1.01}), "given by hand"),
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_has_a_report_whose_call_makes_it_again(kind, read, tmp_path):
    make, expected = MODELS[kind]
    model = make()
    for each in (model, loaded(model, tmp_path)):
        text, names = read(each), {"data": birthwt()}
        assert expected in text and f"Oddsmith {om.__version__}" in text
        quietly(exec, text[text.index("import oddsmith") :], names)
        assert names["model"].coef == pytest.approx(model.coef, nan_ok=True)
        assert names["model"].se == pytest.approx(model.se, nan_ok=True)


SEARCHES = {
    "found": (
        om.find_conditions,
        "age + lwt + ptl + I(smoke)",
        {"max_conditions": 1, "alpha": 1},
        "Found conditions",
    ),
    "none found": (om.find_conditions, "age + ftv", {"alpha": 0.01}, "has no terms"),
    "risk score": (om.risk_score, "age + lwt + race + ht", {"max_points": 3}, "Risk by total"),
    "scorecard": (
        om.scorecard,
        "age + lwt + race",
        {"pdo": 40, "bins": {"age": [20, 30]}},
        "each 40 more points double them",
    ),
}


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_search_s_report_has_the_call_of_the_search(kind, read, tmp_path):
    function, columns, settings, expected = SEARCHES[kind]
    model = quietly(function, f"low ~ {columns}", birthwt(), **settings)
    text, names = read(model), {"data": birthwt()}
    assert expected in text and f"om.{function.__name__}(" in text
    assert all(f"{name}=" in text for name in settings)
    quietly(exec, text[text.index("import oddsmith") :], names)
    assert names["model"].coef == model.coef
    text = read(loaded(model, tmp_path))
    assert expected in text and all(f"{name}=" in text for name in settings)


def test_settings_of_gradient_ascent_are_in_the_call(read):
    text = read(iris_model(method=om.GradientAscent(0.01, 20, [1, 2, 3])))
    assert "method=om.GradientAscent(rate=0.01, steps=20, start=[1, 2, 3])" in text


def test_an_ascent_that_stopped_short_supports_no_finding(read):
    text = read(iris_model(method=om.GradientAscent(0.001, 5)))
    assert "stopped short" in text and "support no finding" in text
    assert "times those" not in text and "The steps of gradient ascent" in text


def test_rows_and_paths_stay_out_unless_rows_are_asked_for(tmp_path, read):
    private = tmp_path / "patients of dr x"
    private.mkdir()
    birthwt().assign(lwt=lambda d: d["lwt"] + 0.123 * (d["lwt"] == 250)).to_csv(private / "a.csv")
    model = om.fit("low ~ lwt + smoke", private / "a.csv")
    model.report(private / "r.html")
    page = (private / "r.html").read_text("utf-8")
    page += "".join(base64.b64decode(x).decode() for x in re.findall(r'base64,([^"]*)', page))
    assert not re.search(r"dr x|a\.csv|250\.123|row \d|PathCollection", page)
    assert {"The rows by outcome", "Deviance residuals"} <= set(
        re.findall("The rows by outcome|Deviance residuals", read(model, rows=True))
    )


@pytest.mark.parametrize("name", ["a.csv", "*.csv"])
def test_nothing_of_how_a_file_was_read_is_passed_on(name, tmp_path, read):
    (private := tmp_path / "private folder").mkdir()
    table = birthwt().assign(name="花弁の長さと幅").to_csv(index=False)
    for file in ("a.csv", "b.csv"):
        (private / file).write_text(f"Private title\n\n{table}\nSource: private ward\n", "cp932")
    model = om.fit("low ~ smoke", private / name)
    assert "Private title" in str(model.notes)
    for each in (model, loaded(model, tmp_path)):
        assert not re.search(r"private|\.csv", read(each), re.I)


def test_users_text_stays_text(tmp_path):
    for name in ("r.html", "r.docx"):
        hostile_model().report(tmp_path / name, title="<b>\x00&")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count("<script>") == page.count("</script>") == 1
    assert all(level in visible(page) for level in [*HOSTILE, r"<b>\x00&"])
    word = visible(zipfile.ZipFile(tmp_path / "r.docx").read("word/document.xml").decode())
    assert all(level in word for level in HOSTILE)


def test_new_data_validation_and_more_tables(read, tmp_path):
    model = birthwt_model()
    text = read(
        model, validate=True, tables=[model.effects("smoke"), model.odds_ratios(crude=True)]
    )
    assert model.effects("smoke").title in text and model.validate().title in text
    assert text.count(". Odds ratios\n") == 1 and "Crude" in text
    assert "Performance in the test data" in read(loaded(model, tmp_path), data=birthwt()[::2])


def test_a_failure_is_raised_and_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "r.html").write_text("old")
    monkeypatch.setattr(om.Model, "tests", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        iris_model().report(path)
    with pytest.raises(om.OddsmithError, match=r"\.html or \.docx"):
        iris_model().report(tmp_path / "r.pdf")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_the_command_s_report_holds_the_tables_that_it_printed(tmp_path, monkeypatch):
    monkeypatch.setattr(Picture, "image", lambda self, format: (b"", 1, 1))
    main(["fit", IRIS_FILE, IRIS_FORMULA, "--crude", "--report", str(tmp_path / "r.html")])
    assert "Crude" in visible((tmp_path / "r.html").read_text("utf-8"))


@pytest.mark.parametrize("again", [False, True])
def test_the_call_of_a_scorecard_keeps_its_groups(again, read):
    data = birthwt()
    data.loc[data.index[::9], "race"] = None
    formula = "low ~ groups(race, [['black', 'white'], ['other']], other='other') + lwt + ht"
    model = quietly(om.scorecard, formula, data)
    if again:
        data = data[10:]
        model = quietly(model.refit, data)
    text, names = read(model), {"data": data}
    quietly(exec, text[text.index("import oddsmith") :], names)
    assert "race" in model.bins() and names["model"].coef == model.coef
    assert names["model"].formula == model.formula
    assert ("any level that the data lack" in text) == again


def test_nested_thresholds_name_the_bands_that_they_compare(read):
    text = read(om.from_odds(0.1, {"a >= 112": 2, "a >= 166": 3, "b <= 1": 4, "b > 5": 5}))
    assert "at 112 to under 166 are 2.00 times those at under 112" in text
    assert "at 166 or more are 3.00 times those at 112 to under 166" in text
    assert "at 1 or less are 4.00 times those at over 1 to 5" in text
    assert "at over 5 are 5.00 times those at over 1 to 5" in text


def test_a_forest_s_caption_speaks_of_an_arrow_only_if_it_has_one(read):
    assert "lower. An arrow" not in read(birthwt_model())
    data = {"x": [0, 1] * 3 + [0], "y": [0, 0, 1, 1, 0, 1, 1], "z": [1, 2, 3, 4, 5, 6, 2]}
    assert "lower. An arrow" in read(quietly(om.fit, "y ~ x + z", data), per={"z": 30})


def test_the_fitting_rows_are_not_called_test_data_when_given_again(read):
    again, others = (read(birthwt_model(), data=x) for x in (birthwt(), birthwt()[::2]))
    assert "Apparent performance, not corrected" in again and "in the test data" not in again
    assert "in the test data" in others


def test_multiplicativity_is_tested_wherever_two_conditions_meet(read):
    assert "Do the odds ratios multiply?" in read(birthwt_model("low ~ age + smoke + ui"))
    assert "Do the odds ratios multiply?" not in read(birthwt_model("low ~ age + smoke"))


def test_rows_that_were_too_many_to_copy_give_the_same_report(read, monkeypatch):
    expected = read(birthwt_model("low ~ age + smoke + ui"), crude=True, validate=True)
    monkeypatch.setattr(in_memory, "SMALL_BYTES", 0)
    model = om.fit("low ~ age + smoke + ui", birthwt())
    assert model._fit.cached_rows is None
    assert read(model, crude=True, validate=True) == expected


def test_rows_left_out_of_new_data_are_warned_of_once(read):
    with pytest.warns(om.OddsmithWarning, match="Left out") as caught:
        read(birthwt_model("low ~ age"), data=birthwt().assign(age=lambda t: t.age[3:]))
    assert len(caught) == 1
