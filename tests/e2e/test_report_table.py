"""The report's table of results, in a real browser."""

from playwright.sync_api import expect

from support.browser import batch, browser, column, opened, press
from support.nights import A100, H100, date_of, failed_start, night
from support.outputs import result
from trainmark.reporting.html.page import report_page

__all__ = ["browser", "opened"]

# Each row is known by its rate, or by its status.
FOUND = {
    "batch 32": "101 105",
    "batch 3": "",
    "batch 320": "102",
    "--batch-size 32": "101 105",
    "batch size 1,024": "107",
    "batch_size=32 bf16": "105",
    "32": "101 105",
    "fp32 batch 32": "101",
    "failed": "oom timeout",
    "failed H100": "oom",
    "oom": "oom",
    "unsupported": "unsupported",
    "2 devices": "103",
    "torch 2 devices": "103",
    "2 devices, batch 10": "103",
    "--devices 2": "103",
    "2 GPUs": "103",
    "12 devices": "104",
    "3 devices": "",
    "1 device jax": "106",
    "H100": "103 105 oom",
    "a100": "104",
    "node-1": "103",
    "node-10": "104",
    "nightly": "101",
    "night": "101 102",
    "2.12": "105",
    "torch 2.12.1": "105",
    "torch 2.1": "",
    date_of(6): "106",
    "2026-02": "107",
    "lr 1e-5": "106",
    "LENET pad": "107",
    "warning": "107",
    "throttled": "107",
    "c++ (": "",
}


def test_the_filter_finds_the_rows_that_its_words_mean(opened):
    old = {"versions": {"torch": "2.12.1"}}
    page = opened(
        night(1, 101, case=batch(32), label="nightly"),
        night(2, 102, case=batch(320), label="nightly-2"),
        night(3, 103, case=batch(10, devices=2), gpu=H100, host="node-1"),
        night(4, 104, case=batch(10, devices=12), gpu=A100, host="node-10"),
        night(5, 105, case=batch(32, precision="bf16"), gpu=H100, machine=old),
        night(6, 106, case={"framework": "jax", "lr": 1e-5}),
        night(40, 107, case=batch(1024, framework="paddle"), warnings=("throttled: a fan failed",)),
        failed_start(7, case={"device": "gpu"}, status="oom"),
        failed_start(8, case={"seed": 1}, status="timeout"),
        failed_start(9, case={"seed": 5}, status="unsupported", reason="it failed to import"),
    )
    expect(page.locator("#findings")).to_contain_text("2 cases failed")
    rates, found = column(page, "Samples/s"), {}
    for words in FOUND:
        page.get_by_label("Filter").fill(words)
        found[words] = " ".join(sorted(rates.all_inner_texts()))
    assert found == FOUND
    expect(page.locator("#count")).to_have_text("0 of 10 results")


def test_no_two_rows_look_alike_even_on_a_phone(opened):
    cases = [{}, {"lr": 0.5}, {"lr": 0.50000001}, {"loss_scale": 128.0}, {"shuffle_buffer": 7}]
    cases += [batch(10, devices=2), {"nodes": 2, "global_batch_size": 20}]
    flags = [{"memory_cap": "2G"}, {"python": "torch=/opt/python"}, {"revision": "v2"}]
    page = opened(
        *(failed_start(0, host, case=case) for case in cases for host in "ab"),
        *(failed_start(0, "a", flags=each, run_id=str(each)) for each in flags),
        width=390,
    )
    assert len(set(column(page, "Case").all_inner_texts())) == 17


def test_figures_keep_their_format_and_sort_by_value_with_the_best_first(opened):
    results = [
        result(case={"framework": "torch"}, perplexity=120.0, tokens_per_second=900.0),
        result(case={"framework": "jax"}, perplexity=81.26, tokens_per_second=3200.0),
        result(case={"framework": "paddle"}),
    ]
    page = opened(html=report_page(results))
    for heading, cells in (
        ("Perplexity", ["81.3", "120", ""]),
        ("Tokens/s", ["3,200", "900", ""]),
        ("Tokens/s", ["900", "3,200", ""]),
    ):
        press(page.get_by_role("button", name=heading))
        expect(column(page, heading)).to_have_text(cells)


def test_a_rows_command_is_copied_from_the_keyboard(opened):
    page = opened(night(0, 100, flags={"memory_cap": "2G", "python": "torch=/my env/python"}))
    press(page.locator("#results summary"))
    command = page.locator("#results code").inner_text()
    for part in ("trainmark run lenet", "--memory-cap 2G", "--python 'torch=/my env/python'"):
        assert part in command
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_focused()
    press(page.get_by_label("Filter"), "Control+V")
    expect(page.get_by_label("Filter")).to_have_value(command)


def test_a_long_table_says_how_many_rows_are_left_and_shows_them(opened):
    page = opened(*(night(n, 100) for n in range(130)))
    expect(column(page, "Case")).to_have_count(100)
    press(page.get_by_role("button", name="Show more (30 rows left)"))
    expect(column(page, "Case")).to_have_count(130)
    expect(page.locator("#results summary").nth(100)).to_be_focused()
