"""A word is read as it was written, or the file is refused with both readings."""

import pytest

import oddsmith as om

JAPANESE = (
    "東京 はい いいえ 男 女 男性 大阪 京都 有 無 あり 死亡 北海道 カナ ｶﾅ 内科 A型 10mg錠 田中 鬱"
)
WESTERN = "España Größe Créé €uro café São él École ÉTÉ AÇÃO µg °C O’Brien it’s “yes” 18–24 £x cœur"


def file_of(saved, word, encoding, repeats):
    return saved(("place,ill\n" + f"{word},1\nother,0\n" * repeats).encode(encoding))


def levels(data):
    return om.inspect(data)["values"][0]


@pytest.mark.parametrize("repeats", [1, 5, 100])
@pytest.mark.parametrize("word", JAPANESE.split())
def test_shift_jis_is_never_garbled(saved, word, repeats):
    path = file_of(saved, word, "cp932", repeats)
    try:
        found = levels(path)
    except om.OddsmithError as error:
        found = str(error)
        assert repr(word.encode("cp932").decode("cp1252")) in found
        assert "--encoding cp932" in found
    assert word in found
    assert word in levels(om.source(path, encoding="cp932"))


@pytest.mark.parametrize("repeats", [1, 5, 100])
@pytest.mark.parametrize("word", WESTERN.split())
def test_windows_1252_needs_no_option(saved, word, repeats):
    assert word in levels(file_of(saved, word, "cp1252", repeats))


def test_accents_that_pass_for_rare_kanji_are_never_read_so(saved):
    try:
        found = " ".join(om.source(saved("Größe\n1\n".encode("cp1252"))).names)
    except om.OddsmithError as error:
        found = str(error)
    assert "Größe" in found
