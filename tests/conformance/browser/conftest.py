"""Without Playwright or Chromium these tests fail; they never skip."""

import pytest

from tests.support.reports import chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a report. Any request, dialog, script error or refusal by the CSP fails the test."""
    opened, trouble = [], []

    def open_page(path, width=1200, **settings):
        page = browser.new_page(viewport={"width": width, "height": 900}, **settings)
        opened.append(page)
        page.on("request", lambda each: each.url == path.as_uri() or trouble.append(each.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in opened:
        page.close()
    assert trouble == []
