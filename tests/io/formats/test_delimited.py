import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith.core.errors import OddsmithError
from oddsmith.io.open_source import source
from reading import column, everything

HEADER, ROWS = "name,dose,n\n", "año,1.5,3\nb,2.25,4\nc,0.5,5\n"
CLEAN = HEADER + ROWS
EXPECTED = {"name": ["año", "b", "c"], "dose": [1.5, 2.25, 0.5], "n": [3, 4, 5]}

FORMS = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: text.replace(",3", ', "3"').replace("b,", '"b",'),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed ends": lambda text: text.replace("3\n", "3\r\n").replace("4\n", "4\r"),
    "no last end": lambda text: text.rstrip(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.encode("cp1252"),
    "empty rows": lambda text: "\n" + text.replace("3\n", "3\n\n,,\n  \n") + ",,\n\n",
    "title": lambda text: "Trial, March\n\n" + text,
    "padded title": lambda text: "Trial,,\n,,\n" + text,
    "details": lambda text: "By,Ana\nRows,3\n\n" + text,
    "groups": lambda text: "Who,How much,\n" + text,
    "sep line": lambda text: "sep=,\n" + text,
    "last separator": lambda text: text.replace("\n", ",\n"),
    "total": lambda text: text + "Total,4.25,12\n",
    "note": lambda text: text + "\nSource: the clinic\n",
}


@pytest.mark.parametrize("copies", [1, 1000])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_it_was_saved_gives_the_clean_result(saved, small_pieces, form, copies):
    found = everything(saved(FORMS[form](HEADER + ROWS * copies)))
    assert found == {name: cells * copies for name, cells in EXPECTED.items()}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *(
            (word, "cp1252")
            for word in ("año", "Länge", "Größe", "café", "€uro", "é", "µg", "°C", "it’s", "ÉTÉ")
        ),
        *((word, "cp932") for word in ("女", "女性", "東京都と大阪府、京都府")),
        *((word, "utf-8") for word in ("é", "男", "Дом", "Ã")),
    ],
)
@pytest.mark.parametrize("before", [1, 5000])
def test_the_encoding_is_found_however_late_it_shows(saved, small_pieces, word, encoding, before):
    data = source(saved(("x,y\n" + "a,1\n" * before + f"{word},2\n").encode(encoding)))
    assert column(data, "x")[-1] == word
    assert len(data.notes) == (encoding != "utf-8")


def test_rows_passed_over_are_counted(saved, small_pieces):
    data = source(
        saved("Trial\n" + HEADER + (ROWS + ",,\n") * 900 + HEADER + ROWS + "Total,3829.25,10812\n")
    )
    assert len(column(data, "name")) == 2703
    assert sorted(data.notes) == [
        "Passed over 1 repeat of the header.",
        "Passed over 1 row above the header: 'Trial'.",
        "Passed over 1 row below the data: 'Total 3829.25 10812'.",
        "Passed over 900 empty rows.",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n#DIV/0!,#N/A\n1,2\n3,4\n", [None, 1, 3]),
        ("x,y\n,a\n1,b\n,c\n", [None, 1, None]),
        ("x,y\na,1\nb,2\nc,\n", ["a", "b", "c"]),
        ("x,y\nTotal,1\nb,2\nTotal,3\n", ["Total", "b", "Total"]),
        ("x,y\na,b\nc,d\n\ne,f\n", ["a", "c", "e"]),
        (",x\n0,5\n1,6\n", [5, 6]),
        ("x\n1\n\n2\n\n\n", [1, None, 2]),
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
        ("x,2019,2020\na,1,2\nb,3,4\n", ["a", "b"]),
        ('x,y\n5" pipe,1\n"a\nb",2\n', ['5" pipe', "a\nb"]),
        ("x,y\na;b,1\nc;d,2\n", ["a;b", "c;d"]),
    ],
)
def test_no_row_of_data_is_taken_for_anything_else(saved, text, expected):
    assert column(saved(text), "x") == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "d,1\n" + ROWS, "Row 4 .* has 2 cells"),
        (HEADER + ROWS * 2000 + "d,1,2,3\n", "Row 6,001 .* has 4 cells"),
        (CLEAN + "d\n", "Row 4 .* has 1 cell"),
        (CLEAN + '"d,1,2\n' + ROWS, "never closed"),
        (CLEAN + '"d,1,2\n' + ROWS + '"e",1,2\n', "never closed"),
        (HEADER + ",mg,count\n" + ROWS, "units.*--units"),
        (ROWS, "no header"),
        ("dose,dose\n1,2\n", "duplicate"),
        ("name;dose;n\na;1.234;0,5\n", "ambiguous"),
        (HEADER + ROWS * 2000 + "d,<5,2\n", "row 6,001 has the text '<5'"),
    ],
    ids=range(10),
)
def test_faults_are_named(saved, small_pieces, text, words):
    with pytest.raises(OddsmithError, match=words):
        column(saved(text), "dose")


def test_options(saved):
    text = (HEADER + "-,mg,count\n" + ROWS).replace(",", " ").encode("cp850")
    assert everything(source(saved(text), units=True, delimiter=" ", encoding="cp850")) == EXPECTED


def test_the_first_rows_decide_no_later_value(saved, small_pieces):
    data = source(saved("x,y,id\n" + "1,,1\n" * 5000 + f"1.5,a,{2**60 + 1}\n" + "1,,1\n" * 5000))
    assert [column(data, name)[5000] for name in data.names] == [1.5, "a", 2**60 + 1]


@given(
    st.lists(
        st.tuples(
            st.text('ab ,;"\n\té', max_size=8).map("<{}>".format), st.floats(allow_nan=False)
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([1, 300]),
)
def test_round_trip(saved, small_pieces, rows, delimiter, copies):
    rows = [("first", 0.5), *rows * copies]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("text", "number"), *rows])
    assert list(zip(*everything(saved(text.getvalue())).values(), strict=True)) == rows


@given(st.lists(st.sampled_from([*'a1.,;"\n\r \t\0é', "Total", "NA"]), max_size=30).map("".join))
def test_any_text_gives_a_result_or_a_message(saved, text):
    try:
        found = everything(saved(text))
    except OddsmithError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert len(set(map(len, found.values()))) == 1


@pytest.mark.parametrize("header", [HEADER, '"name","dose","n"\n'])
def test_joined_files_that_each_have_a_byte_order_mark(saved, small_pieces, header):
    found = everything(saved((header + ROWS * 300).encode("utf-8-sig") * 3))
    assert found == {name: cells * 900 for name, cells in EXPECTED.items()}


@pytest.mark.parametrize("before", range(8185, 8190))
def test_a_first_accent_at_the_edge_of_a_block(saved, small_pieces, before):
    cells = ["a" * before, "€", *"b" * 9000]
    assert column(saved("\n".join(["x", *cells])), "x") == cells


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["１２", "3", "　４０"], {}, [12, 3, 40]),
        (["１２．５", "－０．２５", "＋３", "ＮＡ"], {}, [12.5, -0.25, 3, None]),
        (["１，２３４．５", "￥２"], {}, [1234.5, 2]),
        (["１", "－", "９９", "99"], {"missing": ["－", "９９"]}, [1, None, None, None]),
        (["１９７０／０１／０３", "１９７０年１月４日"], {}, [2, 3]),
        (["Ａ群", "１群", "1群"], {}, ["Ａ群", "１群", "1群"]),
    ],
)
def test_full_width_values_are_read_as_the_usual_ones(saved, cells, options, expected):
    data = source(saved("x,y\n" + "".join(f"{cell},1\n" for cell in cells)), **options)
    assert column(data, "x") == expected


@pytest.mark.parametrize(("cell", "fault"), [("10²", "text '10²'"), ("１，２３４", "ambiguous")])
def test_other_unusual_digits_are_not_guessed_at(saved, cell, fault):
    with pytest.raises(OddsmithError, match=fault):
        column(source(saved(f"x,y\n1,1\n2,1\n{cell},1\n")), "x")
