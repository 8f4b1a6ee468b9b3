"""Every figure, declared once. Each table, export and page reads these.

To add one, work it out as a field of `Result` in result.py, and add a `Metric` to `METRICS`.
"""

from dataclasses import replace

from trainmark.results.figure import Bars, Figure, Format, Metric, Shown
from trainmark.results.result import Result, Throughput
from trainmark.results.statistics import SAMPLE_RATE, STEP_RATE
from trainmark.schema.case import Case

_TERMINAL_AND_CSV = Shown.TERMINAL | Shown.CSV


def _always(case: Case) -> bool:
    return True


def _rate_in(unit: str, result: Result) -> Throughput | None:
    return result.throughput if result.throughput and result.throughput.unit == unit else None


def _mfu_source(result: Result) -> str | None:
    return result.mfu.source if result.mfu else result.mfu_reason


def _price(result: Result) -> str | None:
    if not (price := result.dollars_per_hour):
        return None
    return f"at ${price:{',.2f' if price == round(price, 2) else ',g'}} an hour"


THROUGHPUT = Metric(
    name="throughput",
    heading="Samples/s",
    unit=SAMPLE_RATE,
    better="higher",
    format=Format.NUMBER,
    read=lambda result: _rate_in(SAMPLE_RATE, result),
    has_interval=True,
    headline=_always,
    tracker="throughput",
    dllogger="train_throughput",
)
# In its place, for a command whose samples cannot be counted. CSV has one column for both.
STEP_THROUGHPUT = replace(
    THROUGHPUT,
    name="steps_per_second",
    heading="Steps/s",
    unit=STEP_RATE,
    read=lambda result: _rate_in(STEP_RATE, result),
    shown=~Shown.CSV,
    tracker="steps-per-second",
    dllogger="train_steps_per_second",
)
# By their units.
RATES = {metric.unit: metric for metric in (THROUGHPUT, STEP_THROUGHPUT)}
THROUGHPUT_INTERVAL = Metric(
    name="throughput_interval",
    heading="95% interval",
    unit="samples/s",
    better="higher",
    format=Format.INTERVAL,
    read=lambda result: result.throughput,
    shown=~Shown.CSV,
    headline=_always,
)
STEP = Metric(
    name="step_seconds",
    heading="Step",
    unit="s",
    better="lower",
    format=Format.DURATION,
    read=lambda result: result.step_seconds,
    headline=_always,
    tracker="step-seconds",
)
VS_BEST = Metric(
    name="vs_best",
    heading="vs best",
    unit="",
    better="higher",
    format=Format.RATIO,
    read=lambda result: result.relative,
    over_best=True,
    shown=Shown.TERMINAL,
    headline=_always,
)
HOST_MEMORY = Metric(
    name="peak_resident_bytes",
    heading="Host memory",
    unit="bytes",
    better="lower",
    format=Format.SIZE,
    read=lambda result: result.peak_resident_bytes,
    headline=lambda case: case.device == "cpu",
    chart=Bars("Power and memory", "peak host memory"),
)
GPU_MEMORY = replace(
    HOST_MEMORY,
    name="peak_device_bytes",
    heading="GPU memory",
    read=lambda result: result.peak_device_bytes,
    headline=_always,
    chart=Bars("Power and memory", "peak GPU memory"),
)
ESTIMATED_MEMORY = Metric(
    name="estimated_bytes",
    heading="Estimated memory/device",
    unit="bytes",
    better="lower",
    format=Format.SIZE,
    read=lambda result: result.estimated_bytes,
    # The terminal has it in a dry run. After that, the measured peak says more.
    shown=Shown.CSV | Shown.HTML,
)
# The terminal has it in the table of replicas, under the kind of scaling.
SCALING_EFFICIENCY = Metric(
    name="scaling_efficiency",
    heading="Scaling",
    unit="",
    better="higher",
    format="{:.0%}",
    read=lambda result: result.scaling_efficiency,
    has_interval=True,
    shown=Shown.CSV,
)
COST = Metric(
    name="cost_per_million_samples",
    heading="Per M samples",
    unit="dollars",
    better="lower",
    format=Format.DOLLARS,
    read=lambda result: result.cost_per_million_samples,
    chart=Bars("Cost", "dollars per million samples", _price),
)
ENERGY = Metric(
    name="joules_per_sample",
    heading="J/sample",
    unit="J",
    better="lower",
    format="{:.3g}",
    read=lambda result: result.power.joules_per_sample,
    shown=_TERMINAL_AND_CSV,
    chart=Bars("Power and memory", "joules per sample"),
    tracker="joules-per-sample",
)
FIRST_LOSS = Metric(
    name="first_loss",
    heading="First loss",
    unit="",
    better=None,
    format="{:.6g}",
    read=lambda result: result.loss.first,
    shown=Shown.CSV,
)

# In the order of the columns that a person reads.
METRICS: tuple[Metric, ...] = (
    THROUGHPUT,
    STEP_THROUGHPUT,
    THROUGHPUT_INTERVAL,
    STEP,
    VS_BEST,
    replace(
        VS_BEST,
        name="relative",
        heading="vs its run's best",
        has_interval=True,
        over_best=False,
        shown=Shown.CSV | Shown.HTML,
    ),
    # From the start of the process, unlike `FIRST_STEP_ALONE`.
    Metric(
        name="seconds_to_first_step",
        heading="To 1st step",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.seconds_to_first_step,
        shown=~Shown.MARKDOWN,
        headline=_always,
        chart=Bars("Time to first step", "time to the first step"),
        tracker="first-step-seconds",
    ),
    HOST_MEMORY,
    GPU_MEMORY,
    # The trackers' histories hold either memory under this one name. No table may show it.
    Metric(
        name="peak_memory_bytes",
        heading="GPU or host memory",
        unit="bytes",
        better="lower",
        format=Format.SIZE,
        read=lambda result: result.peak_device_bytes or result.peak_resident_bytes,
        shown=Shown.NOWHERE,
        tracker="peak-memory-bytes",
    ),
    Metric(
        name="flops_per_second",
        heading="FLOP/s",
        unit="FLOP/s",
        better="higher",
        format=Format.FLOPS,
        read=lambda result: result.flops_per_second,
        shown=_TERMINAL_AND_CSV,
        headline=_always,
    ),
    Metric(
        name="peak_share",
        heading="Of peak",
        unit="",
        better="higher",
        format="{:.0%}",
        read=lambda result: result.peak_share,
        shown=~Shown.MARKDOWN,
        headline=_always,
    ),
    Metric(
        name="mfu",
        heading="MFU",
        unit="",
        better="higher",
        format="{:.1%}",
        read=lambda result: result.mfu.value if result.mfu else None,
        headline=_always,
        chart=Bars("MFU", "share of the data sheet's peak", _mfu_source),
    ),
    Metric(
        name="mean_watts",
        heading="Watts",
        unit="W",
        better="lower",
        format=Format.NUMBER,
        read=lambda result: result.power.mean_watts,
        shown=~Shown.MARKDOWN,
        chart=Bars("Power and memory", "watts"),
    ),
    ENERGY,
    COST,
    replace(
        COST,
        name="cost_per_million_tokens",
        heading="Per M tokens",
        read=lambda result: result.cost_per_million_tokens,
        chart=Bars("Cost", "dollars per million tokens", _price),
    ),
    Metric(
        name="peak_device_used_bytes",
        heading="Used on whole GPU (driver)",
        unit="bytes",
        better="lower",
        format=Format.SIZE,
        read=lambda result: result.peak_device_used_bytes,
        shown=_TERMINAL_AND_CSV,
    ),
    Metric(
        name="compile_seconds",
        heading="Compiling",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.compile_seconds,
        shown=_TERMINAL_AND_CSV,
    ),
    Metric(
        name="later_compile_seconds",
        heading="In later repeats",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.later_compile_seconds,
        shown=_TERMINAL_AND_CSV,
    ),
    Metric(
        name="tokens_per_second",
        heading="Tokens/s",
        unit="tokens/s",
        better="higher",
        format=Format.NUMBER,
        read=lambda result: result.tokens_per_second,
        chart=Bars("Ranking", "tokens/s"),
    ),
    Metric(
        name="tokens_per_second_per_device",
        heading="Tokens/s/device",
        unit="tokens/s",
        better="higher",
        format=Format.NUMBER,
        read=lambda result: result.tokens_per_second_per_device,
        adds_to=lambda case: case.batching.total_devices > 1,
    ),
    ESTIMATED_MEMORY,
    Metric(
        name="input_wait_share",
        heading="Input wait",
        unit="",
        better="lower",
        format="{:.1%}",
        read=lambda result: result.input_wait_share,
        chart=Bars("Input wait", "share of the timed seconds"),
    ),
    Metric(
        name="accuracy",
        heading="Accuracy",
        unit="",
        better="higher",
        format="{:.2%}",
        read=lambda result: result.accuracy,
        chart=Bars("Training quality", "accuracy"),
    ),
    Metric(
        name="perplexity",
        heading="Perplexity",
        unit="",
        better="lower",
        format=Format.NUMBER,
        read=lambda result: result.perplexity,
        chart=Bars("Training quality", "perplexity"),
    ),
    Metric(
        name="epochs_to_target",
        heading="Epochs",
        unit="epochs",
        better="lower",
        format="{}",
        read=lambda result: len(result.loss.epochs) if result.seconds_to_target else None,
        shown=Shown.TERMINAL,
    ),
    Metric(
        name="seconds_to_target",
        heading="To target",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.seconds_to_target,
        has_interval=True,
        chart=Bars("Training quality", "time to the target, with 95% intervals"),
    ),
    Metric(
        name="evaluation_seconds",
        heading="Evaluation",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.evaluation_seconds,
        shown=_TERMINAL_AND_CSV,
    ),
    Metric(
        name="checkpoint_seconds",
        heading="Checkpoints",
        unit="s",
        better="lower",
        format=Format.DURATION,
        read=lambda result: result.checkpoint_seconds,
        shown=_TERMINAL_AND_CSV,
    ),
    SCALING_EFFICIENCY,
    FIRST_LOSS,
    Metric(
        name="last_loss",
        heading="Last loss",
        unit="",
        better="lower",
        format="{:.6g}",
        read=lambda result: result.loss.last,
        shown=Shown.CSV,
    ),
    Metric(
        name="peak_flops_per_second",
        heading="Peak FLOP/s",
        unit="FLOP/s",
        better="higher",
        format=Format.FLOPS,
        read=lambda result: result.peak_flops_per_second,
        shown=Shown.CSV,
    ),
    Metric(
        name="startup_device_bytes",
        heading="GPU memory at start-up",
        unit="bytes",
        better="lower",
        format=Format.SIZE,
        read=lambda result: result.startup_device_bytes,
        shown=Shown.CSV,
    ),
    Metric(
        name="rated_flops_per_second",
        heading="Rated FLOP/s",
        unit="FLOP/s",
        better="higher",
        format=Format.FLOPS,
        read=lambda result: result.mfu.rated_flops_per_second if result.mfu else None,
        shown=Shown.CSV,
    ),
)

# Of a side of `ab`.
FIRST_STEP_ALONE = Figure(
    name="first_step_seconds",
    heading="1st step alone, with compilation",
    unit="s",
    better="lower",
    format=Format.DURATION,
)
# Of a link in `health`.
BUS_BANDWIDTH = Figure(
    name="bytes_per_second",
    heading="Bus bandwidth",
    unit="bytes/s",
    better="higher",
    format=Format.BANDWIDTH,
)

# Scripts read CSV by position, so add to the end of this only. Columns that it lacks follow it:
# metrics first, and then fields of the case. List those before adding one that would move them.
CSV_ORDER = """
    run_id created label host model framework device devices nodes batch_size global_batch_size
    threads precision compile layout mode strategy servers data scaling device_ids optimizer lr
    loss_scale seed tuning steps warmup epochs epoch_size shuffle_buffer classes image_size seq_len
    target_accuracy input_only throughput throughput_low throughput_high status reason repeats
    samples step_seconds seconds_to_first_step flops_per_second tokens_per_second input_wait_share
    accuracy perplexity parameters peak_resident_bytes peak_device_bytes peak_device_used_bytes
    peak_flops_per_second peak_share compile_seconds scaling_efficiency first_loss last_loss
    mean_watts joules_per_sample framework_version warnings
    seconds_to_target seconds_to_target_low seconds_to_target_high evaluation_seconds
    later_compile_seconds startup_device_bytes error_reached peak_reason profile
    scaling_efficiency_low scaling_efficiency_high set code_commit code_dirty code_fingerprint
    data_fingerprint command step_function samples_per_step revision throughput_unit
    checkpoint_seconds layers accumulate recompute shard_size tensor_parallel
    tokens_per_second_per_device mfu rated_flops_per_second mfu_reason estimated_bytes
    estimated_reason relative relative_low relative_high apart_reason dollars_per_hour
    cost_per_million_samples cost_per_million_tokens
"""


def rate_metric(result: Result) -> Metric:
    return RATES[result.throughput.unit] if result.throughput else THROUGHPUT


def shown_in(table: Shown) -> list[Metric]:
    return [metric for metric in METRICS if table in metric.shown]
