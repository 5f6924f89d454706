"""Options are checked, and globs find the files that people mean."""

import pytest

import oddsmith as om


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"header": 0}, "Give True, or False"),
        ({"rows": (0, 4)}, "counted from 1"),
        ({"rows": (5, 4)}, "first and last line"),
        ({"rows": 3}, "first and last line"),
        ({"rows": (1, 2)}, "does not apply"),
        ({"header": False}, "--no-header. does not apply"),
        ({"missing": {"aeg": 9}}, "names 'aeg'.*Did you mean 'age'"),
        ({"missing": {"age": {"x": 9}}}, "where a code belongs"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(om.OddsmithError, match=message):
        om.source({"age": [1, 2]}, **options)


@pytest.mark.parametrize(
    ("pattern", "ages"),
    [
        ("Study [2024]/*.csv", "1 to 2"),
        ("Study [2024]/wave[2-9].csv", "2"),
        ("*[2024]/wave1.csv", "1"),
        ("Study [2024]/**/*.csv", "1 to 2"),
    ],
)
def test_a_glob_in_a_folder_with_brackets_and_an_owner_file(tmp_path, pattern, ages):
    files = {"Study [2024]/wave1.csv": 1, "Study [2024]/wave2.csv": 2, "Study 2/wave1.csv": 9}
    for name, age in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"age,ill\n{age},0\n")
    (tmp_path / "Study [2024]/~$wave1.csv").write_bytes(b"\x05owner\0\0\0")
    assert om.inspect(tmp_path / pattern)["values"][0] == ages
