"""A figure shown in two places is one figure, and each side's is that of its own profile."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.compare_runs import op, run_of, table_of, timed
from workbench.analysis.compare.change_groups import change_groups, waterfall_bars
from workbench.analysis.compare.result import ROLLUPS, SIDES
from workbench.analysis.gaps import balance, find_gaps
from workbench.analysis.latency import latency
from workbench.model.units import duration
from workbench.views import compare as views
from workbench.views.compare import dashboard

OFT = ["oft/ops_perf_results_2025_09_18_11_39_20.csv.gz", "oft/bh20_oft.csv.gz"]
RESNET = [f"resnet50_2023/ResNet50-ops-{fps}fps.csv" for fps in (1071, 1089, 1132, 1191, 1212, 1402)]
ALONE = [
    "models/bh_64_clip_encoder_1.csv.gz",
    "models/bh_8xp150_deepseek_v3_d_p.csv.gz",
    "models/segformer_encoder_2025_02_16.csv.gz",
    "oft/bh20_oft_integral_image_trace.csv",
    "ttrt/mnist_linear/ops_perf_results.csv",
    "microbench/add_interleaved_training.csv",
    "microbench/reduce_interleaved_full_grid.csv.gz",
]
PAIRS = [
    OFT,
    *pairwise(RESNET),
    [RESNET[0], RESNET[-1]],
    ["pairformer/before_1.csv.gz", "pairformer/after_2.csv.gz"],
    ["repeats/unary_repeat_1.csv", "repeats/unary_repeat_3.csv"],
    ["microbench/relu_sharded_training.csv.gz", "microbench/relu_sharded_testing.csv.gz"],
    ["../traces/h100_bert_small.json.gz", "../traces/mi300_bert_small.json.gz"],
    ["../device/genG_2026/bh_noc/A-256-1.csv", "../device/genG_2026/bh_noc/B-4096-1.csv"],
    *([name, name] for name in ALONE),
]


@pytest.fixture(scope="module")
def oft(shared):
    return wb.compare(*(wb.load(shared / "ops" / name) for name in OFT))


def own_times(run):
    """The side's own ops, each at the geometric mean of its warm passes."""
    passes = run.table("passes")
    return run.ops.assign(ns=np.exp(np.log(passes["kernel_ns"]).groupby(passes["position"]).mean())).dropna(
        subset="ns"
    )


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: " ".join(name.rpartition("/")[2] for name in pair))
def test_every_sum_is_the_sides_own(shared, pair):
    runs = {name: wb.load(shared / "ops" / name) for name in set(pair)}
    comparison = wb.compare(*map(runs.get, pair))
    steps, step_of_row = waterfall_bars(comparison)
    drawn, rollups = (
        dashboard._chart_data(comparison, step_of_row),
        {by: comparison.rollup(by) for by in ROLLUPS},
    )
    tables = [
        comparison.table,
        comparison.changes,
        change_groups(comparison)[0],
        steps,
        drawn,
        *rollups.values(),
    ]

    for side in SIDES:
        ops = own_times(getattr(comparison, side).runs[0])
        total = getattr(comparison.total, side)
        # The total is a pass's own time, and the waterfall has a bar for what the ops' typical times leave.
        sums = [total if table is steps else ops["ns"].sum() for table in tables]
        assert [table[side].sum() for table in tables] == pytest.approx(sums)
        assert total == pytest.approx(ops["ns"].sum(), rel=1e-3)
        assert duration(total) in views.overview(comparison).finding
        for by, table in rollups.items():
            own, shown = ops.groupby(by)["ns"].agg(["sum", "size"]), table.set_index(by)
            # Only a region can have another name on the other side.
            own = own[own.index.isin(shown.index)] if by == "region" else own
            assert shown[side][own.index].tolist() == pytest.approx(own["sum"].tolist())
            assert shown[f"{side}_ops"][own.index].tolist() == own["size"].tolist()
            in_chart = drawn.groupby(by)[side].sum().filter(own.index)
            assert in_chart.tolist() == pytest.approx(own["sum"][in_chart.index].tolist())


def test_the_oft_pair_by_op_type(oft):
    types = oft.rollup("family").set_index("family")

    assert types.loc["Typecast", SIDES].tolist() == pytest.approx([219_100, 176_100], abs=50)
    assert types.loc["Typecast", "verdict"] == "faster"
    assert types.loc["IntImg", ["baseline_ops", "verdict"]].tolist() == [0, "added"]


def test_each_sides_gaps_are_those_of_its_profile(oft):
    gaps = views.processors(oft).table.set_index("part").loc["Gaps between ops"]

    for side in SIDES:
        run = getattr(oft, side).runs[0]
        assert gaps[f"{side}_ns"] == balance(run.ops, find_gaps(run)).gap_ns
    assert duration(gaps["candidate_ns"]) == "386.7 ms"


def test_a_group_of_ops_is_not_named_as_if_all_were_of_one_type(oft):
    assert "Pool2D and 48 other ops added" in views.waterfall(oft).table["step"].tolist()


def test_with_an_op_type_selected_the_ranking_and_the_waterfall_give_one_figure(oft):
    import vl_convert

    spec = views.waterfall(oft).chart.to_dict()
    next(each for each in spec["params"] if each["name"] == "by_family")["value"] = [{"family": "Conv2d"}]

    def items(node):
        yield node
        for item in node.get("items", []):
            yield from items(item)

    marks = list(items(vl_convert.vegalite_to_scenegraph(spec)["scenegraph"]))
    rows = [
        dict(part.partition(": ")[::2] for part in mark.get("description", "").split("; ")) for mark in marks
    ]
    name = "GroupNorm etc. → PaddedSlice etc. (10 → 21 ops)"
    figures = {
        (key, row["time"].removesuffix(" (selected ops only)"))
        for row in rows
        for key in ("step", "label")
        if name in row.get(key, "") and "time" in row
    }
    assert {key for key, _ in figures} == {"step", "label"}
    assert len({time for _, time in figures}) == 1


def test_a_series_of_code_changes_is_not_blamed_on_the_machine_nor_taken_for_noise(shared):
    comparison = wb.compare(*(wb.load(shared / "ops" / name) for name in (RESNET[0], RESNET[-1])))

    text = " ".join(views.overview(comparison).points)

    assert "machine" not in text
    assert "No recorded setting changed" not in text
    assert "do not record the ops' settings" in views.overview(comparison).facts["How sure"]
    table = comparison.table
    assert set(table["verdict"][table["ratio"] < 0.8]) == {"faster"}


def test_ops_that_all_gained_by_different_amounts_did_not_move_together():
    times = np.linspace(1000, 9000, 30)
    factors = np.random.default_rng(0).uniform(0.2, 0.9, 30)

    comparison = wb.compare(timed(times), timed(times * factors))

    assert "together" not in views.overview(comparison).points[0]
    assert set(comparison.table["verdict"][factors < 0.85]) == {"faster"}


def test_an_op_that_changed_its_type_or_region_counts_under_each_sides_own():
    before = run_of("a start", op("Copy", 100), op("Matmul", 500, 64), "a end", op("Unary", 70, 96))
    after = run_of("b start", op("Typecast", 300), op("Matmul", 500, 64), "b end", op("Unary", 70, 96))

    comparison = wb.compare(before, after)

    types = comparison.rollup("family").set_index("family")[SIDES].fillna(0)
    assert (types.loc["Copy"].tolist(), types.loc["Typecast"].tolist()) == ([100, 0], [0, 300])
    assert comparison.rollup("region").set_index("region").loc["b", SIDES].tolist() == [600, 800]


@pytest.mark.parametrize(
    ("unit", "before", "after", "verdict"),
    [
        ("fps", [60] * 5, [0] * 5, "slower"),
        ("graph breaks", [0], [3], "slower"),
        ("ms", [5] * 3, [0] * 3, "inconclusive"),
        ("ms", [5], [np.nan], "inconclusive"),
    ],
)
def test_a_value_that_died_is_named_in_the_headline(unit, before, after, verdict):
    sides = (
        table_of({"odd": values, "fine": 9}, unit, higher_is_better=unit == "fps")
        for values in (before, after)
    )

    comparison = wb.compare(*sides)

    assert comparison.table["verdict"].tolist() == [verdict, "unchanged"]
    assert "Not in the mean, as a value is 0, negative or missing: odd" in views.overview(comparison).finding


def test_one_sample_of_0_is_no_crash():
    comparison = wb.compare(table_of({"a": [5, 5, 5]}), table_of({"a": [5, 0, 5]}))

    assert not comparison.table["tested"].any()


def test_a_kernel_time_of_0_is_no_gain():
    comparison = wb.compare(timed([1000, 5000]), timed([1000, 0]))

    assert (comparison.total.baseline, comparison.total.candidate) == (1000, 1000)
    assert "Left out of both totals" in comparison.notes[0]


def test_a_growing_results_file_stands_for_its_newest_commit(tmp_path):
    rows = pd.DataFrame({"commit": list("abcd"), "benchmark": "add", "value": [1, 1, 1, 3]})
    rows.head(3).to_csv(tmp_path / "old.csv", index=False)
    rows.to_csv(tmp_path / "new.csv", index=False)

    comparison = wb.compare(wb.load_all(tmp_path / "old.csv"), wb.load_all(tmp_path / "new.csv"))

    assert comparison.total.ratio == pytest.approx(3)


def test_each_sides_latency_is_that_of_its_profile(shared):
    runs = [wb.load(shared / "ops" / "pairformer" / f"{name}.csv.gz") for name in ("before_2", "after_2")]

    waited = wb.compare(*runs).latency

    assert [waited.baseline, waited.candidate] == pytest.approx(list(map(latency, runs)))
