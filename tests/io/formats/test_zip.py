import zipfile

import pytest

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA


def test_a_file_alone_in_a_zip_is_read_as_it_is(tmp_path):
    path = tmp_path / "iris.csv.ZIP"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(IRIS_FILE, "data/iris.csv")
        archive.writestr("__MACOSX/._iris.csv", "")
    assert om.fit(IRIS_FORMULA, path).coef == om.fit(IRIS_FORMULA, IRIS_FILE).coef
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(om.OddsmithError, match=r"'notes\.txt', and must hold just one file"):
        om.fit(IRIS_FORMULA, path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(om.OddsmithError, match="Cannot read"):
        om.fit(IRIS_FORMULA, path)
