"""What the user has chosen to look at: runs, perhaps a baseline, a window and filters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

from workbench.analysis import regions
from workbench.analysis.selection import select
from workbench.model import Run
from workbench.views.catalog import page_for, subject_of
from workbench.views.view import Page


@dataclass(frozen=True)
class Choice:
    """`runs` are the candidate where there is a `baseline`. `narrowing` holds arguments of `select`."""

    title: str
    runs: Sequence[Run]
    baseline: Sequence[Run] = ()
    narrowing: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def page(self) -> Page:
        return import_module("workbench.views.compare").PAGE if self.baseline else page_for(self.runs)

    @cached_property
    def sides(self) -> dict[str, list[Run]]:
        """The two sides of a comparison, narrowed."""
        return {
            name: [select(run, **self.narrowing) if self.narrowing else run for run in runs]
            for name, runs in (("baseline", self.baseline), ("candidate", self.runs))
        }

    @cached_property
    def subject(self) -> Any:
        """What the page's views take: a run, a list of runs, or a comparison."""
        if self.baseline:
            return import_module("workbench.analysis.comparison").compare(*self.sides.values())
        return subject_of(self.runs, **self.narrowing)

    @property
    def has_ops(self) -> bool:
        """Whether this is one sequence of ops, or two, and so can be filtered and drilled into."""
        sides = filter(None, (self.baseline, self.runs))
        return all(runs[0].kind in ("ops", "device") and not page_for(runs).many for runs in sides)

    def filter_values(self) -> dict[str, list[Any]]:
        """What each filter can be set to. In a comparison, what both sides have."""
        window = self.narrowing.get("window", "auto")
        *others, values = (
            _filter_values(select(runs[0], window, merge_devices=False), "family" if self.baseline else "op")
            for runs in (self.baseline, self.runs)
            if runs
        )
        for other in others:
            values = {name: [v for v in own if v in other[name]] for name, own in values.items()}
        return values


def _filter_values(run: Run, op_column: str) -> dict[str, list[Any]]:
    """Regions in the order of the run, and ops and categories with the most time first."""
    ops = run.ops

    def by_time(column: str) -> list[Any]:
        return ops.groupby(column)["kernel_ns"].sum().sort_values(ascending=False).index.tolist()

    paths = (path for innermost in ops["region"].unique() for path in regions.with_enclosing(innermost))
    return {
        "region": list(dict.fromkeys(paths)),
        "device": sorted(ops["device"].dropna().unique().tolist()),
        "op": by_time(op_column),
        "category": by_time("category"),
    }
