"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.readers.source import Source

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


# The explorer's browser test starts `workbench lab`.
COMMANDS = re.findall(r"^workbench (?!lab)(.*)", "".join(blocks("README.md", "sh")), re.MULTILINE)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_the_readme(clone, cli, command):
    arguments = shlex.split(command)
    code, output, _ = cli(*arguments)

    assert code == 0 and output
    assert all((clone / name).stat().st_size for name in arguments if name.endswith((".csv", ".html")))


def test_the_python_of_the_readme(clone, capsys):
    exec(blocks("README.md", "python")[0])

    assert "cores 32 → 16" in capsys.readouterr().out


def test_the_demo_links_a_labelled_page_for_every_report_notebook(clone, cli):
    assert cli("demo")[0] == 0
    links = re.findall(r'href="\./(\w+)\.html"', (clone / "workbench-demo/index.html").read_text())

    assert {*links, "explore"} == {path.stem for path in (ROOT / "notebooks").glob("*.ipynb")}
    assert all("Synthetic demo data" in (clone / f"workbench-demo/{name}.html").read_text() for name in links)


def test_plain_papermill_runs_the_profile(clone):
    source = "data/ops/synthetic_baseline/synthetic_baseline_1.csv.gz"
    command = ["papermill", ROOT / "notebooks/profile.ipynb", "done.ipynb", "-p", "paths", source]
    subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)

    assert "Where did the time go in synthetic_baseline_1?" in (clone / "done.ipynb").read_text()


def test_the_examples_of_a_new_format_and_a_new_view(clone):
    names = {}
    exec("\n".join(blocks("docs/extending.md", "python")), names)
    (clone / "own.csv").write_text("Kernel;Micros\nsum;1,5\n")
    (run,) = names["read"](Source(clone / "own.csv"))
    view = names["by_fidelity"](wb.load("data/ops/synthetic_vit_4_devices.csv.gz"))

    assert wb.compare(run, run).table["baseline"].tolist() == [pytest.approx(1.5)]
    assert isinstance(view.table, pd.DataFrame) and view.chart.to_dict()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r'(?:\]\(|src=")(?!https?:|#)([^)#"]+)', page.read_text())

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "workbench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))

    assert "typer" in imported
    assert not imported & {
        "pandas",
        "numpy",
        "polars",
        "altair",
        "scipy",
        "papermill",
        "nbconvert",
        "ipywidgets",
    }
