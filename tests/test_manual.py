"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

import workbench as wb
from workbench import readers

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
@pytest.mark.smoke
def test_a_command_of_the_readme(clone, cli, command):
    arguments = shlex.split(command)
    code, output, _ = cli(*arguments)

    assert code == 0 and output
    assert all((clone / name).stat().st_size for name in arguments if name.endswith((".csv", ".html")))


@pytest.mark.smoke
def test_the_python_of_the_readme(clone, capsys):
    exec(blocks("README.md", "python")[0])

    assert "cores 32 → 16" in capsys.readouterr().out


@pytest.mark.smoke
def test_the_demo_links_a_labelled_page_for_every_report_notebook(clone, cli):
    code, _, progress = cli("demo")
    assert (code, "[2/10] Profile" in progress) == (0, True)
    links = re.findall(r'href="\./(\w+)\.html"', (clone / "workbench-demo/index.html").read_text())

    assert {*links, "explore"} == {"modules", *(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))}
    assert all("Synthetic demo data" in (clone / f"workbench-demo/{name}.html").read_text() for name in links)


def test_plain_papermill_runs_the_profile(clone):
    source = "data/ops/synthetic_baseline/synthetic_baseline_1.csv.gz"
    command = ["papermill", ROOT / "notebooks/profile.ipynb", "done.ipynb", "-p", "paths", source]
    subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)

    assert "Where did the time go in synthetic_baseline_1?" in (clone / "done.ipynb").read_text()


@pytest.fixture
def example(clone, monkeypatch):
    """The code of docs/extending.md as a module, with its format registered."""
    module = types.ModuleType("kernel_times")
    exec("\n".join(blocks("docs/extending.md", "python")), vars(module))
    monkeypatch.setattr(readers, "FORMATS", [*readers.FORMATS, module])
    (clone / "old.csv").write_text("Kernel;Micros\ngemm;1,5\nsoftmax;4\n")
    (clone / "new.csv").write_text("Kernel;Micros\ngemm;3,0\nsoftmax;4\n")
    return module


@pytest.mark.smoke
def test_the_example_format_is_compared_checked_and_recorded(example, cli):
    table = wb.compare(wb.load("old.csv"), wb.load("new.csv")).table
    assert table[["name", "delta", "verdict"]].values.tolist() == [
        ["gemm", 1500, "slower"],
        ["softmax", 0, "unchanged"],
    ]
    assert "2 ops take 5.50 µs" in cli("summary", "old.csv")[1]

    assert cli("check", "old.csv", "--baseline", "new.csv")[0] == 0
    assert wb.check("new.csv", baseline="old.csv").culprits["name"].tolist() == ["gemm"]

    assert cli("record", "old.csv", "--store", "store", "--benchmark", "model")[0] == 0
    assert wb.load("store").measurements["value"].tolist() == [5500]
    assert wb.check("new.csv", baseline="store").culprits["name"].tolist() == ["gemm"]


def test_the_example_view(example):
    view = example.by_fidelity(wb.load("data/ops/synthetic_vit_4_devices.csv.gz"))

    assert set(view.table["fidelity"]) <= {"LoFi", "HiFi2", "HiFi3", "HiFi4"}
    assert view.finding.startswith("Most time is at") and view.chart.to_dict()
    with pytest.raises(wb.NothingToShow, match="MATH FIDELITY"):
        example.by_fidelity(wb.load("old.csv"))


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
