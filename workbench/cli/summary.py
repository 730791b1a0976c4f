"""`workbench summary`: the quick loop, with no kernel and no page."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.options import (
    Arch,
    Batch,
    End,
    Format,
    Ids,
    Ignore,
    LayerIds,
    Layers,
    Paths,
    Phase,
    Printed,
    Start,
    Unmerged,
    Window,
    given,
    selection,
)
from workbench.cli.terminal import print_view, print_views, working
from workbench.model.errors import NothingToShow, WorkbenchError
from workbench.model.kinds import is_trace

if TYPE_CHECKING:
    from workbench.analysis.selection import Selection
    from workbench.views.view import Page, View

FILTERS, SHOWN = "Filters (each may be repeated)", "What to print"
# What fits a line, of the columns of `all_ops`.
LISTED = ["id", "op", "device", "layer", "kernel_ns", "least_ns", "gap_ns", "cores", "bound", "shape"]
LISTED += ["dram_gb_s", "dram_pct", "tflop_s", "flops_pct", "link_gb_s", "fidelity", "types", "placement"]


class By(StrEnum):
    op = "op"
    variant = "variant"
    memory = "memory"
    shapes = "shapes"
    category = "category"
    region = "region"
    layer = "layer"
    module = "module"
    device = "device"
    bound = "bound"


def _filter(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=FILTERS)


def summary(
    paths: Paths,
    csv: Annotated[Path | None, typer.Option(help="Write the full table, a row per op or case.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Rows of the table to print.")] = 20,
    arch: Arch = None,
    printed: Printed = Format.text,
    by: Annotated[
        By | None,
        typer.Option(case_sensitive=False, help="What to add the time up by.", rich_help_panel=SHOWN),
    ] = None,
    every_op: Annotated[
        bool, typer.Option("--ops", help="Every op, with its sizes, rates and bound.", rich_help_panel=SHOWN)
    ] = False,
    advice: Annotated[bool, typer.Option("--advice", help="All advice.", rich_help_panel=SHOWN)] = False,
    layers: Layers = None,
    batch: Batch = None,
    layer_ids: LayerIds = None,
    window: Window = None,
    phase: Phase = None,
    start_signpost: Start = None,
    end_signpost: End = None,
    ignore_signposts: Ignore = False,
    id_range: Ids = None,
    no_merge_devices: Unmerged = False,
    op: Annotated[list[str] | None, _filter("An op's name or ID.")] = None,
    family: Annotated[list[str] | None, _filter("An op's name in any release, such as Matmul.")] = None,
    category: Annotated[list[str] | None, _filter("Compute, Collective, 'Data movement'...")] = None,
    region: Annotated[list[str] | None, _filter("A signposted region.")] = None,
    layer: Annotated[list[int] | None, _filter("A layer, from 0.")] = None,
    device: Annotated[list[int] | None, _filter("A device's number.")] = None,
) -> None:
    """Print the findings and the main table."""
    import warnings
    from concurrent.futures import ThreadPoolExecutor

    from workbench.files import is_standard_output, refuse_overwrite, write_csv
    from workbench.model import files_read
    from workbench.readers import load_all
    from workbench.views.catalog import pages_of

    cut = window, start_signpost, end_signpost, ignore_signposts, id_range, no_merge_devices
    names = [int(name) if name.isdecimal() else name for name in op or ()]
    filters = given(op=names, family=family, category=category, region=region, layer=layer, device=device)
    model = given(layers=layers, batch=batch, layer_ids=layer_ids)
    with working("Reading") as step, warnings.catch_warnings():
        runs = load_all(paths, arch=arch, progress=step)
        refuse_overwrite([csv], files_read(runs))
        # A filter that matches nothing is among the notes.
        warnings.simplefilter("ignore", UserWarning)
        page, subject = next(pages_of(runs, **selection(*cut, phase=phase), **filters))
        if asked := [*model, *given(by=by, ops=every_op or None, advice=advice or None)]:
            _need_ops(subject, asked[0])
        projected = _projections(subject, model) if model else []
        records = page.records(subject) if csv else None
    if csv and records is not None and is_standard_output(csv):
        write_csv(csv, records)
        return
    # polars writes outside the GIL, so the findings are worked out meanwhile.
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write_csv, csv, records) if csv else None
        opening = [(page.overview(subject), top), *((view, None) for view in projected)]
        _print([*opening, *_sections(page, subject, by, every_op, advice, top, printed)], printed)
    if writing:
        writing.result()


def _need_ops(subject: object, option: str) -> None:
    from workbench.analysis.selection import Selection

    if not isinstance(subject, Selection):
        raise WorkbenchError(f"--{option.replace('_', '-')} is for the ops of one model. Name one capture.")


def _projections(run: "Selection", model: dict[str, Any]) -> list["View"]:
    """Of each measured phase, since prefill and decode both grow with the layers."""
    from workbench.views.ops import projection
    from workbench.views.ops.layers import TITLE
    from workbench.views.overview import MOST_PHASES
    from workbench.views.view import View

    def projected(one: "Selection") -> View:
        try:
            return projection(one, **model)
        except NothingToShow as reason:
            return View(TITLE, str(reason))

    phases = run.by_phase(MOST_PHASES)
    if len(phases) == 1 or "layer_ids" in model:
        return [projection(run, **model) if "layer_ids" in model else projected(run)]
    views = {name: projected(run.in_phase(name)) for name in phases}
    return [replace(view, title=f"{view.title[:-1]} in {name}?") for name, view in views.items()]


def _sections(
    page: "Page", subject: Any, by: By | None, every_op: bool, advice: bool, top: int, printed: Format
) -> Iterator[tuple["View", int | None]]:
    """Each view that was asked for, with how many rows to print. None is all, as a listing."""
    from functools import partial

    from workbench.views.view import View

    wanted: list[tuple[Any, int | None]] = [] if by or every_op else [(page.main, top)]
    if by or every_op or advice:
        from workbench.views import ops

        others = {By.category: [ops.categories], By.region: [ops.by_region], By.device: [ops.devices]}
        others |= {
            By.module: [ops.by_scope],
            By.bound: [ops.least_time],
            By.layer: [ops.by_layer, ops.typical_layer],
        }
        grouped = others.get(by, [partial(ops.slowest_ops, by=by.value)]) if by else []
        wanted += [(view, None if view in (ops.typical_layer, ops.by_scope) else top) for view in grouped]
        wanted += [(_listing if printed is Format.text else ops.all_ops, None)] * every_op
        if advice and is_trace(subject):
            wanted.append((ops.traces.next_steps, None))
        elif advice:
            wanted.append((ops.advice if printed is Format.json else _advice_in_words, None))
    said = set()
    for question, rows in wanted:
        try:
            yield question(subject), rows
        except NothingToShow as reason:
            if str(reason) not in said:
                said.add(str(reason))
                yield View("", str(reason)), rows


def _listing(run: "Selection") -> "View":
    from workbench.views.ops import all_ops

    view = all_ops(run)
    assert view.table is not None
    table = view.table.filter(LISTED).rename(columns={"shape": "M×K×N"})
    short = table["op"].str.replace(r"(?<=\w)(?:Device)?Operation$", "", regex=True)
    variant = (" " + view.table["variant"]).fillna("") if "variant" in view.table else ""
    return replace(view, table=table.assign(op=short + variant))


def _advice_in_words(run: "Selection") -> "View":
    from workbench.views.ops import advice
    from workbench.views.ops.what_to_try import advice_lines

    view = advice(run)
    return view if view.table is None else replace(view, table=None, points=advice_lines(view.table))


def _print(sections: list[tuple["View", int | None]], printed: Format) -> None:
    if printed is Format.json:
        from workbench.export.views import as_json

        typer.echo(as_json([view for view, _ in sections]))
        return
    opening = sections[0][0]
    for view, rows in sections:
        if view is not opening and view.finding in (opening.finding, *opening.points):
            view = replace(view, finding="")
        if printed is Format.text:
            print_view(view, rows=rows)
        else:
            every = 0 if view.table is None else len(view.table)
            print_views([view], rows=rows or every, markdown=True)
            typer.echo()
