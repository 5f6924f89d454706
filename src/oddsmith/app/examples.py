"""Data to try the app on: the irises, and two simulated studies."""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddsmith.app.choices import Axis, Choices, Recipe
from oddsmith.app.files import private_path
from oddsmith.app.workspace import Workspace
from oddsmith.core.batch import Array


def _iris(folder: Path) -> Workspace:
    axes = [Axis("petal_length", 5), Axis("petal_width", 1.7)]
    choices = Choices(
        recipe=Recipe("species", event="virginica", order=["setosa", "versicolor", "virginica"]),
        axes=axes,
    )
    return Workspace(Path(__file__).parent / "static" / "iris.csv", choices)


def _trial(folder: Path) -> Workspace:
    random, n = np.random.default_rng(1), 900
    age, bmi = random.normal(64, 10, n).clip(30, 94).round(), random.normal(27, 4.5, n).round(1)
    treated, smoker, hospital = random.random(n) < 0.5, random.random(n) < 0.3, np.arange(n) % 18
    log_odds = -1.2 + 0.05 * (age - 64) + 0.8 * (bmi >= 30) + 0.6 * smoker - 0.6 * treated
    log_odds += random.normal(0, 0.5, 18)[hospital]
    pain = np.digitize(log_odds + random.logistic(size=n), [-1.5, 0.3])
    columns = {
        "readmitted": np.where(random.logistic(size=n) < log_odds, "yes", "no"),
        "age": age.astype(int),
        "bmi": np.where(random.random(n) < 0.06, "", bmi.astype(str)),
        "treatment": np.where(treated, "drug", "control"),
        "sex": random.choice(["female", "male"], n),
        "smoker": np.where(smoker, "yes", "no"),
        "pain": np.array(["none", "mild", "severe"])[pain],
        "hospital": np.array([f"H{each + 1:02}" for each in hospital]),
    }
    return _written(
        folder,
        "simulated_trial.csv",
        columns,
        Recipe("readmitted", event="yes", order=["no", "yes"]),
    )


def _loans(folder: Path) -> Workspace:
    random, n = np.random.default_rng(2), 4000
    income, debt = random.lognormal(3.7, 0.45, n).round(), random.beta(2, 5, n).round(2)
    years, late, home = random.geometric(0.15, n) - 1, random.poisson(0.6, n), np.arange(n) % 3
    log_odds = -2.6 - np.log(income / 40) + 3 * debt - 0.08 * years + 0.5 * late - 0.3 * home
    columns = {
        "status": np.where(random.logistic(size=n) < log_odds, "bad", "good"),
        "income": income.astype(int),
        "debt_ratio": debt,
        "years_employed": years,
        "late_payments": late,
        "home": np.array(["rented", "mortgaged", "owned"])[home],
    }
    recipe = Recipe("status", event="bad", order=["bad", "good"], goal="scorecard")
    return _written(folder, "simulated_loans.csv", columns, recipe)


def _written(folder: Path, name: str, columns: Mapping[str, Array], recipe: Recipe) -> Workspace:
    path = private_path(folder, name)
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return Workspace(path, Choices(recipe=recipe))


class Example(NamedTuple):
    title: str
    description: str
    open: Callable[[Path], Workspace]
    screen: str


EXAMPLES = {
    "iris": Example(
        "Irises", "150 flowers. See how odds ratios multiply into a probability.", _iris, "explore"
    ),
    "trial": Example(
        "A clinical trial", "900 simulated patients in 18 hospitals, with gaps.", _trial, "data"
    ),
    "loans": Example("Loans", "4,000 simulated borrowers, for a scorecard.", _loans, "data"),
}
