"""How evenly an op's work is spread over cores and processors."""

import pandas as pd

PROCESSORS = ["BRISC", "NCRISC", "TRISC_0", "TRISC_1", "TRISC_2", "ERISC"]


def core_names(x: pd.Series, y: pd.Series) -> pd.Series:
    return "(" + x.astype("str") + ", " + y.astype("str") + ")"


def imbalance(ops: pd.DataFrame) -> pd.DataFrame:
    """The ops on several cores, by `uneven_ns`: how much longer the slowest core works than the mean one."""
    ops = ops[ops["core_max_ns"].notna() & ops["last_risc"].notna() & (ops["cores"] > 1).fillna(False)]
    uneven = ops["core_max_ns"] - ops["core_mean_ns"]
    table = ops[
        ["row", "op", "device", "cores", "kernel_ns", "core_min_ns", "core_mean_ns", "core_max_ns"]
    ].assign(
        uneven_ns=uneven,
        uneven_share=uneven / ops["core_max_ns"],
        start_spread_ns=ops["start_spread_ns"],
        last_core=core_names(ops["last_core_x"], ops["last_core_y"]),
        last_processor=ops["last_risc"],
    )
    return table.sort_values("uneven_ns", ascending=False, kind="stable", ignore_index=True)


def by_processor(ops: pd.DataFrame) -> pd.DataFrame:
    """For each kind of processor: its kernel spans added up, and the ops that it finished last."""
    spans = ops[[f"{name.lower().replace('_', '')}_ns" for name in PROCESSORS]].set_axis(PROCESSORS, axis=1)
    last = ops.groupby("last_risc")["kernel_ns"].agg(["size", "sum"])
    names = list(dict.fromkeys([*spans.columns[spans.notna().any()], *last.index]))
    table = pd.DataFrame(
        {
            "ops": spans.count(),
            "kernel_ns": spans.sum(min_count=1),
            "last_in_ops": last["size"].reindex(names, fill_value=0),
            "last_in_share": last["sum"].reindex(names, fill_value=0) / ops["kernel_ns"].sum(),
        }
    )
    return (
        table.loc[names]
        .astype({"ops": "Int64", "last_in_ops": "Int64"})
        .rename_axis("processor")
        .reset_index()
    )


def by_core(spans: pd.DataFrame) -> pd.DataFrame:
    """For each core of one chip: its kernel time, how late it starts and ends, and how often it is last."""
    op = spans.groupby("row", dropna=False)
    ns_per_cycle = spans["kernel_ns"].sum() / max((spans["end_cycle"] - spans["start_cycle"]).sum(), 1)
    is_last = (spans["end_cycle"] == op["end_cycle"].transform("max")) & (op["row"].transform("size") > 1)
    return (
        spans.assign(
            late=(spans["start_cycle"] - op["start_cycle"].transform("min")) * ns_per_cycle, last=is_last
        )
        .groupby(["core_x", "core_y"])
        .agg(
            ops=("row", "size"),
            kernel_ns=("kernel_ns", "sum"),
            start_delay_ns=("late", "mean"),
            last_in_ops=("last", "sum"),
        )
        .reset_index()
        .sort_values("kernel_ns", ascending=False, kind="stable", ignore_index=True)
    )
