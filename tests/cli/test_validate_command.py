import json

import pytest

import oddsmith as om
from answers import IRIS_FILE, quietly
from oddsmith.cli import main
from simulated import table

FORMULA = "(species == 'virginica') ~ sepal_length + sepal_width"


@pytest.mark.parametrize(
    ("options", "build", "settings", "how"),
    [
        ("validate", "fit", {}, {}),
        ("validate --bootstrap 20 --seed 3", "fit", {}, {"bootstrap": 20, "seed": 3}),
        ("validate --level 0.8 --folds 2", "fit", {}, {"level": 0.8, "folds": 2}),
        ("validate --method firth --folds 3", "fit", {"method": "firth"}, {"folds": 3}),
        (
            "find --min-share 0.3 --folds 2 --seed 1",
            "find_conditions",
            {"min_share": 0.3},
            {"folds": 2, "seed": 1},
        ),
        ("score --max-points 1 --bootstrap 10", "risk_score", {"max_points": 1}, {"bootstrap": 10}),
        ("scorecard --validate --max-bins 2 --seed 2", "scorecard", {"max_bins": 2}, {"seed": 2}),
    ],
)
def test_json_holds_what_python_gives(options, build, settings, how, capsys):
    command, *rest = options.split()
    assert main([command, IRIS_FILE, FORMULA, "--json", *rest]) == 0
    model = quietly(getattr(om, build), FORMULA, IRIS_FILE, **settings)
    printed = json.loads(capsys.readouterr().out)
    assert printed["validation"] == quietly(model.validate, **how).to_dict()
    assert printed["n"] == 150


def test_validation_with_imputation(tmp_path, capsys):
    data, path = table(), tmp_path / "gaps.csv"
    data.assign(x=data["x"].mask(data.index % 6 == 0)).to_csv(path, index=False)
    flags = "--impute --imputations 2 --seed 4 --folds 2 --level 0.8 --json"
    assert main(["validate", str(path), "y ~ x + z", *flags.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    model = quietly(om.fit, "y ~ x + z", path, impute=om.Impute(2, seed=4))
    assert printed["validation"] == quietly(model.validate, folds=2, seed=4, level=0.8).to_dict()
    assert printed["n"] == len(data)


def test_the_text_ends_with_the_validation(capsys):
    assert main(["validate", IRIS_FILE, FORMULA]) == 0
    assert "10-fold cross-validation" in capsys.readouterr().out.split("Corrected", 1)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds 1", "folds is a whole number"),
        ("--folds 3 --bootstrap 20", "not both"),
    ],
)
def test_a_wrong_option_is_one_message(options, message, capsys):
    assert main(["validate", IRIS_FILE, FORMULA, *options.split()]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
