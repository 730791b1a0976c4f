"""Invented reports in the folders that `tt-run --tracy` gives its ranks."""

import shutil
from pathlib import Path

import pytest

import workbench as wb
from data.generators.ops import write_report
from tests.builders import host_op, op, signpost
from workbench.model import with_code


def on_chips(name, number, *times, **cells):
    return [
        op(name, time, device=chip, GLOBAL_CALL_COUNT=number * 1024 + chip, **cells)
        for chip, time in enumerate(times)
    ]


def report(root, rank, rows, hour=1):
    stamp = f"2026_05_04_{hour:02}_00_{rank:02}"
    (root / f"rank{rank}/.logs").mkdir(parents=True, exist_ok=True)
    (folder := root / f"rank{rank}/reports/{stamp}").mkdir(parents=True)
    return write_report(folder / f"ops_perf_results_{stamp}.csv", rows)


def launch(root, hour=1, ranks=(0, 1), slow=0):
    """The matmul's slowest chip is on rank 1, and the softmax's on rank 0."""
    times = {0: ((100, 110), (50, 40)), 1: ((120, 130 + slow), (30, 20))}
    return [
        report(root, rank, on_chips("Matmul", 1, *matmul) + on_chips("Softmax", 2, *softmax), hour)
        for rank in ranks
        for matmul, softmax in [times[rank % 2]]
    ]


def kernel_times(run, **options):
    return wb.select(run, **options).ops["kernel_ns"].dropna().tolist()


@pytest.mark.parametrize("form", ["folder", "files", "archive"])
def test_the_ranks_of_a_job_are_one_run_with_all_its_chips(tmp_path, form):
    files = launch(folder := tmp_path / "llama")
    given = {"folder": folder, "files": files, "archive": shutil.make_archive(folder, "tar", folder)}[form]

    (run,) = wb.load_all(given)

    assert run.name == "llama_2026_05_04_01_00_00"
    assert run.ops[["id", "rank", "device", "kernel_ns"]][:4].to_numpy().tolist() == [
        [2, 0, 0, 100],
        [3, 0, 1, 110],
        [4, 1, 2, 120],
        [5, 1, 3, 130],
    ]
    assert kernel_times(run) == [130, 50]
    assert run.table("source")["DEVICE KERNEL DURATION [ns]"].tolist() == run.ops["kernel_ns"].tolist()


def test_launches_are_repeats_and_one_slow_host_fails_the_gate(tmp_path):
    for hour in (1, 2, 3):
        launch(tmp_path / "before", hour)
        launch(tmp_path / "after", hour, slow=90)

    total = wb.compare(tmp_path / "before", tmp_path / "after").total

    assert (total.baseline, total.candidate, total.tested) == (pytest.approx(180), pytest.approx(270), True)
    assert not wb.check(tmp_path / "after", baseline=tmp_path / "before").passed


def test_a_lost_report_is_named_and_shifts_no_other(tmp_path):
    launch(tmp_path, 1, ranks=(0, 2))
    launch(tmp_path, 5, ranks=(0, 1, 2))

    short, whole = wb.load_all(tmp_path)

    assert [sorted(set(run.ops["device"])) for run in (short, whole)] == [[0, 1, 4, 5], [0, 1, 2, 3, 4, 5]]
    assert [len(with_code(run.notes, "doubtful")) for run in (short, whole)] == [1, 0]


def test_signposts_host_ops_and_replays_hold_for_every_rank(tmp_path):
    for rank, extra in enumerate([[], [signpost("mine"), *on_chips("Matmul", 1, 5, 5)]]):
        rows = [*extra, signpost("start"), host_op()]
        for replay in (1, 2):
            trace = {"METAL_TRACE_ID": 0, "METAL_TRACE_REPLAY_SESSION_ID": replay}
            rows += on_chips("Matmul", 7 + rank, 100, 100 + 10 * rank, **trace)
            rows += on_chips("Matmul", 8 + rank, 60 - rank, 50, **trace)
        report(tmp_path, rank, [*rows, signpost("stop")])

    run = wb.load(tmp_path)

    assert (run.table("signposts")["label"].tolist(), run.ops["host"].sum()) == (["start", "stop"], 1)
    assert kernel_times(run, window="all") == [5, 110, 60, 110, 60]
    assert "Left out 1 signpost that rank 0 lacks." in run.notes


def test_each_ranks_device_log_stays_with_its_rows(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("profiler_cases.tar.xz"), tmp_path / "cases")
    for rank in (0, 1):
        shutil.copytree(tmp_path / "cases/plain", tmp_path / f"job/rank{rank}")

    run = wb.load(tmp_path / "job")

    assert sum(kernel_times(run)) == 33_000
    assert set(zip(run.zones["row"], run.zones["device"], strict=True)) == {(n, n % 2) for n in range(6)}


@pytest.mark.parametrize(
    "folders",
    [("run0", "run1"), ("host0", "host1"), ("rank8", "rank16"), ("a/rank0", "b/rank1"), ("crank0", "crank1")],
)
def test_other_reports_stay_runs_of_their_own(tmp_path, folders):
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
        write_report(tmp_path / folder / "ops.csv", on_chips("Matmul", 1, 100, 110))
    assert len(wb.load_all(tmp_path)) == 2
