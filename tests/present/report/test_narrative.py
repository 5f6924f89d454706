import html
import re

import numpy as np
import pytest

import oddsmith as om
from answers import quietly
from drawn import birthwt, birthwt_model
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.cli import main
from oddsmith.present.report.document import Picture


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The words of a report, from its finding up to the call."""
    monkeypatch.setattr(Picture, "image", lambda self, format: (b"", 1, 1))

    def words(model, **options):
        model.report(tmp_path / "r.html", **options)
        page = (tmp_path / "r.html").read_text("utf-8")
        page = re.sub(r"<(script|style)>.*?</\1>", "", page[page.index("<h2") :], flags=re.S)
        text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
        return text[: text.index("import oddsmith")].removeprefix("Finding ")

    return words


def simulated(log_odds, rows=4000):
    random = np.random.default_rng(3)
    x, a, b = random.uniform(20, 80, rows), *random.integers(0, 2, (2, rows))
    return {"x": x, "a": a, "b": b, "y": random.logistic(size=rows) < log_odds(x, a, b)}


@pytest.mark.parametrize("form", ["x + I(x^2)", "spline(x, 4)"])
def test_a_u_shape_is_described_with_its_turning_point(form, read):
    text = read(om.fit(f"y ~ {form}", simulated(lambda x, a, b: (x - 50) ** 2 / 300 - 1)))
    turn = re.search(r"the odds fall, then rise, turning near ([\d.]+)", text)
    assert float(turn[1]) == pytest.approx(50, abs=3)
    assert "is non-linear (p <0.001)" in text and "no clear association" not in text


@pytest.mark.parametrize(("slope", "word"), [(0.04, "rise"), (-0.04, "fall")])
def test_a_straight_spline_gets_a_direction(slope, word, read):
    model = om.fit("y ~ spline(x, 4)", simulated(lambda x, a, b: slope * (x - 50)))
    text, p = read(model), model.curve("x").nonlinearity["p"][0]
    assert f"the odds {word} as it goes from 25 to 74" in text
    assert f"no clear evidence of non-linearity (p = {p:.2f})" in text


def test_an_exposure_that_acts_in_one_stratum_is_not_called_unassociated(read):
    text = read(om.fit("y ~ a*b", simulated(lambda x, a, b: 1.5 * a * b - 1)))
    assert "its terms, tested together, show an association" in text
    assert "no clear association" not in text


def test_the_finding_opens_with_the_caution_that_matters_most(read):
    crossed = simulated(lambda x, a, b: 2 * a * b - 1)
    assert "do not multiply" in read(om.fit("y ~ a + b", crossed))[:60]
    assert (
        "may be overfitted: it has 59 events for 7 coefficients"
        in (read(birthwt_model("low ~ age + lwt + race + smoke + ht + ui"))[:90])
    )
    found = quietly(om.find_conditions, "y ~ x", simulated(lambda x, a, b: (x - 50) / 10))
    assert found.notes and "found by searching" in read(found)[:60]
    assert "chosen to fit these data" in read(quietly(om.risk_score, "y ~ a + b", crossed))[:90]
    assert read(om.fit("y ~ a*b", crossed)).startswith("The event is")


def test_a_zero_one_column_is_listed_by_its_name_and_a_category_by_its_level(read):
    model = om.fit("y ~ a + C(b) + x", simulated(lambda x, a, b: (x - 50) / 10))
    assert "no clear association for a and B: 1: they" in read(model, labels={"b": "B"})


def test_the_methods_count_the_rows_excluded(read):
    data = birthwt().assign(age=lambda t: t.age.where(np.arange(len(t)) > 2))
    text = read(quietly(om.fit, "low ~ age", data))
    assert "186 observations, with 59 events. We excluded 3 observations with missing" in text


LABELS = {"low": "Small baby", "lwt": "Weight", "age": "Years", "smoke": "Tobacco", "ht": "BP"}
LABELS |= {"race": "Group", "race[black]": "B", "ptl": "Labours"}


@pytest.mark.parametrize(
    ("function", "terms", "options"),
    [
        (om.fit, "spline(lwt, 3) * smoke + log(age) + race + ht + (ptl >= 3)", {}),
        (om.fit, "lwt + I(2 * lwt) + smoke + age + race + ht + ptl", {"method": om.Ridge(0.1)}),
        (
            om.find_conditions,
            "lwt + smoke + age + race + ht + ptl",
            {"alpha": 0.9, "max_conditions": 1},
        ),
        (om.risk_score, "lwt + smoke + age + race + ht + ptl", {}),
        (om.scorecard, "lwt + smoke + age + race + ht + ptl", {}),
    ],
)
def test_labels_leave_no_name_in_a_report(function, terms, options, read):
    data = birthwt().assign(age=lambda t: t.age.where(t.index > 2))
    text = read(quietly(function, f"low ~ {terms}", data, **options), labels=LABELS, crude=True)
    opening = (
        "A bad is defined as Small baby."
        if function is om.scorecard
        else "The event is Small baby in"
    )
    assert opening in text and "Small baby = 1" not in text
    assert not re.findall(r".{20}\b(?:low|lwt|age|smoke|ht|race|ptl)\b.{20}", text)


def test_labels_change_names_but_not_words_or_values():
    data = {"y": [0, 1, 1, 0] * 9, "a": range(36), "k": ["a", "k", "z"] * 12}
    labels = DisplayLabels(
        om.fit("y ~ a + k", data)._record.design, {"a": "Dose a day", "k": "Kind"}
    )
    message = labels.text("It has a gap where a >= 2 and k == 'k', in k[k] and log(a).")
    assert message == (
        "It has a gap where Dose a day >= 2 and Kind == 'k', in Kind: k and log(Dose a day)."
    )
    assert labels.text(message) == message


def test_the_command_labels_each_table(tmp_path, capsys):
    birthwt().to_csv(tmp_path / "b.csv", index=False)
    options = ["--tests", "--coefficients", "--describe", "--diagnostics", "--curve", "lwt"]
    options += [x for name in ("low", "lwt", "smoke") for x in ("--labels", f"{name}=Z{name[1]}")]
    main(["fit", str(tmp_path / "b.csv"), "low ~ spline(lwt, 3) + smoke", *options])
    lines = [x for x in capsys.readouterr().out.splitlines() if not x.startswith("Terms")]
    assert not [x for x in lines if re.search(r"\b(low|lwt|smoke)\b", x)]


def test_a_summary_takes_labels():
    text = birthwt_model("low ~ smoke + (age >= 35)").summary(
        labels={"low": "Small", "age": "Years"}
    )
    assert "Outcome  Small in 59" in text and "rows with Years >= 35" in text


@pytest.mark.parametrize("command", ["score", "scorecard", "find"])
def test_the_searching_commands_take_labels(command, tmp_path, capsys):
    birthwt().to_csv(tmp_path / "b.csv", index=False)
    labels = ["--labels", "low=Small", "--labels", "ptl=Labours"]
    quietly(main, [command, str(tmp_path / "b.csv"), "low ~ ptl + lwt", *labels])
    text = "".join(x for x in capsys.readouterr().out.splitlines() if not x.startswith("Terms"))
    assert "Small in 59" in text and "Labours" in text and "ptl" not in text
