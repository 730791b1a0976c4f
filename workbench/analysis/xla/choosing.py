"""The records that a view is about, and the current result of each benchmark among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from workbench.analysis.xla import names
from workbench.analysis.xla.narrowing import narrow
from workbench.errors import WorkbenchError
from workbench.model import Run
from workbench.units import listed

TEST_NAMES = {field: name for name, field in names.TESTS.items()}
BASELINES = ("inductor", "eager")
# Only benchmarks of one group, which is a test on a device, are set against each other.
WORKLOAD = ["group", "model", "batch_size"]
BENCHMARK = [*WORKLOAD, "variant"]


@dataclass(frozen=True)
class Chosen:
    """`records` has every date, and in `run` a place in `runs`. `current` has each benchmark's newest."""

    runs: list[Run]
    records: pd.DataFrame
    current: pd.DataFrame
    baseline: str | None
    filters: str

    @property
    def timed(self) -> pd.DataFrame:
        """The current records that have a steady time and no wrong output."""
        return usable(self.current)


def choose(
    runs: Run | Sequence[Run],
    *,
    device: str | None = None,
    test: str | None = None,
    backends: str | Sequence[str] | None = None,
    baseline: str | None = None,
    date: object = None,
    filter: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    tier: int | Sequence[int] | None = None,
    exclude_tier: int | Sequence[int] | None = None,
) -> Chosen:
    """Narrow the runs' records. Models are chosen as `aggregate.py` does; `date` leaves out later runs."""
    ordered, records = _all_records((runs,) if isinstance(runs, Run) else tuple(runs))
    held = records
    if date is not None:
        last = narrow(ordered, date=date)[-1]
        records = records[records["run"] <= ordered.index(last)]
    if device is not None:
        records = records[names.on_device(records, device)]
    if test is not None:
        records = records[records["test"] == names.TESTS.get(str(test).lower(), str(test).lower())]
    base = None if baseline is None else names.find_backend(baseline, held["variant"].unique())
    if wanted := [names.find_backend(name, held["variant"].unique()) for name in _several(backends)]:
        base = base or wanted[0]
        records = records[records["variant"].isin([base, *wanted])]
    tiers = [_tier(each) for each in _several(tier)], [_tier(each) for each in _several(exclude_tier)]
    records = records[names.wanted_models(records["model_name"], _several(filter), _several(exclude), *tiers)]

    given = {"device": device, "test": test, "backends": backends, "until": date, "filter": filter}
    given |= {"exclude": exclude, "tier": tier, "without tier": exclude_tier}
    filters = "; ".join(
        f"{name} {listed(_several(value))}" for name, value in given.items() if _several(value)
    )
    if records.empty:
        raise WorkbenchError(
            f"No benchmark fits {filters}. There are {listed(held['model'].unique())}, "
            f"for {listed(held['group'].unique())}, on {listed(held['device'].unique())}."
        )
    return Chosen(ordered, records, _current(records), base, filters)


def usable(records: pd.DataFrame) -> pd.DataFrame:
    return records[(records["steady"] > 0) & ~records["status"].isin(["failed", "accuracy_failed"])]


def baselines(chosen: Chosen, preferred: Sequence[str] = BASELINES) -> pd.Series:
    """The baseline backend of each group that has one: the one asked for, or else the first preferred."""
    held = chosen.timed[["group", "variant"]].drop_duplicates()
    if chosen.baseline:
        held = held[held["variant"] == chosen.baseline]
    rank = held["variant"].map({name: place for place, name in enumerate(preferred)})
    held = held.assign(rank=rank).sort_values(["rank", "variant"])
    return held.drop_duplicates("group").set_index("group")["variant"]


@lru_cache(maxsize=1)
def _all_records(runs: tuple[Run, ...]) -> tuple[list[Run], pd.DataFrame]:
    """Every view of a page starts from this, so it is kept for the next."""
    if not runs or any(run.kind != "xla" for run in runs):
        raise WorkbenchError("These views need PyTorch/XLA results, such as the runner's results.jsonl.")
    ordered = narrow(runs)
    tables = [run.table("records") for run in ordered]
    place = np.repeat(np.arange(len(ordered)), [len(table) for table in tables])
    times = pd.to_datetime([run.meta.get("time") for run in ordered], utc=True)
    records = pd.concat(tables, ignore_index=True).assign(run=place, time=times[place])
    group = records["test"].replace(TEST_NAMES).fillna("unnamed test")
    if records["device"].nunique() > 1:
        group = group + " on " + records["device"]
    # Names that tell batch sizes apart, where there is more than one.
    sizes = records["batch_size"].groupby([group, records["model"]]).transform("nunique")
    batch = (" batch " + records["batch_size"].astype("str")).where(sizes > 1).fillna("")
    return ordered, records.assign(group=group, name=records["model"] + batch)


def _current(records: pd.DataFrame) -> pd.DataFrame:
    """Backends and models are often run one at a time, so each benchmark counts at its own newest date."""
    newest = records.drop_duplicates([*BENCHMARK, "accuracy_only"], keep="last")
    # A model that did not load has no batch size. That replaces earlier results, and later ones replace it.
    unsized = newest["batch_size"].isna()
    model = [newest[column] for column in ("group", "model", "variant")]
    last, last_unsized = (
        runs.groupby(model).transform("max") for runs in (newest["run"], newest["run"].where(unsized))
    )
    newest = newest[np.where(unsized, newest["run"] == last, ~(newest["run"] < last_unsized))]
    # The verdict of a separate accuracy run belongs to the timed record.
    benchmark = newest.groupby(BENCHMARK, dropna=False).ngroup()
    checks = newest["accuracy_only"] & benchmark.duplicated(keep=False)
    verdicts = newest[checks & newest["status"].isin(["accuracy_failed", "unverified"])]
    verdicts = verdicts[["status", "verification_code"]].set_index(benchmark[verdicts.index])
    current = newest[~checks].copy()
    judged = benchmark[current.index][current["status"] == "ok"]
    current.update(verdicts.reindex(judged).set_axis(judged.index))
    return current


def _several(given: Any) -> list:
    return [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]


def _tier(given: object) -> int:
    tiers = {str(tier): tier for tier in names.TIERS}
    if str(given) not in tiers:
        raise WorkbenchError(f"There is no tier {given!r}. The tiers are {listed(tiers)}.")
    return tiers[str(given)]
