import pytest

from app.driver import Server, Tab
from chromium import launched


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("uploads")) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    yield from launched()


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
