"""Reading back what a figure shows."""

from decimal import Decimal
from itertools import combinations

import numpy as np
from matplotlib.text import Text

import oddsmith as om
from answers import IRIS_FILE, IRIS_FORMULA, dataset, quietly

HOSTILE = ["<script>alert(1)</script>", "=1+1", "$x_1$", "[red]", "50% & up", "_a", r"$\bad{$"]


def iris_model(**options):
    return quietly(om.fit, IRIS_FORMULA, IRIS_FILE, **options)


def birthwt():
    data = dataset("MASS", "birthwt")
    return data.assign(race=data["race"].map({1: "white", 2: "black", 3: "other"}))


def birthwt_model(formula="low ~ age + lwt + race + smoke", **options):
    return quietly(om.fit, formula, birthwt(), **options)


def hostile_model():
    rows = range(20 * len(HOSTILE))
    data = {"$g$": [HOSTILE[i % len(HOSTILE)] for i in rows], "y": [i % 3 == 0 for i in rows]}
    return om.fit("y ~ `$g$`", data)


def texts(figure):
    return [each.get_text() for each in figure.findobj(Text) if each.get_text()]


def points(ax, marker):
    """The x and y of every mark of one shape."""
    return [xy for line in ax.lines if line.get_marker() == marker for xy in line.get_xydata()]


def misplaced(figure):
    """Texts that overlap another, or run off the figure."""
    figure.draw_without_rendering()
    shown = []
    for ax in figure.axes:
        shown += [*ax.texts, ax.xaxis.label, ax.yaxis.label]
        shown += ax.get_legend().get_texts() if ax.get_legend() else []
        low, high = sorted(ax.get_xlim())
        shown += [each for each in ax.get_xticklabels() if low <= each.get_position()[0] <= high]
    boxes = [(x.get_text(), x.get_window_extent().padded(-0.7)) for x in shown if x.get_text()]
    page = figure.bbox
    outside = [a for a, box in boxes if not (page.contains(*box.p0) and page.contains(*box.p1))]
    return outside + [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)]


def narrow_data():
    """A column from 1.005 to 1.025, whose odds ratio per unit is too large for a float."""
    random = np.random.default_rng(0)
    gravity, male = np.linspace(1.005, 1.025, 2000), random.random(2000) < 0.5
    stones = random.logistic(size=2000) < 1000 * (gravity - 1.015)
    return {"stones": stones, "gravity": gravity, "male": male}


def narrow_model(formula="stones ~ gravity"):
    return quietly(om.fit, formula, narrow_data())


def exp_text(log):
    """e to a power, by decimal arithmetic."""
    return f"{Decimal(float(log)).exp():.2e}"
