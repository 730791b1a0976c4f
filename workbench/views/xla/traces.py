"""From a benchmark to its ops: the profiler traces that the runner left beside its results."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from workbench.analysis.selection import select
from workbench.analysis.xla.results import XlaRuns, select_results
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.units import counted, duration, listed, nearest
from workbench.readers import load
from workbench.readers.traces.benchmarks import benchmark_traces
from workbench.views.ops.breakdown import slowest_ops
from workbench.views.ops.traces.steps import step_finding
from workbench.views.view import Need, Tab, View, applies, view
from workbench.views.xla.style import NS


def _traced(runs: XlaRuns, **choice: Any) -> pd.DataFrame:
    """The newest result of each benchmark that has a trace, the slowest first, with its last repeat's."""
    results = select_results(runs, **choice)
    tables = [
        benchmark_traces(results.runs[place])
        .drop_duplicates("benchmark", keep="last")
        .merge(own[["benchmark", "steady"]])
        for place, own in results.current.groupby("run")
    ]
    table = pd.concat(tables) if tables else pd.DataFrame(columns=["benchmark", "steady", "trace"])
    table = table.assign(steady_ns=table["steady"] * NS)[["benchmark", "steady_ns", "trace"]]
    return table.sort_values("steady_ns", ascending=False, kind="stable", ignore_index=True)


TRACED = Need(
    lambda runs: len(_traced(runs)),
    "No traces: give the runner --dump-pytorch-profiles to get from a slow one to its ops.",
)


@view(XlaRuns, TRACED)
def traces(runs: XlaRuns, **choice: Any) -> View:
    """The trace of each benchmark's last repeat, to give to `workbench report` or `compare`.

    Columns: `benchmark`, `steady_ns` an iteration, `trace` (its path).
    """
    if (table := _traced(runs, **choice)).empty:
        raise NothingToShow("None of the chosen benchmarks has a trace.")
    finding = (
        f"The runner left a trace of {counted(len(table), 'benchmark')}. Give one to `workbench report` "
        "for its whole profile, or two to `workbench compare`."
    )
    return View("Which benchmarks have a trace?", finding, table)


@view(XlaRuns, TRACED)
def benchmark_ops(runs: XlaRuns, *, benchmark: str | None = None, **choice: Any) -> View:
    """Kernel time by op in the trace of this `benchmark`, or of the slowest that has one.

    Columns: `op`, `category`, `kernel_ns`, `share`, `calls`, `mean_ns`, `longest_ns`.
    """
    table = _traced(runs, **choice)
    chosen = table if benchmark is None else table[table["benchmark"] == benchmark]
    if chosen.empty:
        names = listed(map(repr, nearest(benchmark, table["benchmark"]))) or "none"
        raise NothingToShow(f"No trace of {benchmark or 'the chosen benchmarks'}. There is one of {names}.")
    name, steady, path = chosen.iloc[0]
    try:
        run = select(load(path))
    except WorkbenchError as error:
        raise NothingToShow(f"The trace of {name} cannot be read. {error}") from error
    ops = slowest_ops(run)
    timed = [f"The benchmark takes {duration(steady)} an iteration once warm."] * bool(steady > 0)
    return replace(
        ops,
        title=f"Which ops take the time in {name}?",
        points=[step_finding(run), *timed],
        notes=[f"From {path}, which holds all the iterations of one repeat.", *run.notes],
    )


TABS = [
    Tab("Traces", traces),
    Tab(
        "Ops",
        benchmark_ops,
        lambda runs: {"benchmark": _traced(runs)["benchmark"].tolist()},
        when=partial(applies, traces),
    ),
]
