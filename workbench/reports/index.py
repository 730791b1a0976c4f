"""The page that links a folder of reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from workbench.files import write_text

PAGE_FILES = Path(__file__).parent / "page"


@dataclass(frozen=True)
class Entry:
    """A report in the index. `link` is relative to the index, or None where there is no page."""

    title: str
    link: str | None
    text: str = ""
    failed: bool = False


def template(name: str) -> jinja2.Template:
    return jinja2.Environment(loader=jinja2.FileSystemLoader(PAGE_FILES), autoescape=True).get_template(name)


def write_index(folder: Path, title: str, entries: Sequence[Entry], *, lead: str = "") -> Path:
    index = folder / "index.html"
    write_text(index, template("index.html").render(title=title, lead=lead, entries=entries))
    return index
