"""The runs of many models side by side."""

from functools import cached_property

import pandas as pd

from workbench.analysis.latency import LATENCY, latency
from workbench.analysis.profile import time_by
from workbench.analysis.runs import RunSet
from workbench.analysis.selection import Selection, selected
from workbench.analysis.workloads import by_workload, shown_name
from workbench.model import PROBLEMS, merged_notes, with_code
from workbench.model.units import counted, duration, listed, percent
from workbench.views import charts
from workbench.views.overview import chips_text, files_text
from workbench.views.view import Page, Tab, View, grouped, view

__all__ = ["PAGE", "models", "overview"]
# Gaps are worth a finding from this share of the latency.
MOSTLY_GAPS = 0.5


class Workloads(RunSet):
    """`runs` are those of several models, as `wb.load_all` gives them."""

    @cached_property
    def by_name(self) -> dict[str, list[Selection]]:
        found = by_workload([selected(run) for run in self])
        shown = [shown_name(name, runs) for name, runs in found.items()]
        return dict(zip(shown, found.values(), strict=True)) if len(set(shown)) == len(found) else found

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = []
        for name, runs in self.by_name.items():
            phases = runs[-1].by_phase()
            for phase, one in phases.items():
                ops, top = one.ops, time_by(one.ops, "family").head(1)
                rows.append(
                    {
                        "model": name,
                        "phase": phase if len(phases) > 1 else None,
                        "runs": len(runs),
                        "ops": (~ops["host"]).sum(),
                        "kernel_ns": ops["kernel_ns"].sum(min_count=1),
                        LATENCY: latency(one),
                        "slowest_op": next(iter(top["family"]), None),
                        "its_share": top["share"].max(),
                    }
                )
        table = pd.DataFrame(rows).sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
        return table if table["phase"].notna().any() else table.drop(columns="phase")


def _labels(table: pd.DataFrame) -> pd.Series:
    return (
        table["model"] + (": " + table["phase"].astype("str")).fillna("")
        if "phase" in table
        else table["model"]
    )


@view(Workloads)
def overview(runs: Workloads) -> View:
    """Which model takes longest, which wait for the host, and what was read. It has no table."""
    table = runs.table.assign(label=_labels(runs.table))
    timed, points = table.dropna(subset="kernel_ns"), []
    finding = f"{counted(len(runs.by_name), 'model')} in {counted(len(runs), 'run')}."
    if len(timed):
        top = timed.iloc[0]
        waited = f" and {duration(top[LATENCY])} of latency" if top[LATENCY] > 0 else ""
        takes = "takes longest, with" if len(timed) > 1 else "takes"
        finding += f" {top['label']} {takes} {duration(top['kernel_ns'])} of kernel time{waited}."
        points.append(
            f"{top['slowest_op']} takes {percent(top['its_share'])} of the kernel time of {top['label']}."
        )
    gap_share = 1 - table["kernel_ns"] / table[LATENCY]
    for rows, words in (
        (gap_share >= MOSTLY_GAPS, "More than half of the latency is gaps between kernels in"),
        (
            table["kernel_ns"].notna() & table[LATENCY].isna(),
            "Without a warm pass and its gaps, latency is unknown for",
        ),
        (table["kernel_ns"].isna(), "There is no device time for"),
    ):
        if rows.any():
            points.append(f"{words} the model{'s' * (int(rows.sum()) > 1)} {listed(table['label'][rows])}.")
    facts = {"Files": files_text(runs), "Chips": chips_text(runs) or "unknown"}
    if table["runs"].max() > 1:
        facts["Repeats"] = "each model is shown by its last run"
    problems = [
        (name, with_code(own[-1].notes, *PROBLEMS, "synthetic")) for name, own in runs.by_name.items()
    ]
    title = "Where did the time go in each model?"
    return View(title, finding, notes=merged_notes(problems), points=points, facts=facts)


@view(Workloads)
def models(runs: Workloads) -> View:
    """A row per model and measured phase, the longest first.

    Columns: `model`, `phase` if any has several, `runs`, `ops`, `kernel_ns`, `latency_ns`, `slowest_op` (an
    op type) and `its_share`.
    """
    table = runs.table
    timed = table.assign(label=_labels(table)).dropna(subset="kernel_ns")
    finding = (
        f"One pass takes from {duration(table['kernel_ns'].min())} to "
        f"{duration(table['kernel_ns'].max())} of kernel time."
    )

    def draw() -> "charts.alt.Chart":
        return charts.ranking(timed, "label", "kernel_ns", title="Kernel time of a pass", tooltip=["ops"])

    hint = "For a model's own ops, give its file or folder alone."
    if len(timed) < 2:
        return View("How long does each model take?", hint, table)
    return View("How long does each model take?", f"{finding} {hint}", table, draw)


PAGE = Page(
    "profile",
    Workloads.of,
    overview,
    models,
    lambda runs: Workloads.of(runs).table,
    grouped({"opening": [Tab("Models", models)]}),
)
