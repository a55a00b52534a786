import pytest

from tests.support.browser import CHROMIUM, DESK, chromium


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if that has an error, or asks for anything but itself."""
    contexts, faults = [], []

    def visit(path, device=DESK, address="", **options):
        contexts.append(browser.new_context(**device, **options, offline=True))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda x: x.url.startswith(path.as_uri()) or faults.append(x.url))
        page.goto(path.as_uri() + address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
