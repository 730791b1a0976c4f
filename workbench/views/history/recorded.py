"""The runs that a history holds."""

from collections.abc import Sequence

import pandas as pd

from workbench.model import Run
from workbench.units import counted, listed
from workbench.views.view import View

FACTS = ["id", "time", "commit", "machine", "tags", "recorded_kind", "recorded_at"]


def run_list(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [
        {key: run.meta.get(key) for key in FACTS} | {"name": run.name, "samples": len(run.measurements)}
        for run in runs
    ]
    return pd.DataFrame(rows, columns=[*FACTS, "name", "samples"]).rename(columns={"recorded_kind": "kind"})


def recorded_runs(runs: Sequence[Run]) -> View:
    """Which runs does the history hold?"""
    table = run_list(runs).rename(columns={"id": "run_id"})
    table["tags"] = [listed(tags or ()) or None for tags in table["tags"]]
    # A note that every run carries is about the store itself.
    notes = [note for note in runs[0].notes if all(note in run.notes for run in runs)] if runs else []
    finding = f"{counted(len(runs), 'run')}, oldest first."
    return View("Which runs does the history hold?", finding, table.dropna(axis=1, how="all"), notes=notes)
