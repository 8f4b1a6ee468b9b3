"""The report's table takes its columns from the table of metrics, in a real browser."""

import shutil

from playwright.sync_api import expect, sync_playwright

from support.hosts import require
from support.outputs import result
from trainmark.reporting.html.page import report_page


def test_figures_are_drawn_in_their_format_and_sort_by_value_with_the_best_first():
    results = [
        result(case={"framework": "torch"}, perplexity=120.0, accuracy=0.095),
        result(case={"framework": "jax"}, perplexity=81.26, accuracy=0.5),
        result(case={"framework": "paddle"}),
    ]
    require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.set_content(report_page(results))
        headings = page.locator("th").all_inner_texts()
        for heading, best_first in (
            ("Perplexity", ["81.3", "120", ""]),
            ("Accuracy", ["50.00%", "9.50%", ""]),
        ):
            page.get_by_role("button", name=heading).click()
            cells = page.locator(f"tbody td:nth-child({headings.index(heading) + 1})")
            expect(cells).to_have_text(best_first)
        browser.close()
