"""The report as a whole, in a real browser: its sections, on a phone, in the dark, by keyboard."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import HOSTILE, LONG_PATH, batch, browser, column, drawn, opened, press, traces
from support.explanations import breakdown, explained, explanation
from support.in_process import cli
from support.nights import A100, H100, failed_start, night, scored_night
from support.records import window
from support.stores import saved
from trainmark.results.health_verdict import judge, to_store
from trainmark.schema.health import DeviceHealth
from trainmark.schema.record import Memory, Phases

__all__ = ["browser", "opened"]

SECTIONS = [
    "Findings",
    "What changed",
    "Ranking",
    "Hosts",
    "History",
    "Cases without a number",
    "Health",
    "Scores",
    "Cost",
    "MFU",
    "Where the time goes",
    "Batch size",
    "Scaling",
    "Precision and compilers",
    "Time to first step",
    "Step times",
    "Loss curves",
    "Power and memory",
    "Machines",
    "All results",
]
# Of each piece of text against what is behind it, and of each colour against a card.
CONTRASTS = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const least = (nodes) => Math.min(...nodes.map((node) => {
    const ink = light(getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"]);
    const paper = light(behind(node.matches(".fill, .swatch") ? node.parentElement : node));
    return Math.max(ink / paper, paper / ink);
  }));
  const hasText = (node) => [...node.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  const all = [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility());
  const marks = all.filter((node) => node.matches(".fill, .swatch"));
  return { text: least(all.filter(hasText)), marks: least(marks) };
}"""


def everything():
    """With a user's markup or a long name wherever the page has their text."""

    on_a_card = replace(failed_start(0)[0].ranks[0], device_ids=(0,))

    def full(number, rate, **fields):
        facts = {"memory": Memory(peak_resident_bytes=2**29, peak_device_bytes=2**28)}
        facts |= {
            "phases": Phases(to_first_step=3.0),
            "price": 2.0,
            "gpu": H100,
            "ranks": (on_a_card,),
        }
        fields["case"] = {"model": LONG_PATH, "precision": "bf16"} | fields.get("case", {})
        found = night(number, rate, **facts | fields)
        return [replace(r, windows=(replace(r.windows[0], flops=10**12),) * 2) for r in found]

    changed = [
        full(n, 100 if n < 6 else 70, machine={"versions": {"torch": "2" if n < 6 else HOSTILE}})
        for n in range(12)
    ]
    sick = DeviceHealth(host="node-sick", device=0, failure=HOSTILE)
    (checked, _), devices = night(12, 5, host="node-sick"), (sick,)
    health = judge(checked.case, devices, (), (), threshold=0.1, baseline=None, is_seeded=True)
    ranks = breakdown([(1, 0.6)], [("a" * 90, 0.3)], forward=0.9)
    return [
        *changed,
        *(full(n, 50, gpu=HOSTILE, host="b", label=HOSTILE) for n in (10, 11)),
        *(full(11, 120, case=batch(20), host=host) for host in ("node-a", HOSTILE)),
        full(11, 130, case=batch(10, devices=2)),
        full(11, 40, case={"precision": "fp32"}),
        failed_start(12, HOSTILE, case={"framework": "paddle"}, reason=HOSTILE),
        [replace(checked, health=to_store(health, 0.1, False))],
        scored_night(12, 2, host="scored"),
        [explained(explanation(ranks, source={1: HOSTILE + "b" * 90}))],
    ]


def draw_all(page):
    for figure in page.locator("figure:has(.plot)").all():
        drawn(figure)


@pytest.mark.parametrize("width", [1280, 390])
def test_every_section_is_drawn_offline_keeps_text_as_text_and_fits_the_screen(opened, width):
    saved("trainmark-results", *itertools.chain(*everything()))
    assert cli("report", "--output=page.html").returncode == 0
    page = opened(html=Path("page.html").read_text(), width=width)
    expect(page.locator("h2")).to_have_text(SECTIONS)
    expect(page.locator("header nav a")).to_have_text(SECTIONS[1:])
    first = ["30% slower since 2026-01-07", "Health check failed on node-sick", "1 case failed"]
    expect(page.locator("#findings li:nth-child(1).bad")).to_contain_text(first)
    expect(page.locator("#findings li").first).to_contain_text(first[0])
    expect(page.locator("#findings li").first).to_be_in_viewport()
    expect(page.locator("#findings")).to_contain_text(f"failed on {HOSTILE}, 2026-01-13")
    for _ in range(2):
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        draw_all(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    clipped = """nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1)
                               .map(node => node.textContent.slice(0, 80))"""
    assert page.locator("figure, article, li, h3, .legend").evaluate_all(clipped) == []
    for name in ("findings", "ranking", "hosts", "failures", "health", "explanations", "results"):
        expect(page.locator(f"#{name}")).to_contain_text(HOSTILE, use_inner_text=True)
    plot = drawn(page.locator("#step-times figure").first)
    plot.evaluate("""plot => Plotly.Fx.hover(plot, [{pointNumber: 0,
        curveNumber: plot.data.findIndex(line => line.hovertext[0].includes('onerror'))}])""")
    expect(plot.locator(".hovertext")).to_contain_text("<img")
    assert page.locator("img, .plot a").count() == 0
    targets = "links => links.every(link => document.querySelector(link.hash))"
    assert page.locator("a").evaluate_all(targets)

    page.locator("#results").scroll_into_view_if_needed()
    rate = column(page, "Samples/s").first.bounding_box()
    assert rate["x"] + rate["width"] <= width - 10


def test_switching_between_dark_and_light_redraws_with_enough_contrast(opened):
    page = opened(*everything())
    draw_all(page)
    tick, inks = page.locator(".ytick text").last, []
    for scheme in ("dark", "light", "dark"):
        page.emulate_media(color_scheme=scheme)
        inks.append(page.evaluate("getComputedStyle(document.body).color"))
        expect(tick).to_have_css("fill", inks[-1])
        found = page.evaluate(CONTRASTS)
        assert found["text"] >= 4.5 and found["marks"] >= 3, scheme
    assert inks[0] == inks[2] != inks[1]


def test_the_tab_key_reaches_every_control_and_shows_where_it_is(opened):
    page = opened(*(night(n, 100, case=batch(size)) for n in (0, 1) for size in (8, 16)), width=390)
    press(page.locator("#batch-size summary", has_text="Figures"))
    expect(page.locator("#batch-size tbody td:first-child")).to_have_text(["8", "16"])
    count = page.evaluate("""() => {
        const controls = [...document.querySelectorAll("a, button, input, summary, .scrolls")];
        window.unreached = new Set(controls.filter((each) => each.checkVisibility()));
        addEventListener("focusin", ({target}) => {
            const isNamed = target.ariaLabel || target.textContent || target.labels?.length;
            const isSeen = getComputedStyle(target).outlineStyle === "solid";
            if (isNamed && isSeen) unreached.delete(target);
        });
        document.querySelector(".skip").focus();
        return unreached.size;
    }""")
    assert count > 20
    for _ in range(count):
        page.keyboard.press("Tab")
    assert page.evaluate("[...unreached].map(each => each.outerHTML)") == []
    expect(page.get_by_role("region", name="Batch size")).to_be_visible()


def test_one_rate_reads_the_same_everywhere_and_no_section_is_empty(opened):
    # Rounded to five digits first, it would then round up.
    page = opened(night(0, 1197.4999), night(0, 600, case={"framework": "jax"}))
    expect(page.locator("#findings")).to_contain_text("torch is fastest at 1,197 samples/s")
    expect(page.locator("#ranking .bars b")).to_have_text(["1,197", "600"])
    expect(page.locator("#ranking .bars small").last).to_contain_text("0.50x (0.")
    assert sorted(column(page, "Samples/s").all_inner_texts()) == ["1,197", "600"]
    titles = ["Findings", "Ranking", "Loss curves", "Machines", "All results"]
    expect(page.locator("h2")).to_have_text(titles)


def test_with_two_machines_colours_and_names_tell_them_apart(opened):
    page = opened(
        *(
            night(0, rate - less, gpu=gpu, host=gpu[-4:], case={"framework": framework})
            for gpu, rate in ((H100, 200), (A100, 100))
            for framework, less in (("torch", 0), ("jax", 10))
        )
    )
    names = [f"{name} on {gpu}" for gpu in (H100, A100) for name in ("torch", "jax")]
    expect(page.locator("#ranking .bars li")).to_contain_text(names)
    colours = "nodes => nodes.map(node => getComputedStyle(node).color)"
    first, second = page.locator(".key .swatch").evaluate_all(colours)
    assert page.locator("#ranking .fill").evaluate_all(colours) == [first, first, second, second]
    assert first != second
    expect(page.locator(".key span")).to_have_text([H100, A100])


def test_two_noisy_repeats_leave_batch_and_scaling_charts_readable(opened):
    rates = {(8, 1): 320, (16, 1): 740, (32, 1): 1332, (8, 2): 576, (8, 4): 960}
    page = opened(
        *(night(0, rate, case=batch(n, devices=d), spread=0.3) for (n, d), rate in rates.items())
    )
    for name, most in (("batch-size", 1332), ("scaling", 960)):
        figure = page.locator(f"#{name} figure").first
        low, high = drawn(figure).evaluate("plot => plot._fullLayout.yaxis.range")
        assert low == 0 and most < high < 1.5 * most
        expect(figure.get_by_text("Some intervals are cut")).to_be_visible()
    expect(figure.locator(".textpoint")).to_contain_text(["90%", "75%"])
    expect(page.locator("#scaling .bars b")).to_have_text(["90%", "75%"])
    longest = page.locator("#ranking .fill").first.bounding_box()["width"]
    assert longest > 0.7 * page.locator("#ranking .track").first.bounding_box()["width"]
    expect(page.locator("#ranking")).to_contain_text("cut short")


def test_bars_lines_and_charts_that_are_left_out_are_counted_and_can_be_chosen(opened):
    steps = {"windows": tuple(window(0.1) for _ in range(300))}
    page = opened(
        *(night(0, 100 + seed, case={"seed": seed}) for seed in range(1, 30)),
        night(0, 100, **steps),
        *(night(1, 100, case={"model": f"model-{number}"}) for number in range(32)),
    )
    bars = page.locator("#ranking-1 .bars li")
    expect(bars).to_have_count(24)
    press(page.locator("#ranking-1").get_by_text("6 more cases"))
    expect(bars).to_have_count(30)

    figure = page.locator("#step-times figure")
    assert len(traces(figure)) == 10
    press(figure.get_by_text("20 more lines"))
    press(figure.get_by_label("torch seed 0"), "Space")
    assert [len(each["y"]) for each in traces(figure)] == [1] * 10 + [300]

    press(page.locator("#findings").get_by_text("27 more rankings"))
    expect(page.locator("#ranking")).to_contain_text("21 more charts")
    press(page.locator("#findings").get_by_role("link", name="model-31"))
    expect(page.locator("figure:target h3")).to_have_text("model-31")
    expect(page.locator("figure:target .bars")).to_be_in_viewport()
