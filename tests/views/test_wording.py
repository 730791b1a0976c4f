"""A page speaks its reader's language: the words of their device, and options that their command takes."""

import json
import re

import nbformat
import typer

import workbench as wb
from data.generators.traces import Recorder, training
from tests.captures import write_capture
from workbench import views
from workbench.cli import app
from workbench.files import asset
from workbench.views.catalog import pages_of
from workbench.views.specs import chart_spec

TENSTORRENT = (
    r"tenstorrent|tracy|signpost|\bL1\b|fidelity|dispatch|\bcores?\b|metal|risc|device log|ops report"
)
GPU = r"\bGPU|cuda|torch\.|record_function|with_stack|\bstreams?\b|\branks?\b|nccl|profile_memory"
# A sentence about another program's option names that program.
OF_OTHERS = r"tracy's|the profiler|the runner|ttrt|sweep framework|workbench \w+"


def labels_of(spec):
    """A chart's titles, and the fields of its tooltips."""
    text = json.dumps(spec)
    tooltips = " ".join(re.findall(r'"tooltip": \[[^]]*]', text))
    return [*re.findall(r'"title": "([^"]*)"', text), *re.findall(r'"field": "([^"]*)"', tooltips)]


def words_of(page, subject):
    """All that a report says: its notebook's headings, its sentences, and the labels of tables and charts."""
    cells = nbformat.read(asset("notebooks") / f"{page.notebook}.ipynb", 4).cells
    for group in dict.fromkeys(["opening", *(tab.group for tab in page.tabs)]):
        for each in page.group(group).views(subject):
            if not isinstance(each, wb.View):
                yield str(each)
                continue
            if group != "opening":
                yield next(cells[n - 1].source for n, cell in enumerate(cells) if f'"{group}"' in cell.source)
            yield from (
                each.title,
                each.finding,
                *each.points,
                *each.notes,
                *each.facts,
                *each.facts.values(),
            )
            if each.table is not None:
                yield from map(str, views.tables.shown(each.table).columns)
            if each.chart is not None:
                yield from labels_of(chart_spec(each.chart))


def pages(before, after):
    """What each command's page says of two captures."""
    return {
        "report": [line for page in pages_of(after) for line in words_of(*page)],
        "compare": list(words_of(views.compare.PAGE, wb.compare(before, after))),
        "check": list(words_of(views.check.PAGE, wb.check(after, baseline=before))),
    }


def bare_trace(path, length):
    """No step, module or known device, so that every hint is given."""
    trace = Recorder("Unheard-of")
    for name in ["mm", "relu", "add", "bmm"] * 3:
        trace.op(f"aten::{name}", name, length, [[64, 64]] * 2)
    return trace.write(path)


def in_lines(said, pattern):
    return [line for page in said.values() for line in page if re.search(pattern, line, re.IGNORECASE)]


def hints(said):
    """Each of our options that a page names, and whether the command that made the page takes it."""
    commands = typer.main.get_command(app).commands
    return {
        f"{command} {flag}": any(flag in option.opts for option in commands[command].params)
        for command, lines in said.items()
        for line in lines
        if not re.search(OF_OTHERS, line)
        for flag in re.findall(r"(?<![\w-])--[a-z-]+", line)
    }


def test_the_pages_of_a_training_job_have_no_words_of_tenstorrent(tmp_path):
    for side, wide in (("before", None), ("after", 1)):
        (tmp_path / side).mkdir()
        for rank, trace in enumerate(training(ranks=2, layers=2, wide=wide)):
            trace.write(tmp_path / side / f"rank-{rank}.json")
    said = pages(tmp_path / "before", tmp_path / "after")

    assert in_lines(said, TENSTORRENT) == [] and all(hints(said).values())
    assert {"Where did the step go?", "Which rank straggles?", "When does each kernel run?"} <= {
        *said["report"]
    }


def test_the_hints_for_a_bare_trace_are_pytorchs_and_the_commands_own(tmp_path):
    said = pages(*(bare_trace(tmp_path / f"{length}.json", length) for length in (100, 200)))

    assert in_lines(said, TENSTORRENT) == [] and in_lines(said, "record_function range")
    assert all(hints(said).values()) and "report --arch" in hints(said)


def test_the_hints_for_a_bare_ops_report_are_tenstorrents_and_the_commands_own(tmp_path):
    said = pages(*(write_capture(tmp_path / f"{ns}.csv", [ns] * 5, count=1) for ns in (10_000, 20_000)))

    assert in_lines(said, GPU) == [] and in_lines(said, "signpost")
    assert all(hints(said).values()) and "report --layers" in hints(said)
