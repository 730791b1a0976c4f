"""Time against size: for sharding ops in each direction, and for the cases of any timed sweep."""

import numpy as np
import pandas as pd

from workbench.analysis.sweep import outcomes, transfers
from workbench.errors import NothingToShow
from workbench.units import counted, duration, percent
from workbench.views.charts import BLUE, INK, MARK_BUDGET, WIDTH, alt, time_axis
from workbench.views.sweep.study import Study, Sweeps, study
from workbench.views.view import View

NO_TIMES = (
    "No case has a time. Run the sweep with profile_sweeps.py, or the sweep framework with --device-perf."
)
TIMES = {"kernel_ns": "Device kernel time", "host_ns": "Host time"}


def bandwidth(sweeps: Sweeps) -> View:
    """Time and GB/s of the sharding ops in a profiled sweep or any ops report."""
    found = study(sweeps)
    moves = transfers.transfers(found.run.ops)
    if moves.empty:
        raise NothingToShow(
            "For bandwidth, profile a run that has sharding ops, with their tensors' columns."
        )
    peak = found.chip.dram_gb_s if found.chip else None
    table = transfers.by_direction(moves, peak)
    notes = [
        "Bytes are those of the sharded tensor, counted once. The direction is from the profiler's rows."
    ]
    if found.chip and table["dram_peak_share"].notna().any():
        notes.append(f"The DRAM peak of {found.chip.name}, {peak:g} GB/s, bounds only moves to or from DRAM.")
    elif not found.chip:
        notes.append("The chip is not known, so no DRAM peak is shown. Name it with --arch.")
    asked = found.cases.get("out_buffer")
    if asked is not None and asked.eq("DRAM").any() and not table["direction"].str.endswith("DRAM").any():
        notes.append("Cases ask for their output in DRAM, but no profiled op writes there.")
    first, *others = (_direction_sentence(row) for row in table.itertuples())
    shown = table.dropna(axis=1, how="all")
    return View(
        "How fast does sharding move data?", first, shown, lambda: _chart(moves, table, peak), notes, others
    )


def bandwidth_sentence(found: Study) -> str:
    moves = transfers.transfers(found.run.ops)
    table = transfers.by_direction(moves, found.chip.dram_gb_s if found.chip else None)
    rates = (
        f"{row.highest_gb_s:,.0f} GB/s for {row.direction}{_of_peak(row)}"
        for row in table.head(3).itertuples()
    )
    return f"Sharding reaches {', '.join(rates)}." if len(table) else ""


def case_times(sweeps: Sweeps) -> View:
    found = study(sweeps)
    finished = found.cases[found.cases["status"].isin(["pass", "mismatch"])]
    measures = [name for name in TIMES if name in finished and finished[name].notna().any()]
    if not measures:
        raise NothingToShow(NO_TIMES)
    time = measures[0]
    cases = finished[finished[time] > 0].sort_values(time, ascending=False)
    if cases.empty:
        raise NothingToShow(NO_TIMES)
    table = cases[["case", *measures]].assign(elements=outcomes.sizes(cases, found.parameters))
    table.insert(1, "parameters", found.described(cases.index))
    if len(moves := transfers.transfers(found.run.ops)):
        ways = transfers.by_case(moves)
        keys = [key for key in ("run", "case") if key in ways]
        table = table.join(cases[keys].join(ways.set_index(keys), on=keys).drop(columns=keys))
    table = table.rename(columns={"case": "case_id"}).dropna(axis=1, how="all").reset_index(drop=True)
    finding = (
        f"{TIMES[time]} runs from {duration(table[time].min())} to {duration(table[time].max())} over "
        f"{counted(len(table), 'case')}. The slowest is case {table['case_id'][0]} "
        f"({table['parameters'][0]})."
    )

    def draw() -> "alt.Chart":
        return (
            alt.Chart(
                _thinned(table[table["elements"] > 0])[["elements", time, "parameters"]],
                width=WIDTH,
                height=260,
            )
            .mark_circle(size=45, color=BLUE)
            .encode(
                x=alt.X(
                    "elements:Q",
                    title="Elements",
                    scale=_log(),
                    axis=_log_axis(table["elements"], format="~s"),
                ),
                y=alt.Y(
                    f"{time}:Q", title=TIMES[time], scale=_log(), axis=time_axis(values=_ticks(table[time]))
                ),
                tooltip=["parameters", alt.Tooltip(f"{time}:Q", title="ns", format=",.0f")],
            )
        )

    has_sizes = "elements" in table and table["elements"][table["elements"] > 0].nunique() > 1
    notes = ["Each case ran once. Host time can include compilation."] if time == "host_ns" else []
    return View("Which cases take longest?", finding, table, draw if has_sizes else None, notes)


def _direction_sentence(row: tuple) -> str:
    direction, ops, _, time, low, median, high, _ = row[1:]
    rates = f"{low:,.0f} to {high:,.0f} GB/s, median {median:,.0f}" if ops > 1 else f"{high:,.0f} GB/s"
    share = row[-1]
    peak = "" if np.isnan(share) else f" The best is {percent(share)} of the DRAM peak."
    return f"{direction}: {rates}, in {counted(ops, 'op')} taking {duration(time)}.{peak}"


def _of_peak(row: tuple) -> str:
    return "" if np.isnan(row[-1]) else f" ({percent(row[-1])} of the DRAM peak)"


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:: len(table) // (MARK_BUDGET // 2) + 1]


def _log() -> "alt.Scale":
    return alt.Scale(type="log", nice=False, padding=14)


def _ticks(values: pd.Series) -> list[float]:
    """Round values for a log axis: at 1, 2 and 5, or only at powers of ten if it is long."""
    low, high = np.log10(values[values > 0].agg(["min", "max"]))
    steps = (
        (1,) if high - low > 3.5 else (1, 2, 5) if high - low > 0.8 else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    )
    return [step * 10.0**power for power in range(int(np.floor(low)), int(high) + 2) for step in steps]


def _log_axis(values: pd.Series, **settings: str) -> "alt.Axis":
    return alt.Axis(values=_ticks(values), **settings)


def _chart(moves: pd.DataFrame, directions: pd.DataFrame, peak: float | None) -> "alt.HConcatChart":
    data = _thinned(moves.sort_values(["direction", "bytes"]))[
        ["op", "row", "direction", "bytes", "kernel_ns", "gb_s"]
    ]
    chosen = alt.selection_point(name="direction", fields=["direction"], bind="legend")
    order = alt.Scale(domain=directions["direction"].tolist())
    points = (
        alt.Chart(data, width=WIDTH // 2 - 20, height=300)
        .mark_point(filled=True, size=45)
        .encode(
            x=alt.X(
                "bytes:Q",
                title="Bytes moved by one op",
                scale=_log(),
                axis=_log_axis(moves["bytes"], format="~s"),
            ),
            color=alt.Color(
                "direction:N", scale=order, title=None, legend=alt.Legend(symbolOpacity=1, columns=4)
            ),
            opacity=alt.when(chosen).then(alt.value(0.75)).otherwise(alt.value(0.05)),
            tooltip=[
                *("op", "row", "direction"),
                alt.Tooltip("bytes:Q", format=","),
                alt.Tooltip("kernel_ns:Q", title="kernel time (ns)", format=","),
                alt.Tooltip("gb_s:Q", title="GB/s", format=".1f"),
            ],
        )
    )
    axis = time_axis(values=_ticks(moves["kernel_ns"]))
    times = points.encode(y=alt.Y("kernel_ns:Q", title="Kernel time", scale=_log(), axis=axis))
    rates = points.encode(y=alt.Y("gb_s:Q", title="GB/s"))
    if peak and directions["dram_peak_share"].notna().any():
        line = alt.Chart(pd.DataFrame({"gb_s": [peak]})).encode(y="gb_s:Q")
        label = line.mark_text(
            text=f"DRAM peak {peak:g} GB/s", x=4, dy=-7, align="left", color=INK, fontSize=12
        )
        rates = alt.layer(rates, line.mark_rule(strokeDash=[5, 4], color=INK), label)
    return alt.hconcat(times.add_params(chosen), rates)
