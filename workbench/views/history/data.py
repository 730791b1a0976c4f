"""A history's findings as plain data, for `--format json`. docs/history.md lists the keys."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from workbench.analysis.history import History, history_of
from workbench.analysis.history.blame import OPS_COLUMNS
from workbench.model import Run
from workbench.views.history.opening import overview

SERIES = ["series", "benchmark", "metric", "machine", "unit"]
SHIFT = [
    *SERIES,
    "verdict",
    "status",
    "before",
    "after",
    "ratio",
    "noise_widths",
    "last_good_run",
    "first_bad_run",
]
EVENT = [
    "event",
    "regression",
    "verdict",
    "status",
    "confidence",
    "impact",
    "kept",
    "remark",
    "last_good_run",
]
EVENT += ["first_bad_run", "from_run", "to_run", "undone_run"]
STATE = [*SERIES, "higher_is_better", "status", "runs", "latest", "level", "best", "best_run", "ratio"]
STATE += ["creep_ratio", "noise", "steps", "spikes"]
RENAMED = {"from": "bisect_from", "to": "bisect_to", "undone": "undone_at", "best": "best_at"}


def as_data(runs: Sequence[Run]) -> dict[str, Any]:
    history, opening = history_of(runs), overview(runs)
    events = _records(history, history.events[EVENT])
    by_number = {event["event"]: event for event in events}
    for event, time in zip(events, history.run_table["time"][history.events["first_bad_run"]], strict=True):
        event |= {"time": None if pd.isna(time) else time.isoformat(), "steps": []}
    newest = _records(history, history.newest[[*SHIFT, "runs"]])
    steps = _records(history, history.steps[["event", *SHIFT, "chance", "undone_run"]])
    ops: dict[tuple, list] = {}
    for op in _records(history, history.ops[["event", "series", *OPS_COLUMNS]]):
        ops.setdefault((op.pop("event"), op.pop("series")), []).append(op)
    for shift in (*newest, *steps):
        number = shift.pop("event", None)
        shift["ops"] = ops.get((number, shift["series"]), [])
        if number:
            by_number[number]["steps"].append(shift)
    return {
        "finding": opening.finding,
        "runs": len(history.runs),
        "events": events,
        "unconfirmed": newest,
        "series": _records(history, history.states[STATE]),
        "notes": list(opening.notes),
    }


def _records(history: History, table: pd.DataFrame) -> list[dict[str, Any]]:
    """Missing values become null, and the place of a run becomes its whole commit, or else its label."""
    names = history.run_table["commit"].fillna(history.run_table["label"])
    places = {column: column.removesuffix("_run") for column in table if column.endswith("_run")}
    table = table.assign(**{column: table[column].map(names) for column in places})
    table = table.rename(columns={column: RENAMED.get(name, name) for column, name in places.items()})
    return json.loads(table.to_json(orient="records", double_precision=15))
