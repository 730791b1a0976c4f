"""The kinds of input. What the rest of the package needs to know of one is a field here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from workbench.model.errors import WorkbenchError
from workbench.model.units import listed

if TYPE_CHECKING:
    import pandas as pd

    from workbench.model import Run


@dataclass(frozen=True)
class Kind:
    label: str = field(compare=False)
    main_table: Literal["ops", "cases", "measurements"]
    # What several runs are: repeats of each other, the tests of a suite, the parts of one sweep, or points in
    # time. Of the `dates` in one file the newest stands for it, while every point of a `history` counts.
    several: Literal["repeats", "tests", "parts", "dates", "history"]
    # Its package under `workbench.views`.
    views: str
    # What a row of a comparison is.
    noun: str
    # Whether it saw the host too, and so knows the ops by name. A device log only numbers them.
    sees_host: bool = True
    # What a user marks a part of the model with.
    marker: str = field(default="signpost", compare=False)

    @property
    def has_ops(self) -> bool:
        return self.main_table == "ops"

    @property
    def is_one_subject(self) -> bool:
        """Whether a page is about all the runs together, and not about one of them."""
        return self.several != "repeats"


# By `Run.kind`, in the order in which the explorer lists them.
KINDS = {
    "ops": Kind("ops report", "ops", "repeats", "ops", "op"),
    "device": Kind("device log", "ops", "repeats", "device", "op", sees_host=False),
    "sweep": Kind("op sweep", "cases", "parts", "sweep", "case"),
    "xla": Kind("PyTorch/XLA results", "measurements", "dates", "xla", "benchmark"),
    "measurements": Kind("benchmark table", "measurements", "history", "history", "benchmark"),
}
# The kind of several runs, each of which is an ops report that names its test.
SUITE = Kind("ttrt suite", "ops", "tests", "suite", "op")


def is_trace(run: "Run") -> bool:
    return "profiler" in run.meta


def kind_of(run: "Run") -> Kind:
    """The run's kind. One that is not listed works as an ops report if it has ops, else as benchmarks."""
    if is_trace(run) and run.kind == "ops":
        return replace(KINDS["ops"], label="PyTorch trace", marker="record_function range")
    if run.kind in KINDS:
        return KINDS[run.kind]
    return replace(KINDS["ops" if "ops" in run.tables else "measurements"], label=run.kind)


def may_round_to_zero(run: "Run") -> bool:
    """Whether a kernel time of 0 can be a measurement. Older PyTorch traces count whole microseconds."""
    return is_trace(run)


def is_test(run: "Run") -> bool:
    return "test" in run.meta


def is_suite(runs: Sequence["Run"]) -> bool:
    return all(is_test(run) and kind_of(run).has_ops for run in runs)


def shared_kind(runs: Sequence["Run"]) -> Kind:
    """The kind of these runs together. A suite of a single capture is that ops report."""
    if is_suite(runs) and (len(runs) > 1 or "ops" not in runs[0].tables):
        return SUITE
    kinds = {kind_of(run): run for run in runs}
    if len(kinds) > 1:
        examples = listed(f"{kind.label} ({run.name})" for kind, run in kinds.items())
        raise WorkbenchError(
            f"The input holds different kinds of data: {examples}. Name the files of one kind."
        )
    return kind_of(runs[0])


def newest_results(runs: Sequence["Run"]) -> list["Run"]:
    """A results file that grows stands for its newest commit, or without commits for its newest day."""

    def moment(run: "Run") -> object:
        return run.meta.get("commit") or ((time := run.meta.get("time")) and time.date())

    def file(run: "Run") -> object:
        return run.meta.get("path", run) if kind_of(run).several == "history" else run

    newest = {file(run): moment(run) for run in runs}
    return newest_of_each_file([run for run in runs if moment(run) == newest[file(run)]])


def newest_of_each_file(runs: Sequence["Run"]) -> list["Run"]:
    """The dates inside one results file are its history and not repeats, so the newest stands for it."""
    files = (run.meta.get("path", run) if kind_of(run).several == "dates" else run for run in runs)
    return list(dict(zip(files, runs, strict=True)).values())


# Tables that an analysis makes of any run. The package enters them, so that no layer imports one above it.
DERIVED_TABLES: dict[str, Callable[["Run"], "pd.DataFrame"]] = {}
