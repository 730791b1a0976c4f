"""A view or a table as Markdown, as for a pull request. Text from files stays text."""

import re

import pandas as pd

from workbench.units import counted
from workbench.views.tables import is_number, readable
from workbench.views.view import View

# An underscore inside a word is plain text already, and op names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=[\s#=-]|$)|(?<=\d)[.)](?=\s)")
# GitHub turns these into mentions, issue links, emoji and links even when they are escaped.
_LIVE = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//|\w+:)|(?<=www)\.)")
_JOINER = "&#8288;"


def escape(text: object) -> str:
    """The text on one line, with nothing in it that Markdown or GitHub would act on."""
    line = re.sub(r"[\x00-\x20\x7f-\x9f\u2028\u2029]+", " ", str(text)).strip()
    return _LIVE.sub(rf"\1{_JOINER}", _MARKUP.sub(_escaped, line))


def table_markdown(table: pd.DataFrame, rows: int | None = None) -> str:
    """The first `rows` rows, with times in readable units."""
    cells = readable(table if rows is None else table.head(rows))
    rules = ["--:" if is_number(dtype) else ":--" for dtype in table.dtypes]
    lines = [map(escape, cells.columns), rules, *(map(escape, row) for row in cells.itertuples(index=False))]
    more = f"\n\n… and {counted(len(table) - len(cells), 'more row')}." if len(table) > len(cells) else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def view_markdown(view: View, rows: int = 20) -> str:
    """The view's words, the first `rows` rows of its table, and its notes."""
    blocks = [
        f"{'##' if view.facts else '###'} {escape(view.title)}",
        escape(view.finding),
        "\n".join(f"- {escape(point)}" for point in view.points),
        "<br>\n".join(f"**{escape(name)}:** {escape(value)}" for name, value in view.facts.items()),
        table_markdown(view.table, rows) if view.table is not None and len(view.table) and rows else "",
        "\n>\n".join(f"> {escape(note)}" for note in view.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(found: re.Match[str]) -> str:
    # A number with a full stop starts a list only at the start of a line.
    plain = found[0] in ".)" and not found.string[: found.start()].isdigit()
    return found[0] if plain else "\\" + found[0]
