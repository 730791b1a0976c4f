import contextlib

import pandas as pd
import pytest

import workbench as wb
from data.generators.xla import nightly_records, record, write_results
from tests.pages import page_of
from tests.valid_charts import valid_spec
from workbench.files import asset
from workbench.model.errors import NothingToShow
from workbench.views import xla
from workbench.views.xla import PAGE, traces

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def demo():
    return wb.load_all(asset("data") / "xla")


def every_view(runs):
    views = [xla.overview(runs)]
    for tab in (tab for tab in xla.PAGE.tabs if tab.when(runs)):
        defaults = {name: values[0] for name, values in tab.options(runs).items()}
        with contextlib.suppress(NothingToShow):
            views.append(tab.view(runs, **defaults))
    return views


def test_the_opening_finds_what_was_planted_in_the_demo(demo):
    view = xla.overview(demo)

    text = " ".join([view.finding, *view.points])
    assert "over the 11 models that all 4 backends ran" in view.finding
    assert "geometric mean of 11 models, without llama" in xla.geomean(demo).finding
    assert "1 failed, 1 failed the accuracy check and 2 were skipped" in text
    assert "hf_T5 worked on an earlier date" in text
    assert "XLA+Dynamo changed most" in text
    assert "+15%" in text
    assert "Synthetic" in view.notes[0]


def test_the_warmup_view_finds_the_planted_compilations(demo):
    late = xla.warmup(demo).table.query("warmup_samples > 1")

    assert set(zip(late["model"], late["warmup_samples"], strict=True)) == {("dlrm", 2), ("hf_Bart", 3)}


def test_a_benchmark_that_compiles_for_ever_is_named(tmp_path):
    endless = record(
        "dynamic", "openxla+lazytensor", [9, 4, 4, 4], metrics={"xla_CompileTime_number": [5, 1, 1, 1]}
    )

    view = xla.warmup(wb.load_all(write_results(tmp_path / "r.jsonl", [endless])))

    assert "still compiling in the last samples of dynamic" in view.finding


def test_every_view_takes_the_filters(demo):
    for tab in (tab for tab in xla.PAGE.tabs if tab.view not in [each.view for each in traces.TABS]):
        table = tab.view(demo, tier=1, exclude="gpt|bert", test="training").table
        assert set(table["test"]) == {"training"}
        assert set(table.get("model", [])) <= {"dlrm", "hf_T5"}


@pytest.mark.parametrize(
    "records",
    [
        [record("a", "eager", metrics={"error": "boom"})],
        [record("a", "eager", verification_code="PASS")],
        [record("a", "inductor", [2])],
        [record("a", "eager", metrics={"watts": [1, 2]}, timestamp=None, test=None)],
        [record("a", name, [9, 1]) for name in ("inductor", "eager")]
        + [record("b", name, [9, 1]) for name in ("inductor", "openxla+dynamo")],
    ],
    ids=["failed", "accuracy only", "one sample", "no time", "nothing in common"],
)
def test_thin_results_give_findings_without_a_missing_number(tmp_path, records):
    for view in every_view(wb.load_all(write_results(tmp_path / "r.jsonl", records))):
        assert view.finding
        assert "nan" not in repr(view)
        assert view.chart is None or valid_spec(view.chart)["datasets"]


@pytest.mark.parametrize(
    "name", ["v100.jsonl", "a6000.jsonl", "output-example.json", "legacy/v100-metric-report.csv"]
)
def test_upstreams_samples_feed_the_views(shared, name):
    views = every_view(wb.load_all(shared / "xla" / name))

    assert len(views) >= 5
    assert "nan" not in " ".join(map(repr, views))


def test_summary_writes_every_metric_and_failure(tmp_path, cli):
    records = [record("a", "inductor", [9, 1, 3]), record("b", "inductor", metrics={"error": "boom"})]

    code, output, _ = cli(
        "summary", write_results(tmp_path / "r.jsonl", records), "--csv", tmp_path / "all.csv"
    )

    assert code == 0
    assert "1 failed" in output
    table = (
        pd.read_csv(tmp_path / "all.csv")
        .astype(object)
        .fillna("")[["metric", "mean", "dynamo_compile_time", "status"]]
    )
    assert table.to_numpy().tolist() == [
        ["total_time", 2, 6, "ok"],
        ["per_iter_time", 2, 6, "ok"],
        ["", "", "", "failed"],
    ]


def test_the_report_draws_offline_and_names_stay_text(tmp_path, open_offline):
    records = [*nightly_records(2), record(HOSTILE, "inductor", metrics={"error": HOSTILE})]
    results = write_results(tmp_path / "r.jsonl", records)

    page, problems = open_offline(page_of(tmp_path / "r.html", PAGE.views(results, exclude_tier=3)))

    text = page.inner_text("body")
    assert problems == []
    assert page.locator("canvas.marks").count() == 6
    assert HOSTILE in text
    assert "drq" not in text
