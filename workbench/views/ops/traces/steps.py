"""Where a step's time went, and what to try next."""

from collections.abc import Iterable

import pandas as pd

from workbench.analysis.selection import Selection, selected
from workbench.analysis.traces import advice as rules
from workbench.analysis.traces.steps import is_on_cpu, of_longest_device, typical_parts
from workbench.model.units import duration, listed, percent
from workbench.readers.traces import elapsed
from workbench.readers.traces.elapsed import BUSY, CAUSES, PARTS
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.ops.breakdown import TIMED
from workbench.views.view import Need, View, view

# What a sentence calls each cause of idle time.
IDLE_WORDS = {
    elapsed.QUEUED: "gaps between kernels that were already queued",
    elapsed.LOADER: "the data loader",
    elapsed.COMPILING: "compilation",
    elapsed.ALLOCATING: "allocating and freeing memory",
    elapsed.SYNCHRONISING: "synchronisations",
    elapsed.LAUNCHING: "launching kernels",
    elapsed.OPERATORS: "operators that launch nothing",
    elapsed.PYTHON: "Python",
    elapsed.UNRECORDED: "host work that the trace does not record",
}
_IDLE_COLOURS = (
    "#d9d9d9",
    charts.ORANGE,
    charts.INK,
    charts.YELLOW,
    "#6b4c1e",
    charts.GREY,
    "#bdb6d9",
    "#5f5f5f",
    "#5f5f5f",
)
PART_COLOURS = dict(zip(PARTS, (charts.GREEN, charts.PURPLE, charts.SKY, *_IDLE_COLOURS), strict=True))
MOST_STEPS = 20
# A part under this share of the step is in the table, and not in the sentence.
WORTH_SAYING = 0.005
OVERHEAD = "Profiling slows the host, most of all with with_stack=True, so an unprofiled step idles less."
SPLIT = (
    *TIMED,
    Need(
        lambda run: "elapsed" in run.tables, "Only a trace of torch.profiler shows where a step's time went."
    ),
)


def part_label(part: str) -> str:
    return part if part in BUSY else f"idle: {part}"


@view(selected, *SPLIT)
def step_time(run: Selection) -> View:
    """The step's elapsed time as compute, exposed collectives, copies, and idle time by what the host did.

    Columns: `part`, `time_ns`, `share`. The parts add up to the step.
    """
    _, parts = typical_parts(run)
    parts = parts[parts > 0]
    table = pd.DataFrame(
        {"part": parts.index.map(part_label), "time_ns": parts, "share": parts / parts.sum()}
    )
    steps = of_longest_device(run).drop(columns="device")
    numbers = run.window.ops.groupby("repeat")["loop"].first()
    shown = steps.iloc[
        (steps.index.to_series() - run.ops["repeat"].iloc[0]).abs().argsort()[:MOST_STEPS]
    ].sort_index()
    labels = [
        f"step {numbers[n]}" if _is_step(run) else f"pass {n + 1}" if run.window.repeats else "all"
        for n in shown.index
    ]
    notes = [OVERHEAD] * bool(parts.reindex(rules.HOST_SIDE).sum() > 0.1 * parts.sum())
    if len(shown) < len(steps):
        notes.append(f"The chart has {MOST_STEPS} of the {len(steps):,} steps.")
    return View(
        "Where did the step go?",
        step_finding(run),
        table.reset_index(drop=True),
        lambda: stacked_parts(shown, labels),
        notes,
    )


def step_finding(run: Selection, *, whole: bool = True) -> str:
    """How the step divides, and what the idle time is laid to. An opening has said the `whole` already."""
    device, parts = typical_parts(run)
    total, idle = parts.sum(), parts[list(CAUSES)].sort_values(ascending=False)
    what = "what passes the filters" if run.filters else f"the {run.window.noun or 'recording'}"
    if run.table("device_ops")["device"].nunique() > 1:
        what = f"on the slowest, {device_name(run, device)}, {what}"

    def shares(times: Iterable[tuple[str, float]], form: str) -> str:
        said = (each for each in times if each[1] > WORTH_SAYING * total)
        return listed(form.format(name, duration(time), percent(time / total)) for name, time in said)

    rest = "time between operators" if is_on_cpu(run) else "idle"
    divided = shares([*parts[list(BUSY)].items(), (rest, idle.sum())], "{2} {0} ({1})")
    takes = f"takes {duration(total)}{':' * bool(divided)}" if whole or not divided else "is"
    sentences = [f"{what[0].upper()}{what[1:]} {takes} {divided}".strip() + "."]
    if (twice := run.ops["kernel_ns"].sum() - parts[list(BUSY)].sum()) > rules.LEAST_SHARE * total:
        sentences.append(f"Of the kernel time, {duration(twice)} runs beside other kernels.")
    is_one = idle.iloc[1:].sum() <= WORTH_SAYING * total
    named = ((IDLE_WORDS[cause], time) for cause, time in idle.head(3).items())
    if causes := shares(named, "{}" if is_one else "{} ({})"):
        mostly = "mostly " * bool(idle.iloc[3:].sum() > WORTH_SAYING * total)
        sentences.append(f"The {rest if is_on_cpu(run) else 'idle time'} goes {mostly}to {causes}.")
        ops = run.table("device_ops").loc[lambda rows: rows["device"] == device]
        if idle.index[0] in (elapsed.PYTHON, elapsed.UNRECORDED) and (
            ran := rules.what_ran(run, rules.python_waits(run, ops))
        ):
            sentences[-1] = f"{sentences[-1][:-1]}; {ran}."
    return " ".join(sentences)


def _is_step(run: Selection) -> bool:
    return run.window.repeats and run.ops["loop"].notna().all()


def device_name(run: Selection, device: int) -> str:
    """`rank 3`, or `device 3` where devices are not ranks."""
    ops = run.window.ops
    return f"{'rank' if (ops['rank'] == ops['device']).fillna(False).all() else 'device'} {device}"


def stacked_parts(parts: pd.DataFrame, labels: list[str]) -> "alt.Chart":
    """A bar for each row of `parts`, whose columns are the parts of a step."""
    data = (
        parts.set_axis(labels).rename_axis(index="name", columns="part").stack().reset_index(name="time_ns")
    )
    data = data[data["time_ns"] > 0]
    data = data.assign(
        order=data["part"].map(PARTS.index),
        part=data["part"].map(part_label),
        time=data["time_ns"].map(duration),
    )
    colours = {part_label(part): colour for part, colour in PART_COLOURS.items()}
    x = alt.X("time_ns:Q", title="Elapsed time", axis=charts.time_axis())
    bars = charts.bars(
        data, "name", x, charts.colours("part", colours, data).legend(columns=4), ["name", "part", "time"]
    )
    return bars.encode(y=alt.Y("name:N", scale=alt.Scale(domain=labels), title=None), order="order:Q")


@view(selected, *SPLIT)
def next_steps(run: Selection) -> View:
    """What to try in PyTorch, the largest possible saving first.

    Columns: `action`, `could_save_ns` (at most; missing where it is not known), `evidence`.
    """
    table = rules.advice(run)
    if table.empty:
        finding = f"No advice: none of the usual causes takes {percent(rules.LEAST_SHARE)} of the time."
        return View("What should I try next?", finding)
    first = table.iloc[0]
    saving = "That could save up to" if first["could_save_ns"] > 0 else "That would shorten some of the"
    finding = f"{first['action']}. {saving} {first['evidence']}."
    notes = ["Savings do not add up: a faster device may wait longer for the host."] * (len(table) > 1)
    return View("What should I try next?", finding, table, notes=notes)
