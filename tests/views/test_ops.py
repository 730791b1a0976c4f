import contextlib

import pytest

import workbench as wb
from data.generators.ops import model_rows
from tests.builders import host_op, op, run_of
from tests.valid_charts import valid_spec
from workbench.model.errors import NothingToShow
from workbench.views import ops
from workbench.views.charts import MARK_BUDGET


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_of(tmp_path_factory.mktemp("run"), host_op(), *model_rows(layers=2, devices=2, passes=3))


@pytest.mark.parametrize("merge", [True, False])
def test_every_tab_that_applies_answers_with_each_of_its_options(run, merge):
    chosen = wb.select(run, merge_devices=merge)
    for tab in ops.PAGE.tabs:
        if tab.applies(chosen):
            choices = [{name: value} for name, values in tab.options(chosen).items() for value in values[1:4]]
            for options in [{}, *choices]:
                view = tab.view(chosen, **options)
                assert view.title.endswith("?") and view.finding and len(view.table), tab.label
                assert view.chart is None or valid_spec(view.chart)


@pytest.mark.parametrize("filters", [{"op": "absent"}, {"category": "Host"}, {"op": "Untilize"}])
def test_a_filter_that_leaves_little_breaks_no_view(run, filters):
    narrow = wb.select(run, "all", **filters)
    for tab in ops.PAGE.tabs:
        with contextlib.suppress(NothingToShow):
            assert not tab.applies(narrow) or tab.view(narrow).finding
    assert len(ops.PAGE.records(narrow)) == len(narrow.ops)


def test_the_opening_has_three_to_five_findings_and_says_what_was_measured(run):
    opening = ops.overview(run)

    assert 3 <= len(opening.points) <= 5
    assert {"Files", "Chip", "Window"} <= set(opening.facts)


def test_a_long_timeline_keeps_to_the_mark_budget_until_zoomed(tmp_path):
    long = wb.select(run_of(tmp_path, *[op()] * 2 * MARK_BUDGET), "all")

    assert len(ops.timeline(long).chart.data) <= MARK_BUDGET
    assert "drawn as" in ops.timeline(long).notes[0]
    assert len(ops.timeline(long, time_range=(500, 9_500)).chart.data) == 10


def test_an_ops_detail_has_its_shapes_and_advice(run):
    chosen = wb.select(run)
    permute = chosen.ops[chosen.ops["family"] == "Permute"].iloc[0]
    detail = ops.op_detail(chosen, row=permute["row"])

    assert "1x8x512x512" in detail.table["value"].tolist()
    assert detail.points[0].startswith("Spread it over more cores")


def test_the_largest_differences_do_not_skip_what_has_no_bound(shared):
    assert "GroupNorm" in ops.least_time(shared / "ops/oft/bh20_oft.csv.gz").finding


def test_a_ranking_says_when_it_is_cut(tmp_path):
    run = run_of(tmp_path, *(op(f"Op{letter}") for letter in "ABCDEFGHIJKLMNOPQ"))

    assert "The largest 15 of 17" in str(ops.slowest_ops(run).chart.to_dict())
