"""The HTML report in a real browser."""

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from answers import quietly
from chromium import launched
from drawn import HOSTILE, birthwt, birthwt_model, exp_text, narrow_model
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.present.formatting import safe_text
from oddsmith.present.report.calculator import build_calculator

EVERY_TERM = (
    "y ~ age + log(weight) + I(age^2) + spline(height, 4) + bins(dose, [2, 5], missing=True)"
    " + level + C(grade) * smoker + flag + (age >= 50 and not missing(lab) and lab > 0)"
    " + (town in ['a', 'b']) + groups(job, [['p', 'q'], ['r']], other='r') + year(seen)"
    " + (seen >= '2021-06-01') + smoker:age"
)


@pytest.fixture(scope="module")
def browser():
    yield from launched()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's report on a phone, and then checks that it neither erred nor called out."""
    page, trouble = browser.new_page(viewport={"width": 360, "height": 700}), []
    address = (tmp_path / "r.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda r: r.url.startswith(("data:", address)) or trouble.append(r.url))

    def open_report(model, **options):
        quietly(model.report, tmp_path / "r.html", **options)
        page.goto(address)
        return page

    yield open_report
    assert not trouble
    page.close()


def entered(page, case):
    (only,) = probabilities(page, case)
    return only


def probabilities(page, case):
    """Type a case into the form, and read the probability of the event or of each level."""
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
    return [*map(float, page.locator("#answer").get_attribute("data-probability").split(","))]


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
    (field,) = build_calculator(record, DisplayLabels(record.design)).fields
    assert all(f"'{level}'" in repr(field) for level in "abc")
    assert "any other" not in repr(field)


def logistic(model, weight):
    return 1 / (1 + np.exp(-model.coef["Intercept"] - model.coef["lwt"] * weight))


def probability(page):
    return float(page.locator("#answer").get_attribute("data-probability"))


def test_what_is_typed_is_read_rightly_or_refused(opened):
    page = opened(model := birthwt_model("low ~ lwt"))
    assert page.locator("#calculator small").inner_text() == "Fitted range: 80 to 260"
    for keys in ("120.5", "120,5", " 120,50 ", "1.205e2", "１２０．５"):
        typed(page, "lwt", keys)
        assert probability(page) == pytest.approx(logistic(model, 120.5), rel=1e-12)
    assert "lwt was read as 120.5." in typed(page, "lwt", "120,5")
    refusals = {
        "abc": "is not a number",
        "12o": "is not a number",
        "120 lb": "is not a number",
        "1.200,5": "is not a number",
        "10²": "is not a number",
        "0x78": "is not a number",
        "1e999": "is not a number",
        "120,500": "could be 120500 or 120.500",
        "-120": "outside the fitted range, 80 to 260",
        "1205": "outside the fitted range, 80 to 260",
    }
    for keys, reason in refusals.items():
        answer = typed(page, "lwt", keys)
        assert "lwt: " in answer and reason in answer and "%" not in answer
        assert page.get_by_label("lwt").input_value() == keys
        assert not page.locator("#working").is_visible()


def test_a_loaded_card_shows_its_bins_and_names_what_is_missing(opened, tmp_path):
    card = om.scorecard("low ~ lwt + race + smoke", birthwt())
    card.save(tmp_path / "card.json")
    page = opened(om.load(tmp_path / "card.json"))
    assert "%" not in page.locator("#answer").inner_text()
    page.get_by_label("smoke").select_option("1")
    assert "is not a number" in typed(page, "lwt", "heavy")
    assert "outside the fitted range" in typed(page, "lwt", "-120")
    assert "Taken as missing: race." in typed(page, "lwt", "80")
    table = card.card().to_pandas().groupby("column")
    bins = [("lwt", 0), ("race", -1), ("smoke", 1)]
    rows = [table.get_group(name).iloc[at] for name, at in bins]
    expected = [str(row[key]) for row in rows for key in ("column", "bin", "points")]
    total = card.points({"lwt": 80, "race": None, "smoke": 1})[0]
    assert page.locator("#chain td").all_text_contents() == [*expected, "Total", "", f"{total:.0f}"]


def test_a_risk_score_lists_its_0_1_columns(opened):
    score, case = om.risk_score("low ~ lwt + smoke + ht", birthwt()), birthwt()[2:3]
    page = opened(score)
    assert page.get_by_label("smoke").locator("option").all_text_contents() == ["Choose…", "0", "1"]
    assert entered(page, case.to_dict("records")[0]) == pytest.approx(score.predict(case)[0])
    assert page.locator("#chain td").last.inner_text() == f"{score.points(case)[0]:.0f}"


def test_special_codes_are_no_part_of_the_range_and_missing_codes_are_named(opened, tmp_path):
    data = birthwt()
    data.loc[data.index[::9], "lwt"], data.loc[data.index[1::9], "lwt"] = -999, 888
    data.to_csv(tmp_path / "d.csv", index=False)
    formula = "low ~ bins(lwt, [120], missing=True, special=[-999])"
    page = opened(model := om.fit(formula, om.source(tmp_path / "d.csv", missing=["888"])))
    assert "outside the fitted range" in typed(page, "lwt", "-120")
    typed(page, "lwt", "-999")
    assert probability(page) == pytest.approx(model.predict({"lwt": -999})[0])
    assert "Taken as missing: lwt." in typed(page, "lwt", "888")


def test_a_date_must_be_whole_and_in_range(opened):
    page = opened(om.fit("y ~ year(seen)", people()))
    assert "seen: the date is incomplete" in typed(page, "seen", "0304")
    page.get_by_label("seen").fill("1999-03-04")
    assert "range, 2019-01-01 to 2023-12-31" in page.locator("#answer").inner_text()


def test_odds_beyond_a_float_are_written_out(opened):
    page = opened(model := narrow_model())
    typed(page, "gravity", "1,0150")
    baseline, factor = model.coef["Intercept"], model.coef["gravity"] * 1.015
    cells = page.locator("#chain td").all_text_contents()
    assert (cells[2], cells[4]) == (exp_text(baseline), f"× {exp_text(factor)}")


def in_view(locator):
    box = locator.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= 360 and box["width"] > 0


@pytest.mark.parametrize("title", ["Odds ratios", "Scorecard"])
def test_on_a_phone_a_row_s_name_and_its_last_figure_are_in_view_together(opened, title):
    formula = "low ~ lwt + race + smoke"
    is_card = title == "Scorecard"
    page = opened(
        om.scorecard(formula, birthwt()) if is_card else birthwt_model(), crude=not is_card
    )
    table = page.locator(".oddsmith-table", has=page.locator("caption", has_text=f". {title}"))
    table.evaluate("table => table.scrollLeft = table.scrollWidth")
    assert "lwt" in table.locator(".row-name").all_inner_texts()[1]
    assert all(map(in_view, table.locator(".row-name b").all()))
    assert in_view(table.locator("td.number").last)
    page.set_viewport_size({"width": 1280, "height": 800})
    assert not table.locator(".row-name").first.is_visible()


def test_on_a_phone_the_forest_plot_s_type_is_at_least_10_pixels(opened):
    image = opened(birthwt_model(), crude=True).locator("img").first
    drawn, shown = image.evaluate("image => [image.naturalWidth, image.width]")
    assert 12 * shown / drawn >= 10  # Its type is 9 points, or 12 pixels.


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_each_level_has_its_probability(opened, family):
    data = people().assign(y=np.resize(HOSTILE[:3], 600))
    options = {"offset": "exposure"} if family == "ordinal" else {"reference": {"y": HOSTILE[1]}}
    model = quietly(om.fit, "y ~ age + town", data, family=family, order=HOSTILE[:3], **options)
    page = opened(model)
    for age in (50, 21, 78):
        case = {"age": age, "town": "c", "exposure": 0.5}
        (expected,) = quietly(model.predict, case)
        assert probabilities(page, case) == pytest.approx(expected, rel=1e-9, abs=1e-300)
        assert (
            safe_text(model.outcomes[expected.argmax()]) in page.locator("#answer b").text_content()
        )
    levels = page.locator("#chain td:first-child").all_text_contents()
    assert levels == list(map(safe_text, model.outcomes))
    assert "Still empty or missing: age" in typed(page, "age", "")
