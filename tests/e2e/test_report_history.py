"""Nights, hosts and failures in the report, in a real browser."""

import random
from dataclasses import replace

from playwright.sync_api import expect

from support.browser import batch, browser, drawn, opened, press, traces
from support.nights import A100, H100, date_of, failed_start, night, scored_night
from support.records import WORK

__all__ = ["browser", "opened"]


def test_a_drop_is_marked_with_its_levels_and_cause_and_a_failure_hides_no_night(opened):
    nights = [
        night(n, 850 if n >= 60 else 1000, machine={"versions": {"torch": version}})
        for n in range(90)
        for version in ["2.13.0" if n >= 60 else "2.12.1"]
    ]
    page = opened(*nights, night(90, 1, status="oom", reason="full", windows=()))
    said = f"15% slower since {date_of(60)}, when torch went from 2.12.1 to 2.13.0"
    expect(page.locator("#findings li").first).to_contain_text(said)
    press(page.locator("#findings a").first)
    figure = page.locator("#what-changed figure:target")
    expect(figure).to_contain_text(said)
    expect(drawn(figure).locator(".annotation")).to_have_text(["1,000", "850", "-15%"])
    assert drawn(figure).evaluate("plot => plot.layout.shapes.at(-1).x0").startswith(date_of(60))
    line, marks = traces(figure)
    assert (len(line["y"]), marks["x"], marks["y"]) == (90, [f"{date_of(90)} 02:00:00"], [850])
    press(figure.get_by_text("Figures", exact=True))
    expect(figure.locator("tbody tr")).to_have_count(91)
    expect(figure.locator("tbody tr").first).to_contain_text("node-a: full")


def test_of_twelve_cases_the_one_that_regressed_comes_first_with_all_150_nights(opened):
    noise = random.Random(0)
    page = opened(
        *(
            night(n, size * noise.gauss(100, 1) * (0.8 if size == 1 and n >= 20 else 1), case=case)
            for n in range(150)
            for size in range(12, 0, -1)
            for case in [batch(size)]
        )
    )
    expect(page.locator("figure h3").first).to_have_text("lenet torch batch 1")
    (line,) = traces(page.locator("#what-changed figure"))
    assert (len(line["x"]), line["x"][0][:10]) == (150, date_of(0))
    press(page.locator("#history").get_by_text("7 more charts"))
    expect(page.locator("#history .plot")).to_have_count(11)
    assert len(traces(page.locator("#history figure").last)[0]["x"]) == 150


def test_runners_with_a_new_name_each_night_are_one_line_and_one_card(opened):
    page = opened(*(night(n, 100, host=f"runner-{n}", gpu=H100) for n in range(30)))
    (line,) = traces(page.locator("#history figure"))
    assert len(line["y"]) == 30
    card = page.locator("#machines article")
    expect(card).to_have_count(1)
    press(card.get_by_text("24 more hosts"))
    expect(card).to_contain_text("runner-0", use_inner_text=True)


def test_a_swapped_gpu_is_two_machines_each_with_its_own_results(opened):
    old = [night(n, 100, gpu=A100, machine={"versions": {"torch": f"2.{n}"}}) for n in range(3)]
    page = opened(*old, *(night(n, 200, gpu=H100) for n in (3, 4)))
    expect(page.locator("#machines h3")).to_have_text([H100, A100])
    expect(page.locator("#machines article")).to_contain_text(["torch 2.13.0", "torch 2.2"])
    expect(page.locator("#ranking li")).to_contain_text(
        [f"200 torch on {H100}", f"100 torch on {A100}"]
    )
    lines = [traces(figure)[0]["y"] for figure in page.locator("#history figure").all()]
    assert lines == [[100] * 3, [200] * 2]


def test_a_host_that_fails_to_start_is_named_and_the_others_result_stays(opened):
    page = opened(night(0, 100, host="a"), night(1, 104, host="b"), failed_start(2, "a"))
    expect(page.locator("#failures li")).to_contain_text([f"failed on a, {date_of(2)}"])
    expect(page.locator("#failures")).to_contain_text(f"there on {date_of(0)}, at 100 samples/s")
    expect(page.locator("#ranking li")).to_contain_text(["104 torch on b", "its last try: failed"])
    expect(page.locator("#hosts li")).to_contain_text(["100 a", "104 b"])


def test_failures_differ_by_their_hosts_and_options_and_none_is_left_out(opened):
    cases = [{}, {"lr": 0.5}, {"loss_scale": 128.0}, {"shuffle_buffer": 7}]
    page = opened(*(failed_start(0, f"n{n}", case=case) for n in range(60) for case in cases))
    expect(page.locator("#findings")).to_contain_text("4 cases failed on 60 hosts")
    press(page.locator("#failures").get_by_text("230 more cases"))
    assert len(set(page.locator("#failures li").all_inner_texts())) == 240


def test_one_slow_node_of_64_is_seen_and_each_result_can_be_drawn(opened):
    page = opened(
        *(night(n, 70 if h == 41 else 100, host=f"node-{h}") for n in range(2) for h in range(64))
    )
    press(page.locator("#findings li", has_text="node-41 is 30% slower").get_by_role("link"))
    hosts = page.locator("#hosts figure:target")
    expect(hosts.locator("li").first).to_contain_text("70.0 node-41 slow host")
    press(hosts.get_by_text("58 more hosts"))
    expect(hosts.locator("li")).to_have_count(64)
    expect(hosts.locator(".alarm")).to_have_count(1)
    figure = page.locator("#history figure")
    assert [each["y"] for each in traces(figure)] == [[100, 100]]
    press(figure.get_by_label("every result"), "Space")
    assert [len(each["y"]) for each in traces(figure)] == [128, 2]


def test_the_results_of_earlier_work_have_their_own_chart(opened):
    wider = replace(WORK, parameters=99_999)
    page = opened(
        *(night(n, 100) for n in range(3)), *(night(n, 50, workload=wider) for n in (3, 4))
    )
    assert traces(page.locator("#history figure"))[0]["y"] == [50, 50]
    earlier = page.locator("#earlier-work figure")
    assert traces(earlier)[0]["y"] == [100] * 3
    expect(earlier).to_contain_text("to 99,999")


def test_scores_of_equal_hardware_are_one_row_and_a_slow_host_has_its_own(opened):
    fleet = [scored_night(0, 5 if n == 3 else 10, host=f"node-{n}", gpu=A100) for n in range(8)]
    page = opened(*fleet, scored_night(0, 20, host="new", gpu=H100))
    rows = page.locator("#scores tbody").first.locator("tr")
    expect(rows).to_contain_text([H100, "typical of 8 hosts", "slow host node-3"])
    expect(rows.locator("td:nth-child(2)")).to_have_text(["20.0", "10.0", "5.00"])
    press(page.get_by_text("The latest score of each of 9 hosts"))
    expect(page.locator("#scores details tbody tr:visible")).to_have_count(9)
