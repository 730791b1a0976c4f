"""Logs in the form of the profiler's C++ writer, with invented times. ttnn 0.81.1 made their reports."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from data.generators.ops import write_report
from tests.builders import op, run_of
from tests.device_logs import faults, launch, log_of, marker, write_log, zone
from workbench.analysis.tenstorrent.work import work
from workbench.readers.op_names import category

HALF = ".logs/cpp_device_perf_report.csv"


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    shutil.unpack_archive(Path(__file__).with_name("profiler_cases.tar.xz"), folder)
    return folder


def forms(folder):
    """The folder, and each of the log, the device's half and the report alone."""
    patterns = (".logs/profile_log*", HALF, "**/ops_perf_results*")
    return [folder, *(path for pattern in patterns for path in folder.glob(pattern))]


@pytest.mark.parametrize(
    ("case", "ops", "kernel_ns"),
    [
        *((name, 3, 33_000) for name in ("plain", "dispatch", "name_append", "device_only", "sync_kernel")),
        *((name, 3, 33_000) for name in ("trace_never_replayed", "mesh_no_ids", "accumulate", "quasar")),
        *((name, 3, 33_000) for name in ("ttrt_loops1", "ttrt_loops5")),
        ("trace_mesh_cpp", 3, 24_444),
        ("user_kernel_zone", 1, 50_000),
        ("streaming_zones", 6, 48_889),
    ],
)
def test_every_form_of_a_healthy_capture_gives_its_time_and_no_fault(cases, case, ops, kernel_ns):
    for path in forms(cases / case):
        run = wb.load(path)
        steady = wb.select(run).ops
        assert (len(steady), steady["kernel_ns"].sum()) == (ops, pytest.approx(kernel_ns, abs=1)), path
        assert not faults(run), path
    assert wb.check(cases / case).passed


def test_what_each_case_is_about(cases):
    def load(name):
        return wb.load(cases / name)

    assert load("dispatch").ops[["dispatch_ns", "go_wait_ns"]].median().tolist() == [1200, 700]
    assert load("trace_mesh_cpp").ops[["replay", "device"]].nunique().tolist() == [3, 2]
    assert (load("name_append").meta["workload"], load("plain").meta.get("workload")) == ("mymodel", None)
    assert {"MY-KERNEL", "dm-kernel"} <= set(load("user_kernel_zone").zones["zone"])
    assert load("streaming_zones").ops["replay"].isna().all()
    assert load("sync_kernel").zones["duration_ns"].max() == 20_600
    assert load("legacy_130_cores").ops[["cores", "available_cores"]].to_numpy().tolist() == [[60, 130]]
    assert work(load("fp8").ops)["dram_bytes"].tolist() == [6_291_456, *[3_145_728] * 3]
    assert load("ttrt_loops5").ops["loop"].tolist() == [n // 3 for n in range(15)]
    assert faults(load("full_with_data")) == [("lost_markers", 1)]
    assert not wb.check(cases / "full_with_data").passed


@pytest.mark.parametrize("case", ["plain", "trace_mesh_cpp", "trace_never_replayed", "fp8"])
def test_the_devices_half_with_the_hosts_log_is_upstreams_report(cases, case):
    half, report = wb.load(cases / case / HALF), wb.load(next(cases.glob(f"{case}/reports/*/ops_perf*")))
    columns = [
        "id",
        "op",
        "device",
        "call_id",
        "replay",
        "recording",
        "kernel_ns",
        "fw_ns",
        "gap_ns",
        "cores",
    ]
    columns += [
        "input_shapes",
        "in1_dtype",
        "out0_memory",
        "fidelity",
        "kernels",
        "program_hash",
        "cache_hit",
    ]
    pd.testing.assert_frame_equal(half.ops[columns], report.ops[columns], atol=1, rtol=0)


def test_the_devices_half_alone_is_put_in_time_order(cases, tmp_path):
    header, *rows = (cases / "trace_mesh_cpp" / HALF).read_text().splitlines(keepends=True)
    (tmp_path / "half.csv").write_text(header + "n/a,,,0\n" + "".join(sorted(rows)))
    ops = wb.load(tmp_path / "half.csv").ops.query("device == 0")

    assert ops["op"].tolist() == [f"Op {n}" for n in (1, 2, 3, *[4, 5, 6] * 3)]
    assert ops["gap_ns"].iloc[1] == 2222  # 3,000 cycles at 1,350 MHz


def test_logs_that_post_processing_gave_up_on(cases, tmp_path):
    """They are a run of their own beside an older report, and the op that upstream missed is named."""
    shutil.copytree(cases / "plain", tmp_path, dirs_exist_ok=True)
    (tmp_path / ".logs/profile_log_device.csv").unlink()
    lines = (
        (tmp_path / HALF).read_text().replace(",100000", ",200000").replace(",99999", ",199999").splitlines()
    )
    (tmp_path / HALF).write_text("\n".join(lines[:-1]) + "\n")
    host = tmp_path / ".logs/tracy_ops_data.csv"
    host.write_text(host.read_text() + "`TT_SIGNPOST: second\nwhy`;2500\n")

    older, aborted = wb.load_all(tmp_path)

    assert (faults(older), faults(aborted)) == ([], [("no_device_data", 1)])
    assert aborted.ops["family"].tolist() == ["Matmul", "Binary", "Softmax"]
    assert aborted.table("signposts").to_numpy().tolist() == [[1, "second", "why"]]


def test_a_half_is_no_repeat_of_its_report(cases, tmp_path):
    shutil.copytree(cases / "plain/.logs", tmp_path / ".logs")
    shutil.copy(next(cases.glob("plain/reports/*/ops_perf*")), tmp_path / "decode.csv")
    assert wb.load(tmp_path).name == "decode"


@pytest.mark.parametrize(
    "absent", ["FW", "CYCLE", "TRACE|DEVICE ID|ARCH|CORE|LATENCY", "^(?!GLOBAL|DEVICE KERNEL DUR)", "KERNEL"]
)
def test_a_half_loads_whichever_columns_it_has(cases, tmp_path, absent):
    table = pd.read_csv(cases / "plain" / HALF, dtype=str)
    half = tmp_path / "cpp_device_perf_report.csv"
    table.drop(columns=table.filter(regex=absent).columns).to_csv(half, index=False)
    shutil.copy(next(cases.glob("plain/reports/*/ops_perf*")), tmp_path / "decode.csv")
    expected = (3, 0 if absent == "KERNEL" else 33_000)

    alone = wb.load(half).ops
    assert wb.load(tmp_path).name == "decode"
    shutil.copy(cases / "plain/.logs/tracy_ops_data.csv", tmp_path)
    named = wb.load(half).ops

    assert (len(alone), alone["kernel_ns"].sum()) == (len(named), named["kernel_ns"].sum()) == expected


def test_a_trace_that_the_host_replayed_must_have_device_data(cases, tmp_path):
    shutil.copytree(cases / "trace_never_replayed/.logs", tmp_path, dirs_exist_ok=True)
    with (tmp_path / "tracy_ops_data.csv").open("a") as host:
        host.write("`TT_METAL_TRACE_REPLAY: 0, 0`;9500\n")
    assert faults(wb.load(tmp_path)) == [("no_device_data", 3)]


def test_quasars_gap_is_the_shorter_of_its_two(tmp_path):
    row = {"OP CODE": "Add", "DEVICE KERNEL DURATION [ns]": 9, "OP TO OP TRISC LATENCY [ns]": 700}
    run = run_of(tmp_path, row | {"OP TO OP DM LATENCY [ns]": 500}, row)
    assert run.ops["gap_ns"].tolist() == [500, 700]


def test_the_sync_between_chips_overfills_its_buffer_without_harm(tmp_path):
    for call in (0, 1024):
        eth = {"core": (9, 0), "risc": "ERISC"}
        sync = [zone("SYNC-ZONE-SENDER", 200 + 4 * n, 202 + 4 * n, **eth) for n in range(125)]
        run = log_of(tmp_path, launch(100, 900, **eth), *sync, launch(2000, 2050, call=call))
        assert not faults(run)
    assert run.ops["kernel_ns"].tolist() == [50]


@pytest.mark.parametrize(("data", "is_full"), [(100, False), (125, True)])
def test_data_alone_can_fill_a_buffer(tmp_path, data, is_full):
    run = log_of(tmp_path, launch(100, 900), [marker("BYTES", "TS_DATA", 200 + n) for n in range(data)])
    assert bool(faults(run)) == is_full


def test_a_core_that_waits_in_firmware_joins_no_two_ops(tmp_path):
    idle = zone("BRISC-FW", 150, 395, core=(2, 1))
    run = log_of(tmp_path, launch(100, 200), launch(300, 370), launch(400, 460), idle)
    assert run.ops["kernel_ns"].tolist() == [100, 70, 60]


@pytest.mark.parametrize("name", ["brisc-kernel", "DM-KERNEL", "MY-BRISC-KERNEL", "my-risc-fw"])
def test_a_users_zone_is_no_kernel_marker(tmp_path, name):
    assert log_of(tmp_path, launch(100, 200), zone(name, 120, 130)).ops["kernel_ns"].tolist() == [100]


def test_a_line_past_the_limit_is_refused_wherever_it_lies(tmp_path):
    long = marker("A", "TS_DATA", 150, meta="x" * 3_000_000)
    with pytest.raises(wb.WorkbenchError, match="a line is over the limit of 1 MB"):
        wb.load(write_log(tmp_path, launch(100, 200), long, launch(300, 400)))


@pytest.mark.parametrize(
    ("names", "loops", "expected"),
    [
        ("XAYB" + "AB" * 2, [3], "00001122"),
        ("AAAA", [2], "0011"),
        ("XAB" + "AB" + "CC", [2, 2], "0001101"),
        ("ABC", [2], None),
    ],
)
def test_ttrts_loops_are_found_behind_one_off_ops(tmp_path, names, loops, expected):
    write_report(tmp_path / "ttrt-artifacts/a.ttnn/perf/ops_perf_results.csv", [op(name) for name in names])
    programs = {
        f"program_index_{p}": {f"loop_{n}": {} for n in range(count)} for p, count in enumerate(loops)
    }
    entry = {"file_path": "a.ttnn", "result": "pass", "program_results": programs}
    (tmp_path / "perf_results.json").write_text(json.dumps([entry]))
    run = wb.load(tmp_path)

    if expected:
        assert "".join(map(str, run.ops["loop"])) == expected
    assert [note.code for note in run.notes] == ([] if expected else ["doubtful"])


@pytest.mark.parametrize("pattern", ["", "results_export/*.json"])
def test_a_sweeps_two_exports_are_one_run(cases, pattern):
    run = wb.load(cases / "sweep_a" / pattern)

    assert run.cases["status"].tolist() == ["pass", "pass", "mismatch", "mismatch", "pass", "pass"]
    assert run.cases["pcc"].tolist() == [0.9999, 0.9998, 0.91, 0.91, 0.9999, 0.9999]
    assert not [name for name in run.meta["parameters"] if "status" in name or "validity" in name]
    assert (run.meta["commit"], len(run.meta["files"])) == ("abc1234", 2)
    assert wb.load(next(cases.glob("sweep_a/*/eltwise*"))).meta["commit"] == "abc1234"


def test_two_nights_a_side_are_two_runs_and_no_change(cases):
    sides = [wb.load_all(cases / f"sweep_nights_{side}") for side in "ab"]
    table = wb.compare(*sides).table

    assert [len(side) for side in sides] == [2, 2]
    assert not table["tested"].any()
    assert wb.check(sides[1], baseline=sides[0]).passed


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("Compute", "LayerNormPreAllGather FusedRMSNormPostAllGather MoEGateMM FFT PlusOne Rand ProdNc"),
        ("Collective", "AllGatherAsync CombineFabric2d RingAttentionAllGatherAsync PointToPointOp"),
        ("Tensor manipulation", "MeshPartition Roll IndexedFill RotateHalf MoeExpertTokenRemap"),
        ("Data movement", "DramPrefetcher PagedFillCache"),
        ("Other", "GenericOp"),
    ],
)
def test_todays_op_names(kind, names):
    assert {category(f"{name}DeviceOperation".replace("OpDevice", "Device")) for name in names.split()} == {
        kind
    }


def test_impossible_times_are_missing_and_named(tmp_path):
    def timed(kernel, gap, firmware=None, **cells):
        return op("Add", kernel, gap, **{"DEVICE FW DURATION [ns]": firmware or kernel + 700}, **cells)

    stale, too_long = timed(5_100_030_000, -5_099_999_400), timed(4e9, 600, firmware=20_000)
    run = run_of(tmp_path, timed(20, 0), stale, timed(30, 600), too_long, timed(4e9, -900))

    assert run.ops["kernel_ns"].fillna(-1).tolist() == [20, -1, 30, -1, 4e9]
    assert run.ops.loc[1, ["gap_ns", "fw_ns"]].isna().all()
    assert [(note.code, note.split(":")[0][-4:]) for note in run.notes] == [
        ("impossible_timing", "ID 3"),
        ("impossible_timing", "ID 5"),
    ]
    assert not wb.check(run).passed
    overlapping = run_of(tmp_path, timed(5e6, 0, SUB_DEVICE_ID=0), timed(9e6, -4e6, SUB_DEVICE_ID=1))
    assert not faults(overlapping)


def test_no_real_capture_has_an_impossible_time(shared):
    for folder in ("oft", "models", "pairformer", "repeats", "microbench", "ttrt"):
        for run in wb.load_all(shared / "ops" / folder):
            assert "impossible_timing" not in dict(faults(run)), run.name


def test_the_trimmed_reports_of_2023_give_the_frame_rate_in_their_name(shared):
    runs = wb.load_all(shared / "ops/resnet50_2023")
    assert [round(8e9 / run.ops["kernel_ns"].sum()) for run in runs] == [1071, 1089, 1132, 1191, 1212, 1402]


def test_a_reports_other_columns_stay_within_reach(tmp_path):
    extra = {"MY COUNTER": 7, "PM COMPUTE [ns]": 500, "PM FPU UTIL (%)": 12.5, "PROGRAM HASH": 2**63 + 1}
    run = run_of(tmp_path, op() | extra, op() | extra | {"PM COMPUTE [ns]": 1})

    assert run.ops["pm_fpu_pct"].fillna(-1).tolist() == [12.5, -1]
    joined = run.ops[["id"]].merge(pickle.loads(pickle.dumps(run)).table("source"))
    assert joined[["id", "MY COUNTER", "PROGRAM HASH"]].to_numpy().tolist()[1] == [3, 7, str(2**63 + 1)]
