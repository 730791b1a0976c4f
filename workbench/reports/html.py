"""Pages that need no network and run no script but their own: an executed notebook, and a folder's index."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from html import unescape
from importlib.metadata import version
from pathlib import Path
from typing import Any

import itables.options
import jinja2
import nbformat
from nbconvert import HTMLExporter

from workbench.files import write_text
from workbench.files.privacy import without_paths
from workbench.reports.vega import PAGE_FILES, chart_script
from workbench.views.render import ABSENT_TYPE, HEADLINE_TYPE, STATUS_SIGNS, TABLE_TYPE, finding_html
from workbench.views.view import Status

CHART_TYPES = re.compile(r"application/vnd\.vega-?(lite)?\.v\d+[+.]json")
WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"


def export_html(notebook: nbformat.NotebookNode, *, name: str, folder: Path) -> str:
    """The page, without code. `folder` is where the notebook's own images are."""
    items: list[Any] = []
    absences: list[str] = []
    outputs = nbformat.from_dict(without_paths([cell.get("outputs", []) for cell in notebook.cells]))
    cells = [
        nbformat.from_dict({**cell, "outputs": _outputs(own, items, absences)})
        if cell.cell_type == "code"
        else cell
        for cell, own in zip(notebook.cells, outputs, strict=True)
    ]
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_input_prompt=True, exclude_output_prompt=True,
        exclude_anchor_links=True, exclude_raw=True, embed_images=True,
    )  # fmt: skip

    def as_html(own: list[nbformat.NotebookNode]) -> str:
        return exporter.from_notebook_node(
            nbformat.v4.new_notebook(cells=own), {"metadata": {"path": str(folder)}}
        )[0]

    shown = (output.get("data", {}) for own in outputs for output in own)
    openings = [data[HEADLINE_TYPE] for data in shown if HEADLINE_TYPE in data]
    opening = Headline.of(**openings[0]) if openings else Headline()
    body = "".join(
        f'<details class="group"><summary>{as_html(own[:1])}</summary>{as_html(own[1:])}</details>'
        if is_folded
        else as_html(_said_once(own, openings))
        for is_folded, own in _parts(_without_empty_sections(cells))
    )
    heading = re.search(r"<h1[^>]*>([^<]+)", body)
    script = _script()
    tables = Path(itables.options.dt_bundle)
    return template("report.html").render(
        title=opening.title or (unescape(heading[1]) if heading else name),
        headline=json.dumps(asdict(opening)),
        body=body,
        absences=list(dict.fromkeys(absences)),
        items=_inert(items),
        table_module=_inert(tables.read_text(encoding="utf-8")),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        table_style=tables.with_suffix(".css").read_text(encoding="utf-8"),
        version=version("perf-workbench"),
    )


def _outputs(
    outputs: list[nbformat.NotebookNode], items: list[Any], absences: list[str]
) -> list[nbformat.NotebookNode]:
    """Move charts and tables into `items`, leaving a place for each, and what is left out into `absences`.

    Widgets and warnings are dropped.
    """
    kept = []
    for output in outputs:
        data = output.get("data", {})
        if WIDGET_TYPE in data or output.get("name") == "stderr":
            continue
        if ABSENT_TYPE in data:
            absences.append(data["text/plain"])
            continue
        if kind := next((kind for kind in data if kind == TABLE_TYPE or CHART_TYPES.fullmatch(kind)), None):
            place = (
                f'<div class="{"table" if kind == TABLE_TYPE else "chart"}" data-item="{len(items)}"></div>'
            )
            items.append(data[kind])
            output = nbformat.v4.new_output("display_data", {"text/html": place})
        kept.append(output)
    return kept


def _without_empty_sections(cells: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """A heading tagged `section` goes if nothing shows below it: the input has no answer, or no cell asks."""
    kept, has_content = [], False
    for cell in reversed(cells):
        if cell.cell_type != "markdown":
            if not cell.get("outputs"):
                continue
            has_content = True
        elif "section" in cell.metadata.get("tags", []) and not has_content:
            continue
        else:
            has_content = not re.match(r"\s*##? ", cell.source)
        kept.append(cell)
    return kept[::-1]


def _parts(cells: list[nbformat.NotebookNode]) -> Iterator[tuple[bool, list[nbformat.NotebookNode]]]:
    """A heading tagged `details` and the one cell below it open on a click. So a cell that is added shows."""
    start = 0
    for place, cell in enumerate(cells[:-1]):
        if "details" in cell.metadata.get("tags", []) and cells[place + 1].cell_type == "code":
            yield from [(False, cells[start:place])] * (start < place)
            yield True, cells[place : (start := place + 2)]
    yield False, cells[start:]


def _said_once(cells: list[nbformat.NotebookNode], openings: list[dict]) -> list[nbformat.NotebookNode]:
    """A section that shows beside the opening does not say one of its findings again."""
    for data in (output.get("data", {}) for cell in cells for output in cell.get("outputs", [])):
        if "text/html" in data and HEADLINE_TYPE not in data:
            for said in (line for each in openings for line in (each["finding"], *each["points"])):
                data["text/html"] = data["text/html"].replace(finding_html(said), finding_html(""))
    return cells


def _inert(data: object) -> str:
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _script() -> str:
    own = "".join((PAGE_FILES / name).read_text(encoding="utf-8") for name in ("tables.js", "report.js"))
    return re.sub(r"(?i)<(?=/script|!--)", r"\\x3c", f"{chart_script()}\n{own}")


@dataclass(frozen=True)
class Headline:
    """The verdict, the heading, the finding and the first point of a page."""

    status: Status | None = None
    title: str = ""
    finding: str = ""
    point: str = ""

    @classmethod
    def of(cls, points: Sequence[str], **said: Any) -> "Headline":
        return cls(**said, point="".join(points[:1]))


def headline(page: Path) -> Headline:
    """What a written page opens with. It is empty for a notebook that shows no opening view."""
    found = re.search(r'<meta name="headline" content="([^"]*)">', page.read_text(encoding="utf-8"))
    return Headline(**json.loads(unescape(found[1]))) if found else Headline()


@dataclass(frozen=True)
class Entry:
    """A report in the index. `link` is relative to the index, or None where there is no page.

    `verdict` is a word or two beside the title, `cause` is shown whole with its line breaks, and `remark` is
    small print.
    """

    title: str
    link: str | None
    text: str = ""
    status: Status | None = None
    verdict: str = ""
    cause: str = ""
    remark: str = ""


def template(name: str) -> jinja2.Template:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE_FILES), autoescape=True).get_template(name)


def write_index(
    folder: Path, title: str, entries: Sequence[Entry], *, lead: str = "", earlier: Sequence[Entry] = ()
) -> Path:
    """The entries with the worst status first, and below them links to `earlier` indexes."""
    index, ranks = folder / "index.html", {"failed": 0, "warning": 1}
    worst_first = sorted(entries, key=lambda entry: ranks.get(entry.status or "", len(ranks)))
    shown = without_paths(list(map(asdict, worst_first)))
    parts = {"title": title, "lead": lead, "entries": shown, "earlier": earlier, "signs": STATUS_SIGNS}
    write_text(index, template("index.html").render(parts))
    return index
