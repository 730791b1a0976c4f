"""Pass rates over any two parameters."""

import pandas as pd

from workbench.analysis.sweep import outcomes
from workbench.errors import NothingToShow, WorkbenchError
from workbench.units import listed, percent
from workbench.views.charts import BLUE, INK, VERMILION, WIDTH, alt
from workbench.views.sweep.study import Study, Sweeps, study
from workbench.views.sweep.wording import NO_RESULTS
from workbench.views.view import View

ALL = "all"


def pass_rates(sweeps: Sweeps, rows: str | None = None, columns: str | None = None, sweep: str = ALL) -> View:
    """The share of cases that pass, by two parameters: by default the two that tell the most."""
    found = study(sweeps)
    if found.judged.empty:
        raise NothingToShow(NO_RESULTS)
    cases = _of_sweep(found, sweep)
    names = parameters_by_interest(found, cases)
    for name in filter(None, (rows, columns)):
        if name not in (*names, *found.parameters, "sweep"):
            raise WorkbenchError(f"The sweep has no parameter {name!r}. These vary: {listed(names, 30)}.")
    rest = (name for name in names if name not in (rows, columns))
    chosen = list(dict.fromkeys(filter(None, [rows or next(rest, None), columns or next(rest, None)])))
    if not chosen or cases.empty:
        raise NothingToShow("No parameter varies among the cases that ran, so there is no rate to compare.")
    table = outcomes.pass_rates(cases, chosen)
    ranked = table.set_axis([*range(len(chosen)), "judged", "passing", "share"], axis=1)
    ranked = ranked.sort_values(["share", "passing", "judged"], ascending=[True, True, False])

    def cell(row: pd.Series) -> str:
        where = " and ".join(f"{name} is {row[place]}" for place, name in enumerate(chosen))
        return f"{percent(row['share'])} ({row['passing']:,} of {row['judged']:,}) where {where}"

    if ranked["share"].nunique() == 1:
        finding = f"The pass rate is {percent(ranked['share'].iloc[0])} at every value of {listed(chosen)}."
    else:
        finding = f"The pass rate runs from {cell(ranked.iloc[0])}, to {cell(ranked.iloc[-1])}."
    return View("Where do cases pass?", finding, table, lambda: _heat_map(ranked, chosen))


def rate_options(sweeps: Sweeps) -> dict[str, list[str]]:
    found = study(sweeps)
    names = parameters_by_interest(found, found.judged)
    options = {"rows": names, "columns": [*names[1:], *names[:1]]}
    return options | ({"sweep": [ALL, *found.judged["sweep"].unique()]} if "sweep" in names else {})


def parameters_by_interest(found: Study, cases: pd.DataFrame) -> list[str]:
    """The parameters that vary: those in the strongest rules, then those that split the outcomes most."""
    names = outcomes.varying(cases, [*found.parameters, "sweep"])
    sweeps, passed = set(cases["sweep"].unique()), cases["status"].eq("pass")
    causes = sorted((c for c in found.causes if c.sweep in sweeps), key=lambda cause: -cause.rule.score)
    in_rules = [each.parameter for cause in causes for term in cause.rule.alternatives for each in term]

    def split(name: str) -> float:
        groups = passed.groupby(outcomes.levels(cases[name]), observed=True).agg(["size", "mean"])
        return (groups["size"] * (groups["mean"] - passed.mean()) ** 2).sum() / len(groups)

    return [
        name for name in dict.fromkeys([*in_rules, *sorted(names, key=split, reverse=True)]) if name in names
    ]


def _of_sweep(found: Study, sweep: str) -> pd.DataFrame:
    if sweep == ALL:
        return found.judged
    names = [name for name, short in found.short_names.items() if sweep in (name, short)]
    if not names:
        raise WorkbenchError(f"There is no sweep {sweep!r}. Choose from {listed(found.short_names, 30)}.")
    return found.judged[found.judged["sweep"].isin(names)]


def _heat_map(cells: pd.DataFrame, names: list[str]) -> "alt.LayerChart":
    # Vega reads dots and brackets in a field's name as a path, so the parameters' names are only titles.
    down = cells[0]
    across = cells[1] if len(names) > 1 else pd.Series("all", cells.index, dtype="category")
    data = cells[["judged", "passing", "share"]].assign(down=down.astype("str"), across=across.astype("str"))
    data["label"] = data["passing"].astype("str") + "/" + data["judged"].astype("str")
    order = across.cat.categories.tolist()
    step = min(150, WIDTH // len(order))
    crowded = max(map(len, order)) * 7 > step
    titles = [*names, None]
    grid = alt.Chart(data, width=alt.Step(step), height=alt.Step(34)).encode(
        x=alt.X("across:N", sort=order, title=titles[1], axis=alt.Axis(labelAngle=-35 if crowded else 0)),
        y=alt.Y(
            "down:N",
            sort=down.cat.categories.tolist(),
            title=titles[0],
            axis=alt.Axis(titleAngle=0, titleAlign="right", titleX=-8, titleY=-6),
        ),
        tooltip=[
            *(
                alt.Tooltip(f"{field}:N", title=name)
                for field, name in zip(("down", "across"), names, strict=False)
            ),
            alt.Tooltip("share:Q", title="pass rate", format=".1%"),
            alt.Tooltip("judged:Q", title="cases"),
        ],
    )
    scale = alt.Scale(domain=[0, 0.5, 1], range=[VERMILION, "#f4f4f4", BLUE], interpolate="lab")
    legend = alt.Legend(format=".0%", orient="right", gradientLength=90, values=[0, 0.5, 1])
    ink = alt.when("abs(datum.share - 0.5) > 0.35").then(alt.value("white")).otherwise(alt.value(INK))
    return alt.layer(
        grid.mark_rect(stroke="white").encode(
            color=alt.Color("share:Q", scale=scale, legend=legend, title="Pass rate")
        ),
        grid.mark_text(fontSize=12 if step > 70 else 10).encode(text="label:N", color=ink),
    )
