import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from app.driver import FLAGS, Server, Tab


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("uploads")) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop("There is no chromium on PATH. On Debian: apt install chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def tab(browser, server, tmp_path):
    """A new tab, which must neither err nor ask anything of another address."""
    context, trouble = browser.new_context(viewport={"width": 1366, "height": 768}), []
    own = ("data:", "blob:", server.address)
    context.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent.url))
    context.on("console", lambda message: trouble.append(message.text))
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on("dialog", lambda dialog: trouble.append(dialog.message))
    yield Tab(context.new_page(), server.address, tmp_path)
    context.close()
    assert not trouble
    assert not server.log()
