"""The app's three speeds, as a user meets them in Chromium.

    python -m benchmarks.app_speed [--rows 100000] [--runs 5]

Times in the browser are by its own clock, from the user's action until the result is on the page.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

SETTLED = "main[aria-busy=false]"
# Notes when the user last acted, and when the screen was next complete.
STOPWATCH = """
const now = () => performance.timeOrigin + performance.now();
for (const type of ["click", "pointermove"]) {
  addEventListener(type, () => (sessionStorage.acted = now()), true);
}
new MutationObserver(() => (sessionStorage.shown = now()))
  .observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""


@contextmanager
def running(*arguments: str) -> Iterator[str]:
    command = [sys.executable, "-m", "oddsmith", "app", "--no-browser", *arguments]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def start_seconds() -> float:
    began = time.perf_counter()
    with running() as address:
        build_opener(ProxyHandler({})).open(address).read()
        return time.perf_counter() - began


def write_rows(path: Path, n: int) -> None:
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(50, 10, (n, 5)).round(2)).add_prefix("x")
    rows["group"] = random.choice(["a", "b", "c"], n)
    rows["y"] = (random.logistic(size=n) < 0.05 * (rows.x0 - rows.x1) - 1).astype(int)
    rows.to_csv(path, index=False)


def last_seconds(page: Page) -> float:
    page.wait_for_selector(SETTLED)
    return page.evaluate("sessionStorage.shown - sessionStorage.acted") / 1000


def drag_seconds(page: Page, steps: int) -> Iterator[float]:
    page.get_by_role("link", name="Explore", exact=True).click()
    page.get_by_label("Outcome", exact=True).select_option("y")
    handle = page.locator(".threshold text").first
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    for step in range(steps):
        before = page.inner_text("#odds")
        page.mouse.move(box["x"] + (-30 if step % 2 else 60) + step % 20, box["y"])
        yield last_seconds(page)
        assert page.inner_text("#odds") != before
    page.mouse.up()


def fit_seconds(page: Page, runs: int) -> Iterator[float]:
    """Each model differs from those before, so that none is remembered."""
    for run in range(runs):
        page.get_by_role("link", name="Model", exact=True).click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_label("Rise in x0").fill(str(run + 2))
        page.get_by_label("Rise in x0").blur()
        page.wait_for_selector(SETTLED)
        page.get_by_role("button", name="Fit the model").click()
        page.wait_for_selector("figure img")
        yield last_seconds(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    starts = [start_seconds() for _ in range(options.runs)]
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_rows(data := Path(folder) / "rows.csv", options.rows)
        with running(str(data)) as address:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.add_init_script(STOPWATCH)
            page.goto(address)
            drags = list(drag_seconds(page, 4 * options.runs))
            fits = list(fit_seconds(page, options.runs))
    print("| Step | Target | Median | Slowest |\n|---|---|---|---|")
    for step, target, times in (
        ("Start", 3, starts),
        ("Drag a threshold", 0.15, drags),
        ("Fit, with the finding and the forest plot", 1, fits),
    ):
        print(f"| {step} | {target} s | {statistics.median(times):.3f} s | {max(times):.3f} s |")


if __name__ == "__main__":
    main()
