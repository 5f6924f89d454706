"""The real command in a process of its own, and a user's steps in a browser."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile


class Server:
    def __init__(self, folder, *arguments):
        self.folder, self._log = Path(folder), TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-m", "oddsmith", "app", "--no-browser", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | {"TMPDIR": str(folder)},
        )
        line = self.process.stdout.readline()
        assert line, self.log()
        self.address = line.split()[-1]

    def log(self):
        """What the server has written to standard error since the last look."""
        self._log.seek(0)
        text = self._log.read()
        self._log.truncate(0)
        self._log.seek(0)
        return text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=30)
        self._log.close()


class Tab:
    def __init__(self, page, address, downloads):
        self.page, self.downloads = page, Path(downloads)
        page.goto(address)
        self.settle()

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        return self

    def go(self, screen):
        self.page.get_by_role("navigation").get_by_role("link", name=screen).click()
        self.page.wait_for_url(f"**/{screen.lower()}")
        return self.settle()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.button(name).click()
        return self.settle()

    def example(self, key):
        self.page.click(f"[data-example={key}]")
        return self.settle()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def choose(self, label, words):
        self.field(label).select_option(label=words)
        return self.settle()

    def tick(self, *labels):
        for label in labels:
            self.field(label).click()
        return self.settle()

    def type(self, label, text):
        self.field(label).fill(text)
        self.field(label).blur()
        return self.settle()

    def upload(self, path):
        self.page.set_input_files("input[type=file]", path)
        return self.settle()

    def download(self, name):
        with self.page.expect_download() as started:
            self.button(name).click()
        path = self.downloads / started.value.suggested_filename
        started.value.save_as(path)
        self.settle()
        return path

    def text(self, selector="main"):
        return self.page.inner_text(selector)

    def rows(self, selector="main"):
        """The cells of the first of the library's tables there."""
        body = self.page.locator(f"{selector} .oddsmith-table tbody").first
        return body.evaluate("x => [...x.rows].map(row => [...row.cells].map(x => x.textContent))")
