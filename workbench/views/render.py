"""A view as notebook outputs, HTML and Markdown. Text from files stays text."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import pandas as pd

from workbench.files.privacy import without_paths
from workbench.model.errors import NothingToShow
from workbench.model.units import counted
from workbench.views import tables
from workbench.views.specs import chart_spec, finished
from workbench.views.view import Page, View, ViewFunction

# JupyterLab has no renderer for Vega-Lite 6, and draws the same specs under the older type.
CHART_TYPE = "application/vnd.vegalite.v5+json"
TABLE_TYPE = "application/vnd.perf-workbench.table+json"
# Marks the line that stands for a section that the input cannot feed.
ABSENT_TYPE = "application/vnd.perf-workbench.absent+json"
# What a page's opening view says, for an index of pages.
HEADLINE_TYPE = "application/vnd.perf-workbench.headline+json"
# A sign as well as a colour, for paper and for the colour-blind.
STATUS_SIGNS = {"failed": "✗", "warning": "!", "passed": "✓"}
NOTEBOOK_ROWS = 100

# An underscore inside a word is plain text already, and op names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=[\s#=-]|$)|(?<=\d)[.)](?=\s)")
# GitHub turns these into mentions, issue links, emoji and links even when they are escaped.
_LIVE = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//|\w+:)|(?<=www)\.)")
_JOINER = "&#8288;"


def show(view: ViewFunction | Page | View, *subjects: Any, **options: Any) -> None:
    """Display `view(*subjects, **options)` in a notebook, or one line on what to capture for it.

    Given a page, such as `workbench.views.ops.PAGE`, it displays every view of that report in order, and each
    gets the options that it takes. `PAGE.group(name)` is one group of those views. A finished `View` is
    displayed as it is.
    """
    if isinstance(view, View):
        display_view(view)
        return
    try:
        for each in (
            view.views(*subjects, **options) if isinstance(view, Page) else [view(*subjects, **options)]
        ):
            display_view(each)
    except NothingToShow as reason:
        display_view(reason)


def display_view(view: View | NothingToShow) -> None:
    from IPython.display import display

    for output in notebook_outputs(view):
        display(output, raw=True)


def notebook_outputs(view: View | NothingToShow) -> Iterator[dict[str, Any]]:
    """The words, the chart and the table, each by its media types."""
    if isinstance(view, NothingToShow):
        line = _block("absent", f"<p><i>{escape(str(view))}</i></p>")
        yield {"text/html": line, "text/plain": str(view), ABSENT_TYPE: {}}
        return
    words: dict[str, Any] = {"text/html": words_html(view), "text/plain": repr(view)}
    if view.facts:
        opening = {"status": view.status, "title": view.title, "finding": view.finding}
        words[HEADLINE_TYPE] = opening | {"points": list(view.points)}
    yield words
    if view.chart is not None:
        yield {CHART_TYPE: chart_spec(view.chart) | _menu(view), "text/plain": f"Chart: {view.title}"}
    if view.table is not None and len(view.table):
        table = tables.shown(view.table)
        yield {
            "text/html": tables.as_html(table, NOTEBOOK_ROWS),
            "text/plain": f"Table of {len(table)} rows",
            TABLE_TYPE: tables.as_data(table),
        }


def _menu(view: View) -> dict[str, Any]:
    """The view's other answers, for a page, which has no kernel to ask."""
    if not view.menu:
        return {}
    name, answers = view.menu
    choices = [
        {
            "label": label,
            "finding": each.finding,
            "chart": chart_spec(each.chart),
            "table": tables.as_data(each.table),
        }
        for label, each in answers().items()
    ]
    return {"usermeta": {"menu": {"name": name, "choices": choices}}}


def words_html(view: View) -> str:
    """The view's title, findings, facts and notes. An opening view, one with facts, heads the page."""
    level = "h1" if view.facts else "h3"
    status = f' class="{view.status}" data-sign="{STATUS_SIGNS[view.status]}"' if view.status else ""
    parts = [f"<{level}{status}>{escape(view.title)}</{level}>"]
    if view.finding:
        parts.append(finding_html(view.finding))
    parts.append(_list("points", view.points))
    if view.facts:
        rows = (
            f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(str(value))}</td></tr>'
            for name, value in view.facts.items()
        )
        parts.append(f'<table class="facts">{"".join(rows)}</table>')
    return _block("words", "".join([*parts, _list("notes", view.notes)]))


def finding_html(finding: str) -> str:
    return f'<p class="finding">{escape(finding)}</p>'


def draw_charts_offline() -> None:
    """Have JupyterLab draw a cell's own chart. altair's default needs a network, and runs markup in names."""
    import altair as alt

    if alt.renderers.active == "default":
        alt.renderers.register("workbench", lambda spec: {CHART_TYPE: finished(spec), "text/plain": "Chart"})
        alt.renderers.enable("workbench")


def _list(name: str, items: Sequence[str]) -> str:
    return f'<ul class="{name}">{"".join(f"<li>{escape(item)}</li>" for item in items)}</ul>' if items else ""


def _block(name: str, html: str) -> str:
    # Without these classes JupyterLab would typeset a name with dollar signs as mathematics.
    return f'<div class="{name} tex2jax_ignore mathjax_ignore">{html}</div>'


def escape_markdown(text: object) -> str:
    """The text on one line, with nothing in it that Markdown or GitHub would act on."""
    line = re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", without_paths(str(text))).strip()
    return _LIVE.sub(rf"\1{_JOINER}", _MARKUP.sub(_escaped, line))


def table_markdown(table: pd.DataFrame, rows: int | None = None) -> str:
    """The first `rows` rows, with times in readable units."""
    table = tables.shown(table)
    cells = tables.readable(table if rows is None else table.head(rows))
    rules = ["--:" if tables.is_number(dtype) else ":--" for dtype in table.dtypes]
    lines = [
        map(escape_markdown, cells.columns),
        rules,
        *(map(escape_markdown, row) for row in cells.itertuples(index=False)),
    ]
    more = f"\n\n… and {counted(len(table) - len(cells), 'more row')}." if len(table) > len(cells) else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def view_markdown(view: View, rows: int = 20) -> str:
    """The view's words, the first `rows` rows of its table, and its notes."""
    blocks = [
        f"{'##' if view.facts else '###'} {escape_markdown(view.title)}",
        escape_markdown(view.finding),
        "\n".join(f"- {escape_markdown(point)}" for point in view.points),
        "<br>\n".join(
            f"**{escape_markdown(name)}:** {escape_markdown(value)}" for name, value in view.facts.items()
        ),
        table_markdown(view.table, rows) if view.table is not None and len(view.table) and rows else "",
        "\n>\n".join(f"> {escape_markdown(note)}" for note in view.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(found: re.Match[str]) -> str:
    # A number with a full stop starts a list only at the start of a line.
    plain = found[0] in ".)" and not found.string[: found.start()].isdigit()
    return found[0] if plain else "\\" + found[0]
