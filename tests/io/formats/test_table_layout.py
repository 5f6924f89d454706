"""No row of data is passed over, and no title, label, note or total is read as data."""

import csv
import io
import shutil
import subprocess

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oddsmith as om
from answers import quietly
from oddsmith.core.errors import OddsmithError
from oddsmith.io.formats.totals import contains_word
from oddsmith.io.open_source import source
from reading import column, everything

HEAD, GROUPS = "g,y,n\n", "a,3,10\nb,5,12\nc,7,11\nd,2,9\n"
TABLE = HEAD + GROUPS
EXPECTED = {"g": [*"abcd"], "y": [3, 5, 7, 2], "n": [10, 12, 11, 9]}
ANSWERS = "Agree,Urban\nDisagree,Urban\nAgree,Rural\n" * 8
PATIENTS = "".join(f"{at},{40 + at * 7 % 31},{at % 2},Partial\n" for at in range(1, 61))


def as_workbook(path, text, merged=()):
    def stored(cell):
        return float(cell) if cell.replace(".", "", 1).isdecimal() else cell or None

    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(text)):
        book.active.append(list(map(stored, row)))
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


@pytest.fixture(params=["csv", "xlsx"])
def written(request, saved, tmp_path):
    if request.param == "csv":
        return saved
    return lambda text: as_workbook(tmp_path / "data.xlsx", text)


@pytest.mark.parametrize(
    "text",
    [
        *(TABLE + f"{label},17,42" for label in ("Total", "All", "TOTAL:", "Total (all sites)")),
        *(TABLE + f"{label},17,42" for label in ("Grand Total", "Overall", "Summe", "合計")),
        *(TABLE + foot for foot in ("Total*,17,42", "Combined,17,42", "\nN,4,4")),
        TABLE + "Total,17,",
        TABLE + "Exported,2024-03-01,",
        TABLE + "Total,17,42\nPrinted on,01/03/2024,\nPage,1,",
        TABLE + "Total,,",
        TABLE + "Mean,4.25,10.5",
        TABLE + "\nMin,2,9\nMax,7,12\nMedian,4,10.5",
        TABLE + "Total,17,42\nMean,4.25,10.5\nSD,2.22,1.29",
        TABLE + "All,17,42\n\nSource: survey",
        TABLE + "Source:,the clinic,March 2024",
        TABLE + "\nSource: the registry,2024,",
        TABLE + "Note,Counts are provisional,see the annex\n* revised,,",
        TABLE + "\nPrepared by,Ann Lee,\nChecked by,Bo Chan,",
        TABLE + "\nNotes\n1,Adjusted for age,\n2,Deaths in hospital,",
        HEAD + "Total,17,42\n" + GROUPS,
        HEAD + "a,3,10\nb,5,12\nSubtotal,8,22\nc,7,11\nd,2,9\nSubtotal,9,20\nTotal,17,42",
        HEAD + "a,3,10\nNorth Total,3,10\nb,5,12\nc,7,11\nd,2,9\nSouth Total,14,32",
        HEAD + "Total North,8,22\na,3,10\nb,5,12\nTotal South,9,20\nc,7,11\nd,2,9",
        "Deaths by group\n" + TABLE,
        "Exported,2024-03-01\nBy,Ann\nRows,4\n" + TABLE,
        "Table 1,Deaths,by group\n\n" + TABLE,
        "Who,Counts,\n" + TABLE,
        "Who,Counts,Counts\n" + TABLE,
        "g,Counts,\n,y,n\n" + GROUPS,
        "Trial,Results,\nWho,Counts,\n" + TABLE,
        HEAD + "Which group?,How many died?,How many were there?\n" + GROUPS,
        HEAD + 'Group,Dead,All\n"{""ImportId"":""g""}","{""ImportId"":""y""}",x\n' + GROUPS,
        HEAD + "a,3,10\nb,5,12\n" + HEAD + "c,7,11\nd,2,9",
    ],
)
def test_what_is_plainly_not_data_is_passed_over(written, text):
    data = source(written(text))
    assert everything(data) == EXPECTED
    assert data.notes


@pytest.mark.parametrize(
    ("text", "n"),
    [
        ("g,y,n\na,3,10\nTotal,3,10", [10]),
        ("dose,y,n\n0,2,20\n1,3,20\nTotal,5,40", [20, 20]),
        ("g,y,n,rate\na,2,20,0.1\nb,6,30,0.2\nTotal,8,50,0.16", [20, 30]),
        (
            "year,g,n\n2020,a,5\n2020,b,6\n2020,Total,11\n2021,a,7\n2021,b,8\n2021,All,15",
            [5, 6, 7, 8],
        ),
        (
            "s,a,n\nm,x,5\nm,y,6\nm,Total,11\nf,x,7\nf,y,9\nf,Total,16\n"
            "Total,x,12\nTotal,y,15\nTotal,Total,27",
            [5, 6, 7, 9],
        ),
        ("g,n\nTotal hip,5\nTotal knee,9\nOther,7\nTotal,21", [5, 9, 7]),
        (TABLE + GROUPS + ",34,84", [10, 12, 11, 9] * 2),
        (TABLE + GROUPS * 2 + "Total patients,12,", [10, 12, 11, 9] * 3),
        ("id,y,n\n1,0,5\n2,1,6\nTotal patients,2,", [5, 6]),
        ("g,n,y\nTotal hip,5,1\nOther,7,0\nTotal knee,9,", [5, 7, 9]),
    ],
)
def test_totals_wherever_they_stand(written, text, n):
    assert column(written(text), "n") == n


@pytest.mark.parametrize(
    "text",
    [
        "dose,n,dead\n0,20,2\n1,20,3\n2,20,4\n3,20,9",
        "dose,n,dead\n1,10,1\n2,10,2\n3,20,3",
        *(TABLE + last for last in ("total,6,11", "average,6,11", "Max,7,12", "SD,4,9", "e,17,42")),
        *(
            TABLE + last
            for last in ("\nCarl,,\nDee,,", "#3,,\n#4,,", "*e,1,2", "e,refused,refused")
        ),
        "rating,y,n\nPoor,3,20\nGood,7,20\nAverage,5,20",
        "pain,y,n\nNot at all,30,100\nSome,5,12\nAll of the time,7,11",
        "site,y,n\nHip,3,10\nKnee,5,12\nBoth,70,110",
        "year,surgery,ill\n" + "2020,Total,yes\n2020,Partial,no\n" * 9,
        "remark,y,n\nok,1,2\nok,3,4\nSource of pain unclear,5,\nok,1,2",
        "1940,1945,1950\n1.5,2,3\n4,5,6",
        "state,kind,code\nOhio,State,OH\nUtah,State,UT\nArmed Forces Pacific,Mail code,",
        "a,b\n" + '"1,0","1,0"\n"-1,0","-1,0"\n' * 4 + '"0,0","0,0"',
        "surgery,y,n\nTotal,3,10\nSubtotal,5,12\nPartial,7,11",
        "id,age,y,surgery\n" + PATIENTS.replace("1,Partial", "1,Total"),
        "id,age,y,surgery\n" + PATIENTS + "61,90,1,Total hip",
        "g,y,n\nSource A,1,2\nSource B,3,4\nNote C,5,",
        "g,y,n\na,,\nb,NA,NA\n\nc,1,2\nd,3,4\ne,5,6",
        ",y,n\na,<5,<5\nb,1,2\nc,3,4\nd,5,6",
        ",y,n\na,1,\nb,refused,refused\nc,1,2\nd,3,4\ne,5,6\nf,7,8",
        "a,b,c\nx,,z\n\nu,v,w\nr,s,t",
        "name,seen,y\nAnn,2024-01-02,1\nBo,2024-01-03,0\nCy,2024-03-01,",
        "a,,c\nx,y,z\nu,v,w\nr,s,t",
        "Q1,Q2\nUnsure,Urban\n" + ANSWERS,
        "Q1,Q2\n" + "Not sure,Small town\n" * 20 + ANSWERS * 3,
        "name,town\nAnn,York\nBo,Leeds\nMary Ann Smith,Hull",
    ],
)
def test_what_could_be_data_is_read(written, text):
    header, *rows = [row for row in csv.reader(io.StringIO(text)) if row]
    data = source(written(text))
    assert data.header == tuple(header)
    assert data.known_rows == len(rows)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (TABLE + ",17,42", "17 42"),
        (TABLE + "Total,16,41", "Total 16 41"),
        (TABLE + "Total,30,90", "Total 30 90"),
        (TABLE + "\nMean,5,10", "Mean 5 10"),
        (TABLE + GROUPS + "Yhteensä,34,84", "Yhteensä 34 84"),
        (TABLE + "Counts are provisional,,", "Counts are provisional"),
        (TABLE.replace("c,", "Subtotal,8,23\nc,"), "Subtotal 8 23"),
        (TABLE + "Source of pain unclear,5,", "Source of pain unclear 5"),
        (HEAD + "e,mg,count\n" + GROUPS, "e mg count"),
        ("Q1,Q2\nView of the plan,Place of residence\n" + ANSWERS, "View of the plan Place"),
        ("Q1,Q2\nOpinion,Residence\n" + ANSWERS, "Opinion Residence"),
        ("Q1,Q2\n" + ANSWERS + "Total,24", "Total 24"),
        (TABLE + "Total,4,", "Total 4"),
        (TABLE + "Total patients,12,", "Total patients 12"),
        (TABLE + "N =,42,", "N = 42"),
        (TABLE + "Stand,01.03.2024,", "Stand 01.03.2024"),
        ("Q1,Q2\n" + ANSWERS + "Number of answers,24", "Number of answers 24"),
        ("x,y\n1,2\n3,4\n\nu,v\n5,6\n7,8\n9,10", "u v"),
        ("1,20,3\n2,20,4\n3,20,9", "1 20 3"),
    ],
)
def test_a_doubtful_row_is_quoted_and_rows_settles_it(written, text, row):
    with pytest.raises(OddsmithError, match=f"'{row}.*rows="):
        source(written(text))
    lines = text.splitlines()
    assert source(written(text), rows=(1, len(lines))).known_rows == sum(map(bool, lines)) - 1


def test_rows_says_where_the_table_is(written):
    path = written("\n\nx,y\n1,2\n\n" + TABLE + ",17,42\nand,more,cells,here")
    assert everything(source(path, rows=(6, 10))) == EXPECTED
    assert everything(source(path, rows=(3, 4))) == {"x": [1], "y": [2]}
    assert column(source(path, rows=(8, 9), header=False), "x2") == [12, 11]
    with pytest.raises(OddsmithError, match=r"empty.*rows="):
        source(path, rows=(50, 60))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_rows_of_a_streamed_file(saved, small_pieces, end):
    path = saved(end.join(["junk"] * 3000 + ["x,y", *(f"{at},1" for at in range(9000)), "junk"]))
    assert column(source(path, rows=(3001, 9001)), "x") == list(range(6000))


@pytest.mark.parametrize("title", ["", "Deaths\n\n"])
def test_no_header(written, title):
    found = everything(source(written(title + GROUPS), header=False))
    assert found == dict(zip(["x0", "x1", "x2"], EXPECTED.values(), strict=True))


@pytest.mark.parametrize("labels", ["Response,Response", "Do you agree?,Home"])
def test_a_survey_of_words_alone(written, labels):
    assert source(written(f"Q1,Q2\n{labels}\n{ANSWERS}")).known_rows == 24


def test_units_passes_over_every_row_of_labels(written):
    path = written(HEAD + "Group,Deaths,Patients\n,count,count\n" + GROUPS)
    assert everything(source(path, units=True)) == EXPECTED


def test_a_name_that_recurs_takes_its_heading(written):
    path = written(
        "id,Before,,After,,Sex,Ill\n,sys,dia,sys,dia,Response,Response\n1,2,3,4,5,m,0\n"
        + "2,3,4,5,6,f,1\n" * 3
    )
    names = ("id", "Before sys", "Before dia", "After sys", "After dia", "Sex", "Ill")
    assert source(path).names == names


def test_a_subtotal_deep_in_a_streamed_file_is_never_data(saved, small_pieces):
    path = saved(TABLE + GROUPS * 999 + "Subtotal,17000,42000\n" + GROUPS * 1000)
    with pytest.raises(OddsmithError, match="Subtotal 17000 42000"):
        column(path, "n")


def test_sums_below_a_streamed_file_are_never_data(saved, small_pieces):
    with pytest.raises(OddsmithError, match="17000 42000"):
        column(saved(HEAD + GROUPS * 1000 + ",17000,42000"), "n")


def test_no_header_keeps_a_first_row_with_gaps(written):
    assert column(source(written(",4,\n" + GROUPS), header=False), "x1") == [4, 3, 5, 7, 2]


def test_an_empty_workbook(tmp_path):
    with pytest.raises(OddsmithError, match="is empty"):
        source(as_workbook(tmp_path / "a.xlsx", ""))


def test_merged_cells(tmp_path):
    text = "Baseline,,ill\nage,dose,\n71,1,1\n,2,0\n,3,1\n66,4,0\n,,\n,5,1"
    path = as_workbook(tmp_path / "a.xlsx", text, ["A1:B1", "C1:C2", "A3:A5", "A6:A7", "B6:B7"])
    expected = {"age": [71, 71, 71, 66, None], "dose": [1, 2, 3, 4, 5], "ill": [1, 0, 1, 0, 1]}
    assert everything(path) == expected


@pytest.mark.skipif(not shutil.which("soffice"), reason="Needs LibreOffice.")
def test_merged_cells_of_older_and_other_workbooks(tmp_path):
    path = as_workbook(tmp_path / "a.xlsx", "\nage,ill\n71,1\n,0\n66,1", ["A3:A4"])
    for suffix in ("xls", "ods"):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        subprocess.run(["soffice", profile, "--convert-to", suffix, path], cwd=tmp_path, check=True)
    assert column(tmp_path / "a.xls", "age") == [71, 71, 66]
    with pytest.raises(OddsmithError, match=r"merged.*xlsx"):
        source(tmp_path / "a.ods")


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("options", [{}, {"delimiter": " "}])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("g y n", "{g} {y} {n}"),
        ("     g  y  n", " [{at},] {g} {y} {n}"),
        ("   g   y   n", "{g:>4}{y:>4}{n:>4}  "),
        ('"g" "y" "n"', '"{at}" "{g}" {y} {n}'),
        ("      g y  n", "{at:<5} {g} {y} {n:>2}"),
        ("Deaths in each of four groups\n\ng  y  n\n-- --- --", "{g}  {y}  {n}\r"),
        ("The SAS System\n\ng  y  n\n", "{g}  {y}  {n}"),
    ],
)
def test_columns_parted_by_spaces(saved, small_pieces, header, row, options, copies):
    rows = enumerate([*zip(*EXPECTED.values(), strict=True)] * copies, 1)
    lines = [row.format(at=at, g=g, y=y, n=n) for at, (g, y, n) in rows]
    found = everything(source(saved("\n".join([header, *lines])), **options))
    assert found == {name: cells * copies for name, cells in EXPECTED.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "home town   n\nNew York    3\nLeeds       4\n",
            {"home town": ["New York", "Leeds"], "n": [3, 4]},
        ),
        ('x n\n"a  b" 3\n"c, d" 4\n', {"x": ["a  b", "c, d"], "n": [3, 4]}),
        ('"x","n"\n"1",5,3\n"2",6,4\n', {"x": [5, 6], "n": [3, 4]}),
        ('"x" "n"\n"a, b" 3\n"c, d" 4\n', {"x": ["a, b", "c, d"], "n": [3, 4]}),
        ("  group outcome\ncontrol    died\n", {"group": ["control"], "outcome": ["died"]}),
        ("g y\n" + "a no\n" * 9, {"g": ["a"] * 9, "y": ["no"] * 9}),
        ("  x n\n1 5 3\n2 6 4\n3 7 5\n\nSource: lab", {"x": [5, 6, 7], "n": [3, 4, 5]}),
        ("x n\n1,5 3\n2,5 4\n", {"x": [1.5, 2.5], "n": [3, 4]}),
        ("town\nNew York\nSan Jose\n", {"town": ["New York", "San Jose"]}),
        ("home town\nNew York\nSan Jose\n", {"home town": ["New York", "San Jose"]}),
        ("dose\n10 mg\n20 mg\n", {"dose": ["10 mg", "20 mg"]}),
        ("     [,1] [,2]\n[1,]    5    3\n[2,]    6    4\n", {"[,1]": [5, 6], "[,2]": [3, 4]}),
        ("x\n1 200\n2 500\n", {"x": [1200, 2500]}),
        (
            "my site,my dose\nSite 1,3\nSite 2,4\n\n",
            {"my site": ["Site 1", "Site 2"], "my dose": [3, 4]},
        ),
        ("My title\nx, n\n1, 3\n2, 4\n\n", {"x": [1, 2], "n": [3, 4]}),
    ],
)
def test_spaces_within_cells(saved, text, expected):
    assert everything(saved(text)) == expected


def test_the_csv_modules_field_limit_is_restored(saved):
    limit = csv.field_size_limit()
    assert column(saved(f"x,y\n{'a' * (limit + 1)},1\nb,2\n"), "y") == [1, 2]
    assert csv.field_size_limit() == limit


def test_a_gap_in_an_aligned_table_moves_no_cell(saved):
    with pytest.raises(OddsmithError, match=r"Row 2 .* has 2 cells"):
        source(saved("x  y  n\n1  2  3\n4     6\n7  8  9\n"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["15.52%", "-3 %", "NA", "100%"], [15.52, -3, None, 100]),
        (["15,5\u00a0%", "3\u00a0%"], [15.5, 3]),
    ],
)
def test_percentages(saved, cells, expected):
    assert column(saved("x;y\n" + "".join(f"{cell};1\n" for cell in cells)), "x") == expected
    assert column({"x": cells}, "x") == expected


@pytest.mark.parametrize("before", [2, 5000])
def test_a_bare_number_among_percentages_is_refused(saved, small_pieces, before):
    with pytest.raises(OddsmithError, match=r"'15%'|'0\.15'"):
        column(saved("x,y\n" + "15%,1\n" * before + "0.15,1\n" * before), "x")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "codes", [("7", "8", "07"), ("3", "250.1", "250.10"), ("1.25", "2.50", "2.5")]
)
def test_codes_stay_apart_however_late_they_appear(saved, small_pieces, codes, order):
    rows = [f"{code},{y}\n" for code in codes for y in (0, 1, 1) * 2000][::order]
    path = saved("".join(["x,y\n", *rows]))
    assert len(quietly(om.fit, "y ~ C(x)", path).coef) == 3
    assert "3 clusters" in str(quietly(om.fit, "y ~ 1", path, cluster="x"))


def test_a_rare_code_in_a_long_column_of_text():
    cells = ["7", "8"] * 40_000
    cells[2000:2002] = ["07", "07"]
    assert len(quietly(om.fit, "y ~ C(x)", {"x": cells, "y": [0, 1, 1, 0] * 20_000}).coef) == 3


def test_predict_gives_a_result_for_each_row_of_data(written):
    path = written("dose,n,dead\n0,20,2\n1,20,3\n2,20,4\n3,20,9\nTotal,80,18\n\nSource:,the lab,")
    model = om.fit("dead ~ dose", path, trials="n")
    assert model.coef["dose"] == pytest.approx(0.6902386077)  # From statsmodels.
    assert len(model.predict(path)) == 4


@given(st.text("al,", max_size=9), st.sampled_from([b"all", b"al,a"]))
def test_the_quick_search_agrees_with_python(text, word):
    assert contains_word(text.encode(), word) == (word in text.encode())
