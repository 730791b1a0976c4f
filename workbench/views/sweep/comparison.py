"""Two sweeps side by side: what broke, and what was mended."""

import pandas as pd

from workbench.analysis.sweep import messages
from workbench.analysis.sweep.causes import find_causes
from workbench.analysis.sweep.changes import CHANGES, NEWLY_FAILING, NEWLY_PASSING, named_alike, paired
from workbench.errors import NothingToShow
from workbench.units import counted, listed
from workbench.views.charts import BLUE, GREY, ROW_HEIGHT, VERMILION, WIDTH, alt
from workbench.views.sweep.study import Study, Sweeps, study
from workbench.views.sweep.wording import STATUS_WORDS, rule_text
from workbench.views.view import View


def changes(baseline: Sweeps, candidate: Sweeps) -> View:
    """The cases whose status differs. Of repeats, each side's last run counts."""
    before, after = study(baseline), study(candidate)
    if before.cases.empty or after.cases.empty:
        raise NothingToShow("Statuses are compared only between two sweeps that have cases.")
    after = study(named_alike(before.run, after.run))
    pairs = paired(before.run, after.run)
    table = pairs[pairs["change"].notna()].reset_index(drop=True)
    counts = table["change"].value_counts().reindex(CHANGES).dropna().astype(int)
    common = int(pairs["same_parameters"].notna().sum())
    finding = (
        f"{counts.get(NEWLY_FAILING, 0):,} newly failing and {counts.get(NEWLY_PASSING, 0):,} newly passing, "
        f"of the {counted(common, 'case')} in both sweeps."
        if common
        else "The two sweeps have no case in common."
    )
    if others := [f"{change} ({count:,})" for change, count in counts.items() if change not in CHANGES[:2]]:
        finding += f" Also: {listed(others, len(others))}."
    notes = []
    if loose := int(pairs["same_parameters"].eq(False).sum()):
        notes.append(
            f"Paired by shape and data seed alone: {counted(loose, 'case')} whose buffers or randomly drawn "
            "arguments differ. They never count as newly failing or passing."
        )

    def draw() -> "alt.Chart":
        colour = alt.Scale(domain=CHANGES, range=[VERMILION, BLUE, *[GREY] * (len(CHANGES) - 2)])
        return (
            alt.Chart(counts.rename("cases").reset_index(), width=WIDTH - 160, height=alt.Step(ROW_HEIGHT))
            .mark_bar()
            .encode(
                x=alt.X("cases:Q", title="Cases", axis=alt.Axis(tickMinStep=1, tickCount=8)),
                y=alt.Y("change:N", sort=None, title=None),
                color=alt.Color("change:N", scale=colour, legend=None),
                tooltip=["change", "cases"],
            )
        )

    shown = table[["change", "name"]].assign(
        baseline=table["baseline"].map(STATUS_WORDS),
        candidate=table["candidate"].map(STATUS_WORDS),
        message=messages.first_words(table["message"]).str.replace(r"^(-?\d\.\d+)$", r"PCC \1", regex=True),
    )
    points = _explanations(after, pairs)
    return View("Which cases changed status?", finding, shown, draw if len(counts) else None, notes, points)


def _explanations(after: Study, pairs: pd.DataFrame) -> list[str]:
    """What sets the newly failing cases apart from those that still pass."""
    passed = pairs[pairs["baseline"].eq("pass") & pairs["same_parameters"].fillna(False)]
    cases = after.cases[after.cases["name"].isin(passed["name"])]
    return [
        f"In {after.short_names[cause.sweep]}, cases newly fail "
        f"{'unless' if cause.picks == 'pass' else 'when'} {rule_text(after, cause)}"
        + ("." if cause.rule.exact else f", with {counted(len(cause.misses), 'exception')}.")
        for cause in find_causes(cases, after.failures["gist"], after.parameters)
        if cause.gist is None and cause.rule.firm
    ][:5]
