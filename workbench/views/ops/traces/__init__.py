"""The views that a PyTorch trace adds to the page of a run of ops."""

from workbench.analysis.selection import Selection
from workbench.analysis.traces import ranks as rank_analysis
from workbench.analysis.traces.steps import is_on_cpu
from workbench.model.kinds import is_trace
from workbench.views.ops.traces.kernels import by_module, slowest_kernels, streams
from workbench.views.ops.traces.ranks import bandwidth, collectives, stragglers
from workbench.views.ops.traces.steps import next_steps, step_finding, step_time
from workbench.views.ops.traces.tokens import token_cost
from workbench.views.overview import findings_of
from workbench.views.view import Tab, applies

__all__ = [
    "bandwidth",
    "by_module",
    "collectives",
    "is_trace",
    "next_steps",
    "slowest_kernels",
    "step_time",
    "stragglers",
    "streams",
    "token_cost",
]


def _is_of_a_job(run: Selection) -> bool:
    return is_trace(run) and (run.meta.get("world_size", 1) > 1 or run.whole.ops["device"].nunique() > 1)


STEP = Tab("Step", step_time, when=is_trace)
TABS = [
    Tab(
        "Tokens",
        token_cost,
        when=lambda run: is_trace(run) and run.window.settings.phase is None and applies(token_cost, run),
    ),
    Tab("Kernels", slowest_kernels, when=lambda run: is_trace(run) and not is_on_cpu(run)),
    Tab("Modules", by_module, when=is_trace),
    Tab("Streams", streams, when=is_trace),
    Tab("Ranks", stragglers, when=_is_of_a_job),
    Tab("Collectives", collectives, when=_is_of_a_job),
    Tab("Bandwidth", bandwidth, when=_is_of_a_job),
]
ADVICE = Tab("Next steps", next_steps, when=is_trace)


def opening_points(run: Selection) -> list[str]:
    """What a trace's overview says first: where the step went, and the straggler if there is one."""
    points = findings_of(run, token_cost)
    if applies(step_time, run):
        points.append(step_finding(run, whole=bool(run.filters)))
    if applies(stragglers, run) and rank_analysis.straggler(rank_analysis.by_rank(run)) is not None:
        points.append(stragglers(run).finding)
    return points
