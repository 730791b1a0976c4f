import pytest

import workbench as wb
from data.generators.ops import model_rows
from tests.builders import op, run_of, signpost, tensor
from workbench.analysis.devices import stragglers, time_by_device
from workbench.analysis.profile import time_by_pass, time_by_region
from workbench.analysis.selection import selected
from workbench.readers.op_names import category, family
from workbench.views import ops as views


def kernels(run):
    return run.ops["kernel_ns"].tolist()


def test_the_cold_pass_is_set_aside(tmp_path):
    cold = [op("Matmul", 90, 0), op("Softmax", 91, 5e8)]
    warm = [[op("Matmul", time), op("Softmax", time + 1)] for time in (10, 30, 20)]
    run = run_of(tmp_path, *cold, *warm[0], *warm[1], *warm[2])

    assert kernels(wb.select(run)) == [20, 21]
    assert wb.select(run).meta["window"] == "the median of 3 warm passes (IDs 8 to 9), after 1 cold pass"
    assert time_by_pass(selected(run))["kernel_ns"].tolist() == [181, 21, 61, 41]
    assert len(wb.select(run, "all").ops) == 8


def test_a_pass_that_overflowed_the_buffer_is_not_the_one_shown(tmp_path):
    cold = [op("Matmul", 90, 0), op("Softmax", 91, 5e8)]
    warm = [op("Matmul", 10), op("Softmax", 11)]
    cut_short = [op("Matmul", 12), op("Softmax", "", "", CORE_COUNT="")]

    assert kernels(wb.select(run_of(tmp_path, *cold, *warm, *cut_short))) == [10, 11]
    only_cold = wb.select(run_of(tmp_path, *cold, *cut_short))
    assert kernels(only_cold) == [90, 91]
    assert only_cold.meta["window"] == "the cold pass, as the warm ones lack device data (IDs 2 to 3)"


def test_identical_layers_are_not_passes(tmp_path):
    assert len(wb.select(run_of(tmp_path, *[op("Matmul"), op("Softmax")] * 12)).ops) == 24


def test_a_benchmark_that_repeats_its_sizes_in_another_type_has_no_passes(tmp_path):
    cases = [(dtype, size) for dtype in ("BFLOAT16", "BFLOAT8_B", "FLOAT32") for size in (32, 64)]
    rows = [
        op("Unary", gap=5e8 if dtype == "BFLOAT16" else 900) | tensor("INPUT_0", (1, 1, 32, size), dtype)
        for dtype, size in cases
    ]

    assert len(wb.select(run_of(tmp_path, *rows)).ops) == 6


def test_replays_are_repeats_and_never_summed(tmp_path):
    def rows(kernel, **cells):
        return [op(name, kernel, GLOBAL_CALL_COUNT=1024 * n, **cells) for n, name in enumerate("AB", 1)]

    replays = [rows(10 * n, METAL_TRACE_ID=0, METAL_TRACE_REPLAY_SESSION_ID=n) for n in (1, 2, 3)]
    run = wb.select(run_of(tmp_path, *rows(""), *(row for replay in replays for row in replay)))

    assert kernels(run) == [20, 20]
    assert len(run.table("passes")) == 6


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"start_signpost": "a"}, [2, 3, 4]),
        ({"end_signpost": "b"}, [1, 2]),
        ({"start_signpost": "a", "end_signpost": "a"}, [2, 3]),
        ({"ignore_signposts": True}, [1, 2, 3, 4]),
        ({"id_range": "4-6"}, [2, 3]),
        ({"id_range": "6-"}, [3, 4]),
        ({"id_range": "-2"}, [1]),
        ({"op": "Y"}, [3]),
    ],
)
def test_windows_set_by_hand(tmp_path, options, expected):
    rows = op("W", 1), signpost("a"), op("X", 2), signpost("b"), op("Y", 3), signpost("a"), op("Z", 4)

    assert kernels(wb.select(run_of(tmp_path, *rows), **options)) == expected


def test_an_unknown_signpost_is_an_error_that_lists_the_known(tmp_path):
    with pytest.raises(
        wb.WorkbenchError, match=r"ops_perf_results\.csv: no signpost 'strat'. It has 'start'"
    ):
        wb.select(run_of(tmp_path, signpost("start"), op()), start_signpost="strat")


def test_regions_nest_and_repeat(tmp_path):
    block = [signpost("block_start"), op("A", 10), signpost("block_end")]
    rows = op("B", 1), signpost("Net started"), *block, op("C", 5), *block, signpost("Net finished")
    table = time_by_region(selected(run_of(tmp_path, *rows)))

    assert table[["region", "kernel_ns", "own_ns", "occurrences"]].to_numpy().tolist() == [
        ["Net", 25, 5, 1],
        ["Net / block", 20, 20, 2],
        ["(outside regions)", 1, 1, 1],
    ]


def test_devices_merge_to_the_slowest_and_collectives_to_the_mean(tmp_path):
    rows = [op("Matmul", 10, device=4), op("Matmul", 30, device=5), op("Slice", 7, device=5)]
    run = run_of(tmp_path, *rows, op("AllGather", 40, device=5), op("AllGather", 20, device=4))

    assert kernels(wb.select(run)) == [30, 7, 30]
    assert len(wb.select(run, merge_devices=False).ops) == 5


def test_the_cold_pass_is_merged_over_devices_like_the_warm_one(tmp_path):
    table = time_by_pass(selected(run_of(tmp_path, *model_rows(devices=3, layers=1, noise=0))))

    assert table["part"].tolist() == ["set aside", "shown"]
    assert table["kernel_ns"][0] == table["kernel_ns"][1]


def test_a_planted_straggler_is_found(tmp_path):
    run = wb.select(run_of(tmp_path, *model_rows(devices=3, layers=2)))
    late = stragglers(time_by_device(run.table("device_ops")))

    assert late[["device", "loses_most_in"]].to_numpy().tolist() == [[2, "SoftmaxDeviceOperation"]]


def test_names_of_every_era_share_a_family():
    assert {family(name) for name in ("OptimizedConvNew", "Conv2dDeviceOperation")} == {"Conv2d"}
    assert family("tt::operations::primary::Matmul") == family("MatmulDeviceOperation")
    assert category("RingJointSDPADeviceOperation") == category("WhereDeviceOperation") == "Compute"


@pytest.fixture
def three_passes(tmp_path):
    """A cold pass and two warm ones of three ops on two devices. Two signposts enclose one op."""
    names = ("Matmul", "MinimalMatmulOp", "Softmax")
    rows = [
        op(name, gap=gap, device=device) for gap in (10**9, 1000, 1000) for name in names for device in (0, 1)
    ]
    return run_of(tmp_path, *rows[:6], signpost("from"), *rows[6:8], signpost("to"), *rows[8:])


def test_selecting_again_replaces_what_is_given_and_keeps_the_rest(three_passes):
    every, apart = wb.select(three_passes, "all"), wb.select(three_passes, merge_devices=False)
    between = wb.select(three_passes, start_signpost="from", end_signpost="to")

    assert [len(run.ops) for run in (every, wb.select(every, "auto"), wb.select(every, op="Softmax"))] == [
        9,
        3,
        3,
    ]
    assert len(wb.select(apart, op="Softmax").ops) == 2
    assert len(wb.select(wb.select(apart, op="Softmax"), merge_devices=True).ops) == 1
    assert [len(wb.select(between, "all").ops), len(wb.select(between, ignore_signposts=True).ops)] == [1, 9]


def test_a_selection_is_compared_as_it_is_in_any_window(three_passes):
    between = wb.select(three_passes, start_signpost="from", end_signpost="to")

    assert [len(wb.compare(between, between, window).table) for window in ("auto", "all")] == [1, 1]


def test_an_edit_of_the_ops_shows_in_the_next_selection(three_passes):
    assert wb.select(three_passes).ops["kernel_ns"].sum() == 3000

    three_passes.ops["kernel_ns"] *= 2

    assert wb.select(three_passes).ops["kernel_ns"].sum() == 6000


def test_an_op_is_selected_by_its_name_its_family_or_its_id(tmp_path):
    run = run_of(tmp_path, op("Matmul"), op("MinimalMatmulOp"), op("BinaryNgDeviceOperation"))

    def ids(**filters):
        return wb.select(run, **filters).ops["id"].tolist()

    assert [ids(op="Matmul"), ids(family="Matmul"), ids(op="Binary"), ids(op=3)] == [[2], [2, 3], [4], [3]]
    assert ids(op=["Matmul", "Binary"]) == ids(op=run.ops["id"][::2]) == [2, 4]


def test_matmul_on_clip_is_the_matmul_of_its_table(shared):
    run = wb.load(shared / "ops/models/bh_64_clip_encoder_1.csv.gz")

    # A layer has two of the one and six of the other.
    assert [len(wb.select(run, **{by: "Matmul"}).ops) for by in ("op", "family")] == [12 * 2, 12 * 8]


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"op": "softmx"}, "has the name 'softmx'. The nearest: Softmax"),
        ({"category": "compute"}, "has the category 'compute'. The nearest: Compute"),
        ({"device": 7}, "has the device 7. The nearest: 0 and 1"),
        ({"region": "form"}, "has the region 'form'. The nearest: "),
        ({"op": 2}, "has the ID 2. The file has one outside it"),
    ],
)
def test_a_filter_that_matches_nothing_says_so(three_passes, filters, said):
    with pytest.warns(UserWarning, match=said):
        nothing = wb.select(three_passes, **filters)

    assert nothing.ops.empty
    assert said in repr(nothing) and said in " ".join(views.overview(nothing).notes)
    with pytest.raises(wb.NothingToShow, match=said):
        views.slowest_ops(nothing)
    with pytest.raises(wb.WorkbenchError, match=said):
        wb.compare(nothing, nothing)
