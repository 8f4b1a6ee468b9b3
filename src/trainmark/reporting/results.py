"""Results as tables, one for each model of each run."""

from collections.abc import Callable, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from trainmark.reporting import formatting, labels
from trainmark.reporting.console import print_grid, print_lines, styled
from trainmark.reporting.formatting import MISSING
from trainmark.reporting.text import printable
from trainmark.results.result import Result
from trainmark.schema.case import SYNTHETIC
from trainmark.schema.record import Workload

_MOST_LISTED = 4
_STATUS_STYLES = {"unsupported": "yellow", "interrupted": "yellow", "planned": "cyan"}


def print_results(console: Console, results: Sequence[Result]) -> None:
    groups: dict[object, list[Result]] = {}
    for result in results:
        groups.setdefault((result.run_id, result.case.model), []).append(result)
    for index, group in enumerate(groups.values()):
        if index:
            print_lines(console, [""])
        _print_group(console, group)


def print_failures(console: Console, results: Sequence[Result]) -> None:
    """After several tables, where the first has scrolled away."""
    failed = [result for result in results if result.status not in ("ok", "planned", "unsupported")]
    if not failed or len({result.case.model for result in results}) == 1:
        return
    varying = labels.varying_facets([result.case for result in results])
    console.print(f"\n{len(failed)} of {len(results)} cases have no number:", style="red")
    for result in failed:
        name = f"{result.case.model} {labels.case_name(result.case, varying)}"
        console.print(f"  {name}: {result.status}", soft_wrap=True)


def _print_group(console: Console, results: list[Result]) -> None:
    varying = labels.varying_facets([result.case for result in results])
    names = [labels.case_name(result.case, varying) for result in results]
    title, *subtitles = map(printable, _heading(results, varying))
    print_lines(
        console,
        [styled(console, title, "bold"), *(styled(console, each, "dim") for each in subtitles)],
    )

    fastest = max((r.throughput.value for r in results if r.throughput), default=None)
    _print_rows(console, names, [_figures(result, fastest) for result in results])
    for describe in (_replicas, _details):
        if any(rows := [describe(result) for result in results]):
            print_lines(console, [""])
            _print_rows(console, names, rows)

    notes: dict[str, list[str]] = {}
    for name, result in zip(names, results, strict=True):
        for note in (
            ([result.reason] if result.reason else []) + list(result.warnings) + _profile(result)
        ):
            notes.setdefault(note, []).append(name)
    for note, concerned in notes.items():
        who = "all" if len(concerned) == len(names) > 1 else ", ".join(concerned)
        print_lines(console, [styled(console, printable(f"{who}: "), "yellow") + printable(note)])


def _print_rows(
    console: Console, names: list[str], rows: Sequence[Mapping[str, str | Text]]
) -> None:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    named = ((name, row) for name, row in zip(names, rows, strict=True) if row)
    cells = [[name, *(row.get(each, MISSING) for each in headings)] for name, row in named]
    print_grid(console, ["Case", *headings], cells)


def _heading(results: list[Result], varying: list[str]) -> list[str]:
    first = results[0]
    shared = [
        words
        for name, words in labels.facets(first.case).items()
        if words
        and name not in (*varying, *labels.MINOR_FACETS)
        and words not in ("1 device", "1 host")
    ]
    shared += {
        r.workload.data_format + " data" for r in results if r.workload and r.case.data == SYNTHETIC
    }
    heading = [f"{first.case.model}: {', '.join(shared)}"]
    # Real data and size options change the model, which its name does not show.
    for work in {_work(result.workload) for result in results if result.workload}:
        heading.append(work)
    if first.run_id:
        found = [each for r in results for each in (r.environment, *r.other_environments) if each]
        hosts = sorted({environment.host for environment in found})
        more = [f"{len(hosts) - _MOST_LISTED} more hosts"] if hosts[_MOST_LISTED:] else []
        origin = [
            f"run {first.run_id}",
            *hosts[:_MOST_LISTED],
            *more,
            *([first.label] if first.label else []),
        ]
        heading.append(", ".join(origin))
    return heading


def _work(workload: Workload) -> str:
    sizes = f"{workload.parameters:,} parameters"
    if not workload.input_shape:
        return sizes
    return (
        f"{sizes}, input {'x'.join(map(str, workload.input_shape))}, {workload.classes:,} outputs"
    )


def _figures(result: Result, fastest: float | None) -> dict[str, str | Text]:
    if not result.throughput or not fastest:
        status = Text(result.status, _STATUS_STYLES.get(result.status, "red"))
        return {"Status" if result.status == "planned" else "Samples/s": status}
    value = result.throughput.value
    on_gpu = result.case.device == "gpu"
    figures: dict[str, str | Text] = {
        "Samples/s": Text(formatting.number(value), "bold green" if value == fastest else "bold"),
        "95% interval": formatting.interval(result.throughput),
        "Step": formatting.duration(result.step_seconds),
        "vs best": f"{value / fastest:.2f}x",
        "1st step": formatting.duration(result.seconds_to_first_step),
        "GPU memory" if on_gpu else "Memory": formatting.size(
            result.peak_device_bytes if on_gpu else result.peak_resident_bytes
        ),
    }
    if result.flops_per_second:
        figures["FLOP/s"] = formatting.flops(result.flops_per_second)
    if result.peak_share:
        figures["Of peak"] = f"{result.peak_share:.0%}"
    return figures


def _replicas(result: Result) -> dict[str, str]:
    case = result.case
    if case.replicas == 1 or not result.throughput:
        return {}
    rates = [rank.samples_per_second for rank in result.ranks if rank.samples_per_second]
    figures = {"Batch": f"{case.replicas} x {case.batch_size} = {case.global_batch_size}"}
    if rates[_MOST_LISTED:]:
        slowest = result.ranks[rates.index(min(rates))]
        figures["Each rank's samples/s"] = (
            f"{formatting.number(min(rates))} (rank {slowest.rank} on {slowest.host}) "
            f"to {formatting.number(max(rates))}"
        )
    elif rates[1:]:
        figures["Each rank's samples/s"] = "  ".join(map(formatting.number, rates))
    if gain := result.scaling_efficiency:
        interval = f" ({100 * gain.low:.0f}-{gain.high:.0%})" if gain.low and gain.high else ""
        figures[f"{case.scaling.title()} scaling"] = f"{gain.value:.0%}{interval}"
    return figures


def _profile(result: Result) -> list[str]:
    return [f"its profile is in the results folder, in {result.profile}"] if result.profile else []


def _details(result: Result) -> dict[str, str]:
    to_target = result.seconds_to_target.value if result.seconds_to_target else None
    figures: dict[str, tuple[float | None, Callable[[float], str]]] = {
        "Watts": (result.power.mean_watts, formatting.number),
        "J/sample": (result.power.joules_per_sample, "{:.3g}".format),
        "Device memory": (result.peak_device_used_bytes, lambda size: formatting.size(int(size))),
        "Compiling": (result.compile_seconds, formatting.duration),
        "In later repeats": (result.later_compile_seconds, formatting.duration),
        "Tokens/s": (result.tokens_per_second, formatting.number),
        "Input wait": (result.input_wait_share, "{:.1%}".format),
        "Accuracy": (result.accuracy, "{:.2%}".format),
        "Perplexity": (result.perplexity, formatting.number),
        "Epochs": (len(result.loss.epochs) if to_target else None, str),
        "To target": (to_target, formatting.duration),
        "Evaluation": (result.evaluation_seconds, formatting.duration),
    }
    return {name: show(value) for name, (value, show) in figures.items() if value is not None}
