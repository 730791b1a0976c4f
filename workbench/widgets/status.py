"""Progress and errors, shown in the widget: JupyterLab hides what a control's callback raises."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

import ipywidgets as widgets

from workbench.errors import NothingToShow, WorkbenchError


def text_html(text: str, style: str = "", more: str = "") -> str:
    # Without the last classes JupyterLab would typeset a name with dollar signs as mathematics.
    return f'<div class="{style} tex2jax_ignore mathjax_ignore">{escape(text)}{more}</div>'


def folded_html(summary: str, text: str) -> str:
    return text_html(
        "", "wb-folded", f"<details><summary>{escape(summary)}</summary>{escape(text)}</details>"
    )


def error_html(error: Exception) -> str:
    if isinstance(error, WorkbenchError):
        return text_html(str(error), "wb-absent" if isinstance(error, NothingToShow) else "wb-error")
    details = folded_html("Details for a bug report", "".join(traceback.format_exception(error)))
    return text_html(f"This failed with {type(error).__name__}: {error}", "wb-error", details)


class Status(widgets.HTML):
    """A line that says what is under way, and afterwards what went wrong."""

    def say(self, text: str) -> None:
        self.value = text_html(text, "wb-busy")

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        self.say(text)
        try:
            yield
        except Exception as error:
            self.value = error_html(error)
        finally:
            if self.value.startswith('<div class="wb-busy'):
                self.value = ""
