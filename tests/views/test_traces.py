import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from data.generators.traces import ALL_REDUCE, LOADER, Recorder, training
from tests.builders import op, write_report
from workbench import gpus, views
from workbench.analysis.traces import ranks
from workbench.model.errors import NothingToShow
from workbench.views.compare import traces as compared
from workbench.views.ops import traces
from workbench.views.xla import traces as benchmarks

load = cache(wb.load)


def job(folder, recorders):
    for rank, trace in enumerate(recorders):
        trace.write(folder / f"rank-{rank}.json")
    return wb.load(folder)


def loading(path, loader_us, device="Synthetic H100", kind="c10::BFloat16"):
    """Four steps, each of a wait, 5 µs of launching and a matmul of 895 µs."""
    trace = Recorder(device)
    for number in range(4):
        with trace.step(number):
            trace.spend(loader_us + number % 2 / 1000, LOADER)
            with trace.module(f"Linear_{number}"):
                trace.op("aten::mm", "gemm", 895, [[1000, 1000]] * 2, kind=kind)
            trace.synchronise()
    return wb.load(trace.write(path))


def test_the_step_is_told_in_parts_that_add_up(tmp_path):
    run = loading(tmp_path / "t.json", 100)
    view = traces.step_time(run)
    assert view.finding.startswith("The step takes 1.00 ms: 90% compute (895.0 µs)")
    assert view.finding.endswith("The idle time goes to the data loader.")
    assert view.table["time_ns"].tolist() == pytest.approx([895e3, 100e3, 5e3], abs=1)
    assert traces.step_time(wb.select(run, "all")).table["time_ns"].sum() == 4_000_002
    assert traces.by_module(run).table[["module", "kernel_ns"]].values.tolist() == [["Linear", 895e3]]


def test_advice_fits_the_device(tmp_path):
    def advice(device):
        return traces.next_steps(loading(tmp_path / "t.json", 100, device, "float")).table

    on_v100 = advice("Tesla V100-SXM2-16GB")
    assert "fp16" in on_v100["action"][0] and "num_workers" in on_v100["action"][1]
    # 2 GFLOP at 125 TFLOP/s take 16 µs.
    assert on_v100["could_save_ns"].tolist() == pytest.approx([879e3, 100e3], abs=1)
    assert "bf16" in advice("AMD Instinct MI300X")["action"][0]
    assert len(advice("Unheard-of GPU")) == 1


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA A100-SXM4-80GB", "A100 80 GB SXM"),
        ("AMD Instinct MI300X VF", "MI300X"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("NVIDIA RTX A1000", None),
    ],
)
def test_a_gpu_is_found_by_the_name_that_its_driver_gives(name, found):
    assert getattr(gpus.find_gpu(name), "name", None) == found


def test_peaks_are_the_data_sheets_or_the_users_and_else_there_is_no_share(tmp_path):
    def share(run):
        return views.ops.roofline(run).table.get("flops_pct", pd.Series([np.nan])).iloc[0]

    # 2 GFLOP in 895 µs are 2.235 TFLOP/s.
    path = tmp_path / "t.json"
    assert share(loading(path, 100)) == pytest.approx(223.5 / 989.5, rel=0.001)
    unknown = loading(path, 100, "Unheard-of GPU")
    assert np.isnan(share(unknown))
    assert views.ops.roofline(unknown).table["tflop_s"].iloc[0] == pytest.approx(2.235, rel=0.001)
    assert share(wb.load(path, arch=gpus.Gpu("Ours", {"bf16": 10}, 1000, "a test"))) == pytest.approx(
        22.35, rel=0.001
    )


def two_collectives(late_us, offset_us=0, lost=False, groups=("0", "0")):
    """Rank 1 joins each all-reduce late. The transfers take 300 and 700 µs."""
    recorders = [Recorder(rank=rank, world_size=2) for rank in range(2)]
    for rank, trace in enumerate(recorders):
        trace.now += offset_us * rank
        with trace.step(1):
            for transfer in (300, 700):
                trace.op("aten::mm", "gemm", 1000 + late_us * rank)
                about = {"Collective name": "allreduce", "Process Group Name": groups[rank]}
                trace.op("record_param_comms", ALL_REDUCE, transfer + late_us * (1 - rank), **about)
            trace.synchronise()
    if lost:
        recorders[1].events.remove(next(e for e in recorders[1].events if e["name"] == ALL_REDUCE))
    return recorders


@pytest.mark.parametrize("offset_us", [0, 5e6])
def test_a_collectives_wait_is_told_from_its_transfer_whatever_the_clocks(tmp_path, offset_us):
    run = job(tmp_path, two_collectives(400, offset_us))
    table = traces.collectives(run).table
    assert table[["last", "transfer_ns", "longest_wait_ns"]].values.tolist() == [[1, 3e5, 4e5], [1, 7e5, 4e5]]
    assert traces.stragglers(run).finding == (
        "Rank 1 straggles: it keeps the others waiting in collectives for 800.0 µs a step. "
        "It spends 800.0 µs more than the others in compute."
    )


def test_a_stragglers_delay_is_not_laid_to_a_part_that_explains_little_of_it(tmp_path):
    recorders = [Recorder(rank=rank, world_size=2) for rank in range(2)]
    for rank, trace in enumerate(recorders):
        # Rank 1 starts its step 5 ms late, and computes for only 80 µs more.
        trace.now += 5000 * rank
        with trace.step(1):
            trace.op("aten::mm", "gemm", 1000 + 80 * rank)
            about = {"Collective name": "allreduce", "Process Group Name": "0"}
            trace.op("record_param_comms", ALL_REDUCE, 300 + 5080 * (1 - rank), **about)
            trace.synchronise()
    finding = traces.stragglers(job(tmp_path, recorders)).finding
    assert finding.endswith("for 5.08 ms a step. No one part of its step explains most of that.")


def test_a_collective_that_one_trace_lacks_does_not_shift_the_pairs(tmp_path):
    view = traces.collectives(job(tmp_path, two_collectives(400, lost=True)))
    assert view.table["transfer_ns"].tolist() == [7e5]
    assert "1 collective (700.0 µs)" in view.notes[0]


def test_collectives_of_other_groups_are_not_paired(tmp_path):
    with pytest.raises(NothingToShow):
        traces.collectives(job(tmp_path, two_collectives(400, groups=("1", "2"))))


def test_even_ranks_have_no_straggler(tmp_path):
    run = job(tmp_path, training(ranks=3, layers=2, loader_us=100, slow_rank=1))
    assert ranks.straggler(traces.stragglers(run).table) is None
    assert len(traces.opening_points(wb.select(run))) == 1


def test_a_job_of_ranks_is_not_said_to_merge_its_ops_as_a_mesh_does(tmp_path):
    opening = views.ops.overview(job(tmp_path, training(ranks=2, layers=2)))
    assert opening.facts["Devices"] == "0-1; a step's ops are those of the device with most kernel time"


def test_the_comparison_names_the_part_of_the_step_that_changed(tmp_path):
    before, after, again = (loading(tmp_path / f"{n}.json", wait) for n, wait in enumerate((600, 100, 610)))
    assert views.compare.overview(wb.compare(before, after)).points[0] == (
        "The step changed most in idle time due to the data loader: 600.0 µs → 100.0 µs (-500.0 µs)."
    )
    assert compared.first_findings(wb.compare(before, again)) == []


def test_against_tenstorrent_a_trace_compares_by_category_and_layer(tmp_path):
    trace = Recorder()
    for _ in range(4):
        for name, length in (("aten::mm", 30), ("aten::cat", 5), ("aten::_softmax", 10)):
            trace.op(name, "kernel", length)
    layer = [op("Matmul", 100_000), op("Reshape", 20_000), op("Softmax", 35_000)]
    comparison = wb.compare(
        wb.load(trace.write(tmp_path / "t.json")), wb.load(write_report(tmp_path / "r.csv", layer * 2))
    )
    rows = comparison.table[["name", "baseline", "candidate"]].values.tolist()
    assert rows == [["Compute", 160e3, 270e3], ["Tensor manipulation", 20e3, 40e3]]
    assert any("no op-by-op match" in note for note in comparison.notes)
    assert compared.layers(comparison).table["ratio"].tolist() == [135 / 40, 4]


def test_from_the_slowest_benchmark_one_gets_to_its_ops(tmp_path):
    records = []
    for model, seconds in (("fast", 0.001), ("slow", 0.002)):
        experiment = {"accelerator": "cuda", "dynamo": "inductor", "test": "eval", "batch_size": 1}
        records.append(
            {
                "model": {"model_name": model},
                "experiment": experiment,
                "metrics": {"total_time": [seconds] * 3},
            }
        )
        for repeat in (2, 10):
            trace = Recorder()
            trace.op(f"aten::{model}", "kernel", repeat)
            trace.write(tmp_path / f"{model}/{repeat}/trace-cuda-inductor-eval-None-{model}.json")
    (tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, records)))
    runs = wb.load_all(tmp_path)
    assert benchmarks.benchmark_ops(runs).finding.startswith("aten::slow takes 10.0 µs")
    other = benchmarks.traces(runs).table["benchmark"][1]
    assert benchmarks.benchmark_ops(runs, benchmark=other).finding.startswith("aten::fast")


def test_traces_are_checked_recorded_and_exported(tmp_path, cli):
    good, again, slow = (
        training(seed, layers=1, loader_us=wait)[0].write(tmp_path / f"{seed}.json")
        for seed, wait in enumerate((100, 100, 5000))
    )
    assert [cli("check", each, "--baseline", good)[0] for each in (again, slow)] == [0, 1]
    assert cli("record", good, slow, "--store", tmp_path / "store")[0] == 0
    assert [run.meta["device"] for run in wb.load_all(tmp_path / "store")] == ["Synthetic H100"] * 2
    loading(good, 100)
    assert cli("export", good, "-o", tmp_path / "out.json")[0] == 0
    slices = [e for e in json.loads((tmp_path / "out.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert [(e["ts"], e["dur"], e["args"]["op"]) for e in slices[:2]] == [
        (105, 895, "aten::mm"),
        (1105.001, 895, "aten::mm"),
    ]


def test_the_v100_pair_differs_in_the_data_loader(shared):
    comparison = wb.compare(*(load(shared / f"traces/v100_resnet50_workers_{n}.json.gz") for n in (0, 4)))
    assert comparison.total.ratio == pytest.approx(1, abs=0.02)
    # The medians of the steps on the host, where a step ends before its last kernel does.
    assert (comparison.latency.baseline, comparison.latency.candidate) == pytest.approx(
        (176e6, 127e6), rel=0.025
    )
    assert "data loader" in views.compare.overview(comparison).points[0]


@pytest.mark.parametrize("model", ["qwen", "bert_small"])
def test_one_model_pairs_across_vendors(shared, model):
    table = wb.compare(*(load(shared / f"traces/{gpu}_{model}.json.gz") for gpu in ("h100", "mi300"))).table
    sides = table[["baseline", "candidate"]]
    assert (sides.dropna().sum() / sides.sum()).min() >= 0.95


def test_of_two_real_ranks_the_one_that_computes_longer_straggles(shared):
    view = traces.stragglers(load(shared / "traces/two_ranks"))
    # In two steps, rank 0 is this many microseconds longer in five collectives that end together on both.
    assert view.table["delays_ns"][1] == (4859 + 3357 + 28197 + 22320 + 1481) * 1000 / 2
    assert view.finding.startswith("Rank 1 straggles")
