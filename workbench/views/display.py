"""A view as notebook outputs, which JupyterLab shows and the page export picks up."""

from collections.abc import Callable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from workbench.errors import NothingToShow
from workbench.views import tables
from workbench.views.view import View

if TYPE_CHECKING:
    import altair as alt

# JupyterLab has no renderer for Vega-Lite 6, and draws the same specs under the older type.
CHART_TYPE = "application/vnd.vegalite.v5+json"
TABLE_TYPE = "application/vnd.perf-workbench.table+json"
# The class of the line that stands for a section that the input cannot feed.
ABSENT = "absent"
PAGE_ROWS = 2_000
NOTEBOOK_ROWS = 100


def show(view: Callable[..., View], *subjects: Any, **options: Any) -> None:
    """Display `view(*subjects, **options)`, or one line on what to capture if the input cannot feed it."""
    try:
        display_view(view(*subjects, **options))
    except NothingToShow as reason:
        _display(_block(ABSENT, f"<p><i>{escape(str(reason))}</i></p>"), str(reason))


def display_view(view: View) -> None:
    from IPython.display import display

    _display(words_html(view), repr(view))
    if view.chart is not None:
        display({CHART_TYPE: chart_spec(view.chart), "text/plain": f"Chart: {view.title}"}, raw=True)
    if view.table is not None and len(view.table):
        data = {TABLE_TYPE: tables.as_data(view.table, PAGE_ROWS)}
        _display(tables.as_html(view.table, NOTEBOOK_ROWS), f"Table of {len(view.table)} rows", data)


def words_html(view: View) -> str:
    """The view's title, findings, facts and notes. An opening view, one with facts, heads the page."""
    level = "h1" if view.facts else "h2"
    parts = [f"<{level}>{escape(view.title)}</{level}>"]
    if view.finding:
        parts.append(f'<p class="finding">{escape(view.finding)}</p>')
    parts.append(_list("points", view.points))
    if view.facts:
        rows = (
            f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(str(value))}</td></tr>'
            for name, value in view.facts.items()
        )
        parts.append(f'<table class="facts">{"".join(rows)}</table>')
    return _block("words", "".join([*parts, _list("notes", view.notes)]))


def chart_spec(chart: "alt.TopLevelMixin") -> dict[str, Any]:
    import altair as alt

    # The views keep to their own budget of marks, which may pass altair's 5,000 rows.
    with alt.data_transformers.enable("default", max_rows=None):
        return chart.to_dict(validate=False)


def draw_charts_offline() -> None:
    """Have JupyterLab draw a cell's own chart. altair's default needs a network, and runs markup in names."""
    import altair as alt

    if alt.renderers.active == "default":
        alt.renderers.register("workbench", lambda spec: {CHART_TYPE: spec, "text/plain": "Chart"})
        alt.renderers.enable("workbench")


def _list(name: str, items: Sequence[str]) -> str:
    return f'<ul class="{name}">{"".join(f"<li>{escape(item)}</li>" for item in items)}</ul>' if items else ""


def _block(name: str, html: str) -> str:
    # Without these classes JupyterLab would typeset a name with dollar signs as mathematics.
    return f'<div class="{name} tex2jax_ignore mathjax_ignore">{html}</div>'


def _display(html: str, text: str, more: dict[str, Any] | None = None) -> None:
    from IPython.display import display

    display({"text/html": html, "text/plain": text, **(more or {})}, raw=True)
