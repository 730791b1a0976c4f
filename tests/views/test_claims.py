"""Inputs on which a page's sentence, badge or chart could mislead."""

import re
from dataclasses import replace

import altair as alt
import numpy as np
import pytest

import workbench as wb
from data.generators.ttrt import TESTS, write_suite
from data.generators.xla import record, write_results
from tests.compare_runs import op, run_of, table_of
from tests.device_logs import launch, log_of
from workbench.analysis.history.accepted import Accepted, read_accepted
from workbench.analysis.history.findings import History
from workbench.views import check, compare, device, history, suite, xla


def model(name, times, **meta):
    return run_of(*(op(f"{name}{k}", ns, 32 * (k + 1)) for k, ns in enumerate(times)), name=name, **meta)


def test_a_rules_figure_says_what_it_measures(tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(
        "suites:\n  only:\n    - {name: gaps, max: ops.gap_ns, at_most: 1 ms}\n"
        "    - {name: spread, min: ops.cores, at_least: 2}\n"
    )
    run = run_of(op("Halo", gap_ns=0.0, cores=1), op("Matmul", gap_ns=64.4e6))

    view = check.culprits(wb.check(run, rules=rules))

    assert view.table[["check", "name", "candidate"]].to_numpy().tolist() == [
        ["gaps", "Matmul", "gap 64.4 ms"],
        ["spread", "Halo", "cores 1"],
    ]
    assert "gap 64.4 ms" in view.finding and "cores 1" in view.finding


def test_each_of_two_slower_models_is_in_the_opening_the_chart_and_the_first_rows():
    before, after = ([model("bert", [ns] * 31), model("clip", [ns] * 3)] for ns in (1e5, 2e5))
    result = wb.check(after, baseline=before)

    view = check.culprits(result)

    assert set(view.table["run"][:2]) == {"bert", "clip"}
    assert "clip0" in view.finding and "clip0" in str(view.chart.layer[-1].data["label"].tolist())
    assert all(name in check.overview(result).points[0] for name in ("bert0", "clip0"))


@pytest.mark.parametrize(("fault", "said"), [("failed", "failed test_perf_sqrt"), ("blank", "is missing")])
def test_a_suite_in_trouble_has_a_badge_and_its_reason_first(tmp_path, fault, said):
    tests = {name: TESTS[name] for name in ("test_perf_relu", "test_perf_sqrt")}
    opening = suite.overview(wb.load_all(write_suite(tmp_path, tests=tests, **{fault: ["test_perf_sqrt"]})))
    assert opening.status == "warning" and said in opening.points[0]


def test_a_chart_that_leaves_rows_out_says_so():
    before, after = (model("op", [ns] * 40) for ns in (1e5, 2e5))
    comparison = wb.compare(before, after)

    for view in (
        compare.largest_changes(comparison),
        compare.rollup(comparison),
        check.culprits(wb.check(after, baseline=before)),
    ):
        drawn = len(view.chart.layer[-1].data if view.chart.data is alt.Undefined else view.chart.data)
        assert drawn < 40 and view.chart.title.text == f"The first {drawn} of 40 are drawn."
    assert compare.largest_changes(wb.compare(*[model("op", [1e5] * 3)] * 2)).chart.title is alt.Undefined


def test_a_night_on_two_chips_names_both():
    night = [model("bert", [1e5] * 2, arch="blackhole"), model("clip", [1e5] * 3, arch="wormhole")]
    assert "Blackhole and Wormhole" in compare.overview(wb.compare(night, night)).facts["Candidate"]


def test_the_slowest_core_is_named_and_not_the_one_that_started_last(tmp_path):
    run = log_of(
        tmp_path, launch(100, 900, core=(3, 6), call=1024), launch(800, 1000, core=(11, 8), call=1024)
    )
    assert "slowest core, (3, 6), works 800 ns and the average one 500 ns" in device.imbalance(run).finding


def test_the_pause_before_a_replay_is_a_gap_in_no_table(shared):
    run = wb.load(shared / "device" / "synthetic" / "two_chips_trace_genG.csv")
    assert device.longest_ops(run).table["gap_ns"].max() == device.dispatch_gaps(run).table["gap_ns"].max()


def nights(**levels):
    """Twelve nights at each level."""
    values = {
        name: np.repeat(own, 12) * np.resize([1, 1.002, 0.998], 12 * len(own)) for name, own in levels.items()
    }
    return [
        replace(table_of(dict(zip(values, night, strict=True))), meta={"commit": f"c{k}"})
        for k, night in enumerate(zip(*values.values(), strict=True))
    ]


def test_a_partly_accepted_regression_is_counted_once():
    runs = History(nights(a=[1, 2], b=[1, 2]), [Accepted("c12", ("a",), "*", "agreed", "here")])
    opening = history.overview(runs)
    assert "1 older regression is still open" in opening.finding and "accepted" not in opening.finding
    assert "1 series accepted" in opening.points[0]
    assert history.events(runs).table["status"].tolist() == ["partly accepted"]


def test_an_old_gain_hides_a_regression_in_neither_the_map_nor_its_chart():
    runs = History(nights(a=[40, 2, 3]))
    assert history.all_series(runs).chart.data["worse"].tolist() == pytest.approx([0, 0, 0.5])
    (rows,) = (rows for rows in history.trends(runs).chart.to_dict()["datasets"].values() if "y" in rows[0])
    assert max(row["y"] for row in rows) == pytest.approx(3, rel=0.01)


def test_the_hint_for_accepting_takes_any_reason_and_names_its_command(tmp_path):
    entry, command = re.findall("`(.*?)`", history.regressions(nights(a=[1, 2])).notes[0])
    (tmp_path / "a.yaml").write_text(entry.replace("...", "see #12, agreed"))
    assert [(each.commit, each.reason) for each in read_accepted(tmp_path / "a.yaml")] == [
        ("c12", "see #12, agreed")
    ]
    assert command == "workbench history --accepted FILE"


def test_a_large_change_that_only_the_correction_holds_back_is_named():
    # t = 0.357 / (0.06 * sqrt(2 / 3)) = 7.3 on 4 degrees: p = 0.002, over 0.05 / 100.
    scatter = np.exp([-0.06, 0, 0.06])
    before = {f"b{k}": 10 * scatter for k in range(100)}
    after = {name: 1.001 * values for name, values in before.items()} | {"b77": 7 * scatter}
    comparison = wb.compare(table_of(before), table_of(after))

    points = compare.overview(comparison).points

    assert any(point.startswith("Perhaps changed: b77 (10.0 ms → 7.00 ms, -30%") for point in points)
    first = compare.largest_changes(comparison).table.iloc[0]
    assert (first["name"], first["verdict"]) == ("b77", "inconclusive")


def test_a_change_of_less_than_a_tick_of_the_timer_is_not_even_perhaps_one():
    def trace(*ticks):
        ops = [
            op(name, ns, loop=step)
            for step, tick in enumerate(ticks, 1)
            for name, ns in (("mm", 9e5), ("fill", tick))
        ]
        return run_of(*ops, profiler="torch")

    comparison = wb.compare(trace(1e3, 1e3, 0, 1e3, 1e3, 1e3), trace(1e3, 1e3, 0, 0, 1e3, 0))

    assert comparison.table["low"][1] < 1 < comparison.table["high"][1]
    assert "Perhaps" not in repr(compare.overview(comparison))


def test_repeats_that_nobody_would_run_are_not_advised():
    scatter = np.exp([-0.06, 0, 0.06])
    comparison = wb.compare(table_of({"a": 10 * scatter}), table_of({"a": 10.7 * scatter}))
    assert comparison.table["more_repeats"][0] > 10
    assert "more repeats" not in repr(compare.overview(comparison))


def test_kernels_that_are_inconclusive_are_not_called_no_slower():
    def side(kernels, gap):
        return [run_of(op("Matmul", ns, gap_ns=0.0), op("Add", 1e3, gap_ns=gap - ns)) for ns in kernels]

    finding = compare.overview(
        wb.compare(side([8e4, 1e5, 1.2e5], 2e5), side([1e5, 1.2e5, 1.4e5], 4e5))
    ).finding
    assert "latency is slower, and the change in its kernels is inconclusive" in finding


def test_xla_says_for_every_test_which_backend_is_fastest_be_it_the_baseline(tmp_path):
    times = {("inductor", "eval"): 1.0, ("openxla+dynamo", "eval"): 2.0, ("inductor", "train"): 1.0}
    records = [record("m", backend, [9, *[s] * 4], test=test) for (backend, test), s in times.items()]
    write_results(tmp_path / "results.jsonl", records)
    assert xla.overview(wb.load_all(tmp_path / "results.jsonl")).finding == (
        "In inference, Inductor is fastest: 2.00× the speed of XLA+Dynamo, over the 1 model that both ran. "
        "In training, no model has a time on both the baseline and another backend."
    )
