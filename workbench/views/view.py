"""What a question's answer is made of, and how a kind of input lists its questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """A question, the sentence that answers it, the table behind that, and a chart.

    The chart is drawn on first use, so that the terminal never imports altair. An opening view also has
    `points`, the computed findings, and `facts`, what was measured.
    """

    title: str
    finding: str
    table: pd.DataFrame | None = None
    draw: Callable[[], "alt.TopLevelMixin"] | None = None
    notes: Sequence[str] = ()
    points: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def chart(self) -> "alt.TopLevelMixin | None":
        """An ordinary altair chart, or None where the view is only a table."""
        from workbench.views.charts import styled
        from workbench.views.display import draw_charts_offline

        draw_charts_offline()
        return styled(self.draw()) if self.draw else None

    def __repr__(self) -> str:
        return "\n".join([self.title, self.finding, *(f"- {point}" for point in self.points)])

    def _ipython_display_(self) -> None:
        from workbench.views.display import display_view

        display_view(self)


@dataclass(frozen=True)
class Tab:
    """A view as the explorer lists it.

    `options` gives, for the subject, the values that each keyword argument of the view may take, the default
    first. `applies` says cheaply whether the subject can feed the view.
    """

    label: str
    view: Callable[..., View]
    options: Callable[[Any], Mapping[str, Sequence[Any]]] = lambda _: {}
    applies: Callable[[Any], bool] = lambda _: True


@dataclass(frozen=True)
class Page:
    """The views of one kind of input, for the terminal, the report and the explorer alike.

    The subject of each is a run, or a list of runs where `many` is set.
    """

    notebook: str
    overview: Callable[[Any], View]
    # What `workbench summary` prints below the findings, and what its `--csv` writes.
    main: Callable[[Any], View]
    records: Callable[[Any], pd.DataFrame]
    tabs: Sequence[Tab]
    many: bool = False
    # Tabs of other pages that serve this one too. A function, so that `summary` does not import them.
    borrowed: Callable[[], Sequence[Tab]] = tuple

    @property
    def all_tabs(self) -> list[Tab]:
        return [*self.tabs, *self.borrowed()]
