"""Sweep cases that passed in the baseline and fail now."""

from collections.abc import Sequence

import pandas as pd

from workbench.analysis.gate.outcome import Outcome
from workbench.analysis.sweep.changes import NEWLY_FAILING, paired
from workbench.analysis.sweep.outcomes import FAILED, JUDGED
from workbench.model import Run
from workbench.units import counted

CHECK = "no new failures"


def new_failures(run: Run, baseline: Sequence[Run], cases: pd.DataFrame, check: str = CHECK) -> Outcome:
    """Judge these `cases` of the run. One that failed in any baseline run is flaky, and so not new."""
    sweeps = [each for each in baseline if "cases" in each.tables]
    if not sweeps:
        return Outcome(
            check, run.name, "fail", "Matches nothing: this rule needs a sweep's file as the baseline."
        )
    pairs = pd.concat([paired(each, run) for each in sweeps])
    pairs = pairs[pairs["candidate_case"].isin(cases["case"])]
    compared = pairs["candidate_case"][pairs["baseline"].isin(JUDGED) & pairs["candidate"].isin(JUDGED)]
    if compared.empty:
        return Outcome(check, run.name, "fail", "Matches nothing: no case ran both here and in the baseline.")
    known = pairs["candidate_case"][pairs["baseline"].isin(FAILED)]
    new = pairs[(pairs["change"] == NEWLY_FAILING) & ~pairs["candidate_case"].isin(known)]
    new = new.drop_duplicates("candidate_case")
    among = f"{counted(compared.nunique(), 'case')} that ran in both"
    if new.empty:
        return Outcome(check, run.name, "pass", f"No new failure among {among}.")
    reason = new["message"].astype("str").str.extract(r"^(.{1,200})", expand=False)
    culprits = pd.DataFrame(
        {
            "name": new["name"],
            "verdict": NEWLY_FAILING,
            "changed": "pass → " + new["candidate"],
            "message": reason,
        }
    )
    details = culprits["name"] + ": " + culprits["changed"] + (": " + reason).fillna("")
    message = f"{len(new):,} of {among} passed before and fail now."
    return Outcome(check, run.name, "fail", message, culprits, tuple(details))
