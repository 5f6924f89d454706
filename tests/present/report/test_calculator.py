"""The HTML report in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import oddsmith as om
from answers import quietly
from drawn import HOSTILE, birthwt, birthwt_model
from oddsmith.analysis.labels import Labels
from oddsmith.present.report.calculator import calculator

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
EVERY_TERM = (
    "y ~ age + log(weight) + I(age^2) + spline(height, 4) + bins(dose, [2, 5], missing=True)"
    " + level + C(grade) * smoker + flag + (age >= 50 and not missing(lab) and lab > 0)"
    " + (town in ['a', 'b']) + groups(job, [['p', 'q'], ['r']], other='r') + year(seen)"
    " + (seen >= '2021-06-01') + smoker:age"
)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop("There is no chromium on PATH. On Debian: apt install chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report on a phone, and then checks that it neither erred nor called out."""
    page, trouble = browser.new_page(viewport={"width": 360, "height": 700}), []
    address = (tmp_path / "r.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda r: r.url.startswith(("data:", address)) or trouble.append(r.url))

    def open_report(model):
        quietly(model.report, tmp_path / "r.html")
        page.goto(address)
        return page

    yield open_report
    assert not trouble
    page.close()


def entered(page, case):
    """Type a case into the form, and read the probability."""
    for label in page.locator("#calculator label").all():
        field, value = page.locator(f"#{label.get_attribute('for')}"), case[label.inner_text()]
        text = "" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
        if choices := field.locator("option").all_text_contents():
            text = {"True": "yes", "False": "no", "": "(missing)"}.get(text, text)
            field.select_option(index=choices.index(text if text in choices else "(any other)"))
        elif field.get_attribute("type") == "date":
            field.fill(text)
        else:
            field.clear()
            field.press_sequentially(text)
    return float(page.locator("#answer").get_attribute("data-probability"))


def typed(page, label, keys):
    """Replace a field's text key by key, and read the answer."""
    field = page.get_by_label(label, exact=True)
    field.clear()
    field.press_sequentially(keys)
    return page.locator("#answer").inner_text()


def people(n=600):
    random = np.random.default_rng(1)
    data = pd.DataFrame(
        {
            "y": random.random(n) < 0.4,
            "age": random.integers(20, 80, n),
            "weight": random.uniform(40, 120, n),
            "height": random.normal(170, 10, n),
            "dose": random.choice([1, 2, 5, 7, np.nan], n),
            "level": random.choice(HOSTILE, n),
            "grade": random.integers(1, 4, n),
            "smoker": random.integers(0, 2, n),
            "flag": random.random(n) < 0.5,
            "lab": random.choice([-1, 1, np.nan], n),
            "town": random.choice(list("abcd"), n),
            "job": random.choice(list("pqrs"), n),
            "seen": pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 1500, n), "D"),
            "exposure": random.normal(size=n),
        }
    )
    data.loc[:2, "dose"], data.loc[:2, "age"] = [2, np.nan, 5], 50
    data.loc[:2, "lab"], data.loc[:2, "town"] = [1, np.nan, -1], list("acb")
    data.loc[:2, "level"], data.loc[:2, "job"] = HOSTILE[:3], list("psr")
    return data


def test_the_calculator_matches_predict_for_each_kind_of_term(opened):
    data = people()
    model = om.fit(EVERY_TERM, data, offset="exposure")
    page, cases = opened(model), data[:4]
    found = [entered(page, case) for case in cases.to_dict("records")]
    assert found == pytest.approx(model.predict(cases), rel=1e-9)
    assert page.locator("#chain tr").count() == len(model.explain(cases).columns) - 2


def test_a_value_that_a_term_cannot_take_is_named(opened):
    page = opened(om.from_odds(0.1, {"log(weight)": 2}))
    assert "no fitted range for weight" in page.locator("main").inner_text()
    assert "cannot score these values in log(weight)" in typed(page, "weight", "-1")


def test_known_odds_multiply_on_the_page(opened):
    page = opened(om.from_odds(0.1, {"length >= 5": 16, "width >= 1.7": 15}))
    assert entered(page, {"length": 5, "width": 1.7}) == pytest.approx(0.96)
    assert (
        page.locator("#answer").inner_text()
        == "Odds 24.0, so the probability of the event is 96.0%."
    )
    chain = [
        "Baseline",
        "",
        "0.10",
        "length >= 5",
        "× 16.0",
        "1.60",
        "width >= 1.7",
        "× 15.0",
        "24.0",
    ]
    assert page.locator("#chain td").all_text_contents() == chain


def test_the_page_fits_a_phone_shows_its_pictures_and_starts_with_no_case(opened):
    page = opened(birthwt_model())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert page.locator("#answer").inner_text() == "Enter a case to get the probability of low = 1."
    assert [each.input_value() for each in page.locator("#calculator input").all()] == ["", ""]
    assert {each.input_value() for each in page.locator("select").all()} == {"Choose…"}
    page.emulate_media(media="print")
    assert not page.locator("#calculator").is_visible()


def test_a_scorecard_s_total_is_its_points(opened):
    card, case = om.scorecard("low ~ lwt + race + smoke", birthwt()), birthwt()[:1]
    page = opened(card)
    assert entered(page, case.to_dict("records")[0]) == pytest.approx(card.predict(case)[0])
    assert f"Score {card.points(case)[0]:.0f}," in page.locator("#answer").inner_text()


def test_a_searched_text_column_offers_the_levels_that_were_seen():
    data = {"job": ["a", "b", "c"] * 60, "y": [1, 0, 0] * 55 + [0, 1, 1] * 5}
    record = om.risk_score("y ~ job", data)._record
    (field,) = calculator(record, Labels(record.design)).fields
    assert all(f"'{level}'" in repr(field) for level in "abc")
    assert "any other" not in repr(field)
