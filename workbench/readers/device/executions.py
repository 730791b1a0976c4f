"""Which launches, on which processors and cores, are one execution of one op."""

import numpy as np
import polars as pl

from workbench.readers.device.arrays import firsts, greatest, least, numbered, one_of, packed, stable_order
from workbench.readers.device.launches import Columns
from workbench.readers.device.markers import Markers


def find_executions(markers: Markers, launches: Columns) -> tuple[np.ndarray, np.ndarray]:
    """For each launch its execution, numbered by chip and then time; and its row of `markers.calls`."""
    core, first, last = launches["core"], launches["first"], launches["last"]
    chip = np.unique(markers.device_of, return_inverse=True)[1].take(core)
    risc = markers.risc_of.take(launches["label"])
    # Ids such as an empty cell and -1 are spelt differently and mean the same.
    same = (
        markers.calls.with_row_index().select(pl.min("index").over(markers.calls.columns))["index"].to_numpy()
    )
    call = _with_lost_trace_ids(markers, launches, chip, same.take(launches["call"]))
    group, count = numbered(chip, call)

    # An id settles it unless it is 0, or comes twice on a lane, as in replays before the logs had trace ids.
    lanes = len(markers.cores) * len(markers.riscs)
    visits = np.sort(group * lanes + core * len(markers.riscs) + risc)
    is_open = markers.call_id_of.take(call.take(one_of(group, count))) == 0
    is_open[visits[~firsts(visits)] // lanes] = True
    if len(at := np.flatnonzero(is_open.take(group))):
        on_core, size = _rounds(numbered(group[at], core[at])[0], risc[at], first[at], last[at])
        member = at.take(one_of(on_core, size))
        # Firmware may start while other cores still run the op before. Kernels do not.
        start = least(on_core, launches["kernel_start"][at], size)
        start = np.where(np.isnan(start), least(on_core, first[at], size), start)
        on_chip, _ = _rounds(group[member], core[member], start, greatest(on_core, last[at], size))
        group[at] = count + on_chip.take(on_core)
        group, count = numbered(group)

    start = least(group, launches["kernel_start"], count)
    start = np.where(np.isnan(start), least(group, first, count), start)
    rank = np.empty(count, np.int64)
    rank[np.lexsort([start, chip.take(one_of(group, count))])] = np.arange(count)
    return rank.take(group), call


def _rounds(
    group: np.ndarray, unit: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, int]:
    """Split each group into rounds in which a unit, a processor or a core, runs at most once.

    Launches that overlap in time are one round. Where clocks or launches are too staggered for that, the n-th
    launch of each unit is.
    """
    start, end = packed(group, start, end)
    order = np.argsort(start, kind="stable")
    group, unit, start, end = (column.take(order) for column in (group, unit, start, end))
    opens = firsts(group)
    opens[1:] |= start[1:] >= np.maximum.accumulate(end)[:-1]
    by_time = opens.cumsum() - 1

    member, members = numbered(group, unit)
    by_member = stable_order(member)
    runs = np.bincount(member)
    nth = np.empty(len(member), np.int64)
    nth[by_member] = np.arange(len(member)) - np.repeat(runs.cumsum() - runs, runs)

    groups, group_of_member = group[-1] + 1, group.take(one_of(member, members))
    equal = least(group_of_member, runs, groups) == greatest(group_of_member, runs, groups)
    widest = greatest(group[opens], np.bincount(by_time), groups)
    staggered = equal & (widest < np.bincount(group_of_member))
    twice = ~firsts(member.take(by_member), by_time.take(by_member))
    staggered[group.take(by_member[twice])] = True

    rounds, count = numbered(group, np.where(staggered.take(group), nth, by_time))
    result = np.empty_like(rounds)
    result[order] = rounds
    return result, count


def _with_lost_trace_ids(
    markers: Markers, launches: Columns, chip: np.ndarray, call: np.ndarray
) -> np.ndarray:
    """Give a launch without a trace id that of the replay of its op during which it ran."""
    replayed, call_id = markers.is_replayed.take(call), markers.call_id_of.take(call)
    suspects = np.intersect1d(
        markers.call_id_of[markers.is_replayed], markers.call_id_of[~markers.is_replayed]
    )
    if not len(at := np.flatnonzero(np.isin(call_id, suspects))):
        return call
    columns = {"chip": chip, "id": call_id, "call": call, "replayed": replayed}
    columns |= {"first": launches["first"], "last": launches["last"]}
    table = pl.DataFrame({"at": at} | {name: column[at] for name, column in columns.items()})
    groups = table.filter("replayed").group_by("chip", "id", "call")
    replays = groups.agg(opened=pl.col("first").min(), closed=pl.col("last").max()).sort("opened")
    found = (
        table.filter(~pl.col("replayed"))
        .drop("call")
        .sort("last")
        .join_asof(replays, left_on="last", right_on="opened", by=["chip", "id"], check_sortedness=False)
        .filter(pl.col("first") < pl.col("closed"))
    )
    call[found["at"].to_numpy()] = found["call"].to_numpy()
    return call
