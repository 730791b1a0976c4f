import numpy as np
import pytest

import workbench as wb
from data.generators.ops import model_rows, write_report
from tests.compare_runs import op, run_of, table_of, timed
from tests.valid_charts import valid_spec
from workbench.analysis.compare.change_groups import waterfall_bars
from workbench.model.errors import NothingToShow
from workbench.views import compare as views
from workbench.views.compare import dashboard


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    """Attention is fused, one fidelity is lowered, and one layer norm loses half its cores."""
    folder = tmp_path_factory.mktemp("tuning")
    paths = [
        write_report(folder / side / "ops_perf_results.csv", model_rows(seed, tuned=bool(seed)))
        for seed, side in enumerate(["before", "after"])
    ]
    return wb.compare(*map(wb.load, paths))


def test_the_opening_names_each_planted_change_and_its_cause(tuning):
    opening = views.overview(tuning)

    assert opening.title == "What changed from before to after?"
    assert opening.finding.startswith("The candidate is faster")
    fused, lowered, narrowed = opening.points[-3:]
    assert "3 ops (Matmul and Softmax) became SDPA" in fused
    assert "in each of 6 layers" in fused
    assert "fidelity HiFi4 → HiFi2" in lowered
    assert "LayerNorm (first ID " in narrowed
    assert "in 'attention', in each of 6 layers, got slower" in narrowed
    assert "cores 32 → 16" in narrowed
    assert "no significance test" in opening.facts["How sure"]


def test_the_opening_counts_what_has_no_ratio_but_not_what_is_on_one_side():
    before, after = table_of({"a": 1, "b": 0, "c": 2, "d": 4}), table_of({"a": 1, "b": 0, "c": 0, "e": 5})

    assert (
        "leaves out 2 other benchmarks with a value of 0"
        in views.overview(wb.compare(before, after)).facts["How sure"]
    )


def test_every_tab_that_applies_draws_a_valid_chart(tuning):
    benchmarks = wb.compare(table_of({"a": 1, "b": 2}), table_of({"a": 1, "b": 3}))
    titles = set()
    for comparison in (tuning, benchmarks):
        for tab in (tab for tab in views.PAGE.tabs if tab.applies(comparison)):
            view = tab.view(comparison)
            assert valid_spec(view.chart)["datasets"]
            titles.add(view.title)

    assert len(titles) == 7


def test_the_time_is_traced_to_a_processor_and_to_the_gaps():
    def run(brisc, gap):
        return run_of(op("Move", 1000), op("Matmul", brisc, brisc_ns=brisc, trisc1_ns=500.0, gap_ns=gap))

    comparison = wb.compare(run(1000.0, 100.0), run(2000.0, 5000.0))

    parts = views.processors(comparison).table.set_index("part")["delta_ns"]
    assert parts.to_dict() == {"BRISC (data movement)": 1000, "TRISC1 (math)": 0, "Gaps between ops": 4900}
    points = " ".join(views.overview(comparison).points)
    assert "The change is on BRISC." in points
    assert (
        "Latency, with the gaps between ops, is slower: 2.10 µs → 8.00 µs"
        in views.overview(comparison).finding
    )


def test_a_slowdown_of_every_op_points_to_what_they_share():
    times = np.linspace(1000, 9000, 30)

    assert (
        "moved together, typically by +20%"
        in views.overview(wb.compare(timed(times), timed(1.2 * times))).points[0]
    )


def test_a_long_run_is_drawn_with_few_marks_and_exact_sums(tuning, monkeypatch):
    monkeypatch.setattr(dashboard, "MOST_ROWS", 20)
    monkeypatch.setattr(dashboard, "LARGEST_CHANGES", 3)

    data = dashboard._chart_data(tuning, waterfall_bars(tuning)[1])

    assert len(data) < len(tuning.table) / 2
    assert data[["baseline", "candidate"]].sum().tolist() == [tuning.total.baseline, tuning.total.candidate]


def test_variants_are_ranked_and_a_near_tie_is_said():
    baseline = timed([1000], "base")
    variants = [timed([ns], name) for name, ns in (("a", 1500), ("b", 500), ("c", 510))]

    view = views.side_by_side([wb.compare(baseline, variant) for variant in variants])

    assert view.table["delta_ns"].tolist() == [500, -500, -490]
    assert "b does best: -50%" in view.finding
    assert "c (-49%) is too close" in view.finding
    assert valid_spec(view.chart)["vconcat"]


def test_ops_timed_on_one_side_each_feed_no_chart():
    comparison = wb.compare(timed([1, np.nan]), timed([np.nan, 1]))

    assert "No op is timed on both sides" in views.overview(comparison).finding
    with pytest.raises(NothingToShow, match="Nothing was timed"):
        views.rollup(comparison)


def test_a_view_of_ops_says_what_it_needs():
    with pytest.raises(NothingToShow, match="two ops reports"):
        views.waterfall(wb.compare(table_of({"a": 1}), table_of({"a": 2})))
