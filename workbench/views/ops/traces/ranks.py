"""The ranks of a job: which one the others wait for, and what the collectives spend on waiting."""

import pandas as pd

from workbench.analysis.selection import Selection, selected
from workbench.analysis.traces import ranks
from workbench.analysis.traces.steps import parts_by_step
from workbench.model.units import counted, duration, number, percent
from workbench.readers.traces.elapsed import BUSY
from workbench.views import charts
from workbench.views.charts import alt
from workbench.views.ops.traces.steps import IDLE_WORDS, SPLIT, device_name, stacked_parts
from workbench.views.view import Need, View, view

MOST_RANKS = 32
SEVERAL = Need(
    lambda run: parts_by_step(run).index.unique("device").size > 1,
    "One rank: give the folder with every rank's trace to see the straggler, and who waits in collectives.",
)
PAIRED = Need(
    lambda run: ranks.collectives(run)["wait_ns"].notna().any(),
    "No collective was found on two ranks at once, so waiting cannot be told from transfer.",
)


@view(selected, *SPLIT, SEVERAL)
def stragglers(run: Selection) -> View:
    """Which rank the others wait for, and why. Times are means over the warm steps.

    Columns: `device`, `elapsed_ns` and its parts `compute_ns`, `exposed_ns`, `copies_ns` and `idle_ns`,
    `wait_ns` in collectives, `delays_ns` (how long it keeps each other rank waiting), and the part that it
    is `longer_in` than the others, by `longer_ns`.
    """
    table = ranks.by_rank(run)
    late, is_paired = ranks.straggler(table), bool(table["delays_ns"].count())
    if late is not None:
        part = late["longer_in"]
        how = f"keeps the others waiting in collectives for {duration(late['delays_ns'])} a step"
        finding = f"{device_name(run, late['device']).capitalize()} straggles{f': it {how}' * is_paired}."
        if late["longer_ns"] > (late["delays_ns"] / 2 if is_paired else 0):
            where = f"in {part}" if part in BUSY else f"idle due to {IDLE_WORDS[part]}"
            finding += f" It spends {duration(late['longer_ns'])} more than the others {where}."
        else:
            finding += " No one part of its step explains most of that."
    elif is_paired:
        worst = table.loc[table["delays_ns"].idxmax()]
        finding = (
            f"No single rank stands out as a straggler. The longest that one keeps the others waiting is "
            f"{duration(worst['delays_ns'])} a step ({device_name(run, worst['device'])})."
        )
    else:
        low, high = table["compute_ns"].agg(["min", "max"])
        finding = (
            f"No single rank stands out as a straggler: compute takes {duration(low)} to {duration(high)}."
        )
    shown = table.sort_values(["delays_ns", "compute_ns"], ascending=False)["device"][
        :MOST_RANKS
    ].sort_values()

    def draw() -> "alt.Chart":
        parts = parts_by_step(run).groupby("device").mean().loc[shown]
        return stacked_parts(parts, [device_name(run, device) for device in shown])

    notes = [f"The chart has the {MOST_RANKS} that delay the others most."] * (len(table) > MOST_RANKS)
    return View("Which rank straggles?", finding, table, draw, notes)


@view(selected, *SPLIT, SEVERAL, PAIRED)
def collectives(run: Selection) -> View:
    """Each collective of the warm steps: the transfer, and the mean wait for the rank that joined last.

    Columns: `id`, `collective`, `ranks`, `last` (the device), `transfer_ns`, `wait_ns`, `longest_wait_ns`.
    """
    every = ranks.collectives(run)
    rows = every.dropna(subset="wait_ns")
    table = (
        rows.sort_values("wait_ns", kind="stable")
        .groupby("call")
        .agg(
            id=("id", "first"),
            collective=("family", "first"),
            ranks=("device", "size"),
            last=("device", "first"),
            transfer_ns=("transfer_ns", "first"),
            wait_ns=("wait_ns", "mean"),
            longest_wait_ns=("wait_ns", "max"),
        )
        .reset_index(drop=True)
    )
    wait, transfer = table["wait_ns"].sum(), table["transfer_ns"].sum()
    finding = (
        f"In {counted(len(table), 'collective')} over {counted(rows['repeat'].nunique(), 'step')}, the "
        f"average rank spends {duration(wait)} ({percent(wait / ((wait + transfer) or 1))}) waiting for the "
        f"last to join, and {duration(transfer)} in the transfer."
    )
    notes = []
    if alone := len(every) - len(rows):
        time = duration(every["kernel_ns"].sum() - rows["kernel_ns"].sum())
        notes.append(
            f"Left out, as no other trace has one at that time: {counted(alone, 'collective')} ({time})."
        )
    if run.meta.get("world_size", 0) > rows["device"].nunique():
        notes.append("Waiting for the ranks whose traces are not here counts as transfer.")

    longest = table.loc[(table["transfer_ns"] + table["wait_ns"]).sort_values(ascending=False).index]

    def draw(top: pd.DataFrame) -> "alt.Chart":
        top = top.assign(name=top["collective"] + " (ID " + top["id"].astype("str") + ")")
        data = top.melt("name", ["transfer_ns", "wait_ns"], "part", "time_ns")
        data = data.assign(part=data["part"].str.removesuffix("_ns"), time=data["time_ns"].map(duration))
        colour = charts.colours("part", {"transfer": charts.PURPLE, "wait": charts.ORANGE}, data)
        x = alt.X("time_ns:Q", title="Time on the average rank", axis=charts.time_axis())
        return charts.bars(data, "name", x, colour, ["name", "part", "time"]).encode(order="part:N")

    return View(
        "Do collectives wait or transfer?", finding, table, lambda: charts.of_first(longest, draw), notes
    )


@view(
    selected,
    *SPLIT,
    Need(lambda run: len(ranks.bandwidths(run)), "No collective says the size of its message."),
)
def bandwidth(run: Selection) -> View:
    """Each kind and size of collective in the warm steps, with its bandwidths as nccl-tests defines them.

    Columns: `collective`, `message_bytes`, `ranks`, `calls`, the mean `time_ns`, `algorithm_gb_s`,
    `bus_gb_s`.
    """
    rows = ranks.bandwidths(run)
    groups = rows.groupby(["family", "message_bytes", "group_size"], dropna=False)
    table = groups.agg(
        calls=("time_ns", "size"), time_ns=("time_ns", "mean"), bus=("bus_bytes", "mean")
    ).reset_index()
    table = table.assign(
        algorithm_gb_s=table["message_bytes"] / table["time_ns"], bus_gb_s=table.pop("bus") / table["time_ns"]
    )
    table = table.sort_values("time_ns", ascending=False).rename(
        columns={"family": "collective", "group_size": "ranks"}
    )
    name = rows.groupby("family")["time_ns"].sum().idxmax()
    own = rows[rows["family"] == name][["message_bytes", "bus_bytes", "time_ns"]].sum(skipna=False)
    finding = f"{name} reaches an algorithm bandwidth of {number(own['message_bytes'] / own['time_ns'])} GB/s"
    finding += (
        f", and a bus bandwidth of {number(own['bus_bytes'] / own['time_ns'])} GB/s."
        if own["bus_bytes"] >= 0
        else "."
    )
    finding += " That includes any wait for ranks whose traces are not here." * bool(
        rows["transfer_ns"].hasnans
    )
    return View("How fast are the collectives?", finding, table.reset_index(drop=True))
