"""The report, in a real browser."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from support.commands import cli
from support.explanations import breakdown, explained, explanation
from support.hosts import require
from support.records import HOST, store_case
from support.stores import saved
from trainmark.schema.readings import HostReading

HOSTILE = "</script><img src=x onerror=alert(1)><a href='//x'>"
FOLDER = "trainmark-results"


@pytest.fixture
def open_report():
    require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        troubles = []

        def opened(width):
            assert cli("report", "--output=report.html").returncode == 0
            page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
            page.on("pageerror", lambda error: troubles.append(error))
            page.on("console", lambda said: said.type == "error" and troubles.append(said.text))
            page.on("request", lambda asked: asked.url[:4] == "file" or troubles.append(asked.url))
            page.goto(Path("report.html").absolute().as_uri())
            return page

        yield opened
        browser.close()
    assert not troubles


def store_everything():
    store_case(FOLDER, [80, 81], run="older")
    store_case(FOLDER, [100, 101], sensors=(HostReading(host="a", seconds=1, cpu_joules=9),))
    store_case(FOLDER, [120, 121], case={"batch_size": 20, "global_batch_size": 20})
    store_case(FOLDER, [180, 181], case={"devices": 2, "global_batch_size": 20})
    store_case(FOLDER, [300, 301], case={"precision": "bf16"}, label=HOSTILE)
    store_case(FOLDER, [50, 51], case={"framework": "jax"}, environment=replace(HOST, host=HOSTILE))
    store_case(FOLDER, [1], case={"framework": "paddle"}, status="failed", reason=HOSTILE)


@pytest.mark.parametrize("width", [1280, 380])
def test_every_section_is_drawn_offline_and_fits_the_screen(open_report, width):
    store_everything()
    page = open_report(width)
    expect(page.locator("#findings")).to_contain_text("is fastest at 300 samples/s, 66% ahead of")
    expect(page.locator("#findings")).to_contain_text("The lead is beyond noise")
    assert page.locator("h2").count() == 13
    for chart in page.locator(".chart").all():
        chart.scroll_into_view_if_needed()
        expect(chart.locator(".trace").first).to_be_attached(timeout=30_000)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img, .chart a").count() == 0
    expect(page.locator("#failures")).to_contain_text(HOSTILE)
    expect(page.locator("#section-1")).to_contain_text(HOSTILE)


def test_an_explanation_stays_text_and_fits_a_phone(open_report):
    ranks = breakdown([(1, 0.6)], [("a" * 90, 0.3)], forward=0.9)
    saved(FOLDER, explained(explanation(ranks, source={1: HOSTILE + "b" * 90})))
    page = open_report(390)
    expect(page.locator("#explanations")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_table_sorts_and_filters_and_no_section_is_empty(open_report):
    for framework, rates in {"torch": [90, 110], "jax": [900, 1100], "paddle": [950, 1000]}.items():
        store_case(FOLDER, rates, case={"framework": framework})
    page = open_report(1280)
    expect(page.locator("#findings")).to_contain_text("within noise")
    assert not {"Scaling", "History", "Batch size"} & set(page.locator("h2").all_inner_texts())
    frameworks = page.locator("tbody td:nth-child(2)")
    page.get_by_role("button", name="Samples/s").click()
    expect(frameworks).to_have_text(["jax", "paddle", "torch"])
    page.get_by_label("Filter").fill("LENET pad")
    expect(frameworks).to_have_text(["paddle"])
    page.locator("summary").click()
    expect(page.locator("code")).to_contain_text("trainmark run lenet --framework paddle")
