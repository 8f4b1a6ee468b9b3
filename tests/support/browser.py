"""The report in a real browser, which the tests of one file share."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.hosts import require
from support.nights import results_of
from trainmark.reporting.html.page import report_page

HOSTILE = "</script><img src=x onerror=alert(1)><a href='//x'>%{y}"
LONG_PATH = "projects/" + "a_folder_with_a_very_long_name/" * 3 + "train.py:build"


# Not for the session: Playwright's event loop would be in the way of other files' own.
@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield launched
        launched.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report of lists of records, offline. Any error or request fails the test."""
    troubles, context = [], browser.new_context(offline=True)

    def open_it(*records, width=1280, html=None):
        path = tmp_path / "report.html"
        path.write_text(html or report_page(results_of(*records)))
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda said: said.type == "error" and troubles.append(said.text))
        page.on("request", lambda asked: asked.url[:4] == "file" or troubles.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield open_it
    context.close()
    assert not troubles


def drawn(figure):
    """Its plot, once Plotly has drawn it."""
    plot = figure.locator(".plot")
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".trace").first).to_be_attached(timeout=30_000)
    return plot


def traces(figure):
    return drawn(figure).evaluate("plot => plot.data")


def press(control, key="Enter"):
    control.focus()
    control.page.keyboard.press(key)


def column(page, heading):
    """The cells of the table of results."""
    number = page.locator("#results th").all_inner_texts().index(heading) + 1
    return page.locator(f"#results tbody td:nth-child({number})")


def batch(size, **more):
    return {"batch_size": size, "global_batch_size": size * more.get("devices", 1), **more}
