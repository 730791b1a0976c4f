"""Matmuls, convolutions and attention against the compute and DRAM peaks."""

import pandas as pd

from workbench import hardware
from workbench.analysis.bounds import BOUND_PCT, bounds
from workbench.analysis.selection import Selection, selected
from workbench.analysis.tenstorrent.work import ATTENTION, CONVOLUTION, MATMUL
from workbench.gpus import gpu_of
from workbench.model.units import counted, duration, listed, number, percent
from workbench.views import charts
from workbench.views.charts import MARK_BUDGET, PICK, alt
from workbench.views.ops.breakdown import TIMED
from workbench.views.ops.peaks import beaten_notes, no_peaks, peak_notes
from workbench.views.view import Need, View, applies, view

BOUND_COLOURS = {"FLOP": charts.GREEN, "DRAM": charts.SKY, "BOTH": charts.PURPLE, "SLOW": charts.ORANGE}
BOUND_COLOURS |= {"L1": charts.YELLOW}
BOUND_WORDS = {
    "FLOP": "compute-bound",
    "DRAM": "DRAM-bound",
    "BOTH": "at both peaks",
    "L1": "L1-bound",
    "SLOW": "close to neither limit",
}
SHOWN = ["id", "op", "batch", "m", "k", "n", "kernel_ns", "least_ns", "cores", "fidelity", "bound"]
SHOWN += ["tflop_s", "flops_pct", "useful_flops_pct", "dram_gb_s", "dram_pct"]
ROOFLINE = (
    Need(
        lambda run: bounds(run)["tflop_s"].notna().any(),
        lambda run: (
            no_peaks(run, "roofline")
            if (bounds(run)["beaten"] & bounds(run)["kind"].notna()).any()
            else "No roofline: the window has no matmul, convolution or attention with its shapes."
        ),
    ),
    Need(
        lambda run: bounds(run)["flops_pct"].notna().any() or not hardware.is_tenstorrent(run.meta),
        lambda run: no_peaks(run, "roofline"),
    ),
)


def peaks_point(run: Selection) -> list[str]:
    """For the opening, where it adds to `least_time`: most of that work is at a peak, or none is known."""
    rated = bounds(run)[["kernel_ns", "bound", "tflop_s"]].dropna(subset="tflop_s")
    slow = rated["kernel_ns"][rated["bound"] == "SLOW"].sum()
    return [share_of_peak(run)] if applies(roofline, run) and slow < rated["kernel_ns"].sum() / 2 else []


def share_of_peak(run: Selection) -> str:
    """How near the ops that multiply matrices come to the peak that binds each."""
    rated = bounds(run)[["kernel_ns", "kind", "bound", "tflop_s", "flops_pct", "dram_gb_s", "dram_pct"]]
    rated = rated.dropna(subset="flops_pct" if rated["flops_pct"].notna().any() else "tflop_s")
    time, total = rated["kernel_ns"], rated["kernel_ns"].sum()
    kinds = rated["kind"].value_counts().loc[lambda count: count > 0]
    names = listed(counted(count, kind + " op" * kind.endswith("attention")) for kind, count in kinds.items())
    who = f"{names} ({percent(total / run.ops['kernel_ns'].sum())} of the kernel time)"

    def mean(column: str, own: "pd.Series | slice" = slice(None)) -> float:
        return (rated[column] * time)[own].sum() / time.where(rated[column].notna())[own].sum()

    runs = "runs" if len(rated) == 1 else "run"
    if rated["flops_pct"].isna().all():
        units = {"tflop_s": "TFLOP/s", "dram_gb_s": "GB/s"}
        rates = listed(f"{number(mean(c))} {unit}" for c, unit in units.items() if rated[c].notna().any())
        if run.meta.get("device") == "CPU":
            return f"{who} {runs} at {rates}. A CPU has no data sheet here, so there is no share of a peak."
        if gpu := gpu_of(run.meta):
            return f"{who} {runs} at {rates}. The {gpu.name}'s peak at that precision is not known."
        return f"{who} {runs} at {rates}. The device's peaks are not known: name it with --arch."
    by_dram = rated["dram_pct"] > rated["flops_pct"]
    compute = "compute peak" + " of the cores used" * hardware.is_tenstorrent(run.meta)
    sides = [(~by_dram, "flops_pct", compute), (by_dram, "dram_pct", "DRAM peak")]
    reached = sorted(
        (
            (time[own].sum(), own.sum(), f"{percent(mean(c, own) / 100)} of the {peak}")
            for own, c, peak in sides
            if own.any()
        ),
        reverse=True,
    )
    by_bound = time.groupby(rated["bound"]).sum().sort_values(ascending=False) / total
    split = "Of their time, " + listed(
        f"{percent(share)} is {BOUND_WORDS[b]}" for b, share in by_bound.items()
    )
    if rated["bound"].isna().any() and set(by_bound.index) <= {"SLOW"}:
        split = "The file does not tell all the bytes moved, so DRAM may be the limit"
    elif list(by_bound.index) == ["SLOW"]:
        split = "None is close to the compute or the DRAM limit"
    if len(reached) == 1:
        return f"{who} {runs} at {reached[0][2]}. {split}."
    both = (f"{count:,} {'runs' if count == 1 else 'run'} at {words}" for _, count, words in reached)
    return f"Of {who}, {listed(both)}. {split}."


@view(selected, *TIMED, *ROOFLINE)
def roofline(run: Selection) -> View:
    """Matmuls, convolutions and attention against the device's compute and DRAM peaks.

    Columns: `id`, `op`, `batch`, `m`, `k`, `n`, `kernel_ns`, `least_ns`, `cores`, `fidelity`, `bound` (FLOP,
    DRAM, BOTH or SLOW), `flops_pct` with padding and `useful_flops_pct` without, `dram_pct`, and for a trace
    `tflop_s` and `dram_gb_s`.
    """
    every, device = bounds(run), hardware.running_chip(run.meta) or gpu_of(run.meta)
    every = every[
        (every["tflop_s"].notna() | every["kind"].isin([MATMUL, CONVOLUTION, ATTENTION]))
        & (every["kernel_ns"] > 0)
    ]
    rated = int(every["flops_pct"].count())
    notes = [*peak_notes(run, ["compute", "DRAM"]), *beaten_notes(run, every)]
    if rated and (unrated := len(every) - rated - int(every["beaten"].sum())):
        notes.append(f"Not rated, for lack of a count or of a peak: {counted(unrated, 'op')}.")
    if rated > MARK_BUDGET:
        notes.append(f"The charts have the {MARK_BUDGET:,} longest.")
    table = every[SHOWN].sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    if hardware.is_tenstorrent(run.meta):
        table = table.drop(columns=["tflop_s", "dram_gb_s"])
    else:
        table = table.drop(columns="useful_flops_pct").dropna(axis=1, how="all")
    draw = (lambda: _roofline_chart(every, device.dram_gb_s)) if device and rated else None
    return View("How close to the device's peaks?", share_of_peak(run), table, draw, notes)


def sides_text(figures: pd.DataFrame) -> pd.Series:
    """`32×2048×5120` for M, K and N, after `8 of ` where there is a batch."""
    batch, m, k, n = (
        figures[side].round().astype("Int64").astype("str") for side in ("batch", "m", "k", "n")
    )
    return (batch + " of ").where(figures["batch"] > 1, "") + m + "×" + k + "×" + n


def _roofline_chart(every: pd.DataFrame, dram_gb_s: float) -> "alt.HConcatChart":
    rated = every[every["flops_pct"] > 0].nlargest(MARK_BUDGET, "kernel_ns")
    rated, of_cores = (
        rated.assign(shape=sides_text(rated)),
        " of the cores used" * rated["cores"].notna().any().item(),
    )
    data = (
        rated[["id", "op", "shape", "kernel_ns", "bound", "tflop_s", "flops_pct", "fidelity", "cores"]]
        .assign(
            time=rated["kernel_ns"].map(duration),
            dram_pct=rated["dram_pct"].fillna(0),
            intensity=rated["flops"] / rated["dram_bytes"].where(rated["dram_bytes"] > 0),
        )
        .round({"flops_pct": 1, "dram_pct": 1})
    )
    brush = alt.selection_interval(name="brush")
    points = (
        alt.Chart(data, width=420, height=320)
        .mark_circle(stroke="white", strokeWidth=0.5)
        .encode(
            color=charts.colours("bound", BOUND_COLOURS, data, "Bound"),
            size=alt.Size("kernel_ns:Q", scale=alt.Scale(range=[30, 420]), legend=None),
            opacity=alt.when(brush).then(alt.value(0.75)).otherwise(alt.value(0.08)),
            tooltip=[
                "id",
                "op",
                "shape",
                "time",
                *(name for name in ("cores", "fidelity") if data[name].notna().any()),
                alt.Tooltip("flops_pct", title="FLOPs %"),
                alt.Tooltip("dram_pct", title="DRAM %"),
            ],
        )
    )
    scale = alt.Scale(
        domain=[0, max(100, data["flops_pct"].max(), data["dram_pct"].max())], padding=12, nice=False
    )
    shares = points.encode(
        x=alt.X("dram_pct:Q", title=f"% of the DRAM peak ({dram_gb_s:g} GB/s)", scale=scale),
        y=alt.Y("flops_pct:Q", title=f"% of the compute peak{of_cores}", scale=scale),
    ).add_params(brush, alt.selection_point(name=PICK, fields=["id"]))
    rule = alt.Chart(pd.DataFrame({"at": [BOUND_PCT]})).mark_rule(strokeDash=[4, 4], color=charts.GREY)
    left = alt.layer(
        rule.encode(x="at:Q"),
        rule.encode(y="at:Q"),
        shares,
        title="Share of each peak (area is time; drag to select)",
    )
    if data["intensity"].isna().all():
        return alt.hconcat(left)
    return alt.hconcat(left, _roof(points, data, rated["peak_tflop_s"].max(), dram_gb_s), spacing=30)


def _roof(points: "alt.Chart", data: pd.DataFrame, peak: float, dram_gb_s: float) -> "alt.LayerChart":
    ridge = peak * 1e3 / dram_gb_s
    low, high = min(data["intensity"].min(), ridge) / 2, max(data["intensity"].max(), ridge) * 2
    roof = pd.DataFrame({"intensity": [low, ridge, high], "tflop_s": [low * dram_gb_s / 1e3, peak, peak]})
    position = {
        "x": alt.X("intensity:Q", title="FLOPs per DRAM byte", **charts.log_axis([low, high], "number", 1.1)),
        "y": alt.Y(
            "tflop_s:Q",
            title="TFLOP/s",
            **charts.log_axis([*data["tflop_s"][data["intensity"] > 0], *roof["tflop_s"]], "number"),
        ),
    }
    line = alt.Chart(roof).mark_line(color=charts.INK).encode(**position)
    title = f"Roofline, up to the best peak in use ({peak:.0f} TFLOP/s)"
    return alt.layer(line, points.transform_filter("datum.intensity > 0").encode(**position), title=title)
