"""The public captures and invented logs, against what tt-metal's own post-processor makes of them."""

import gzip
import json
import re

import pytest

import workbench as wb
from tests.device_logs import faults

COLUMNS = {
    "device_fw_duration": "fw_ns",
    "device_kernel_duration": "kernel_ns",
    "device_kernel_duration_dm_start": "dm_kernel_ns",
    "device_kernel_first_to_last_start": "start_spread_ns",
    "device_compute_cb_wait_front": "cb_wait_ns",
    "device_compute_cb_reserve_back": "cb_reserve_ns",
    **{f"device_{r}_kernel_duration": f"{r}_ns" for r in ("brisc", "ncrisc", "trisc0", "trisc1", "trisc2")},
}
CYCLES = ["fw_start_cycle", "fw_end_cycle", "kernel_start_cycle", "kernel_end_cycle"]


def expected(shared, name):
    return json.loads((shared / "device" / "expected" / f"{name}.json").read_text())["files"].items()


def assert_same(op, upstream, mhz):
    for key, column in COLUMNS.items():
        # Upstream prints 0 for a total that was not logged.
        if upstream.get(key) or (key in upstream and "_cb_" not in key):
            assert op[column] == pytest.approx(upstream[key] * 1000 / mhz, abs=1e-6), key
    assert [op[key] for key in CYCLES if key in upstream] == [upstream[k] for k in CYCLES if k in upstream]
    if cores := upstream.get("device_kernel_duration_per_core"):
        assert op["cores"] == cores["Count"]
        assert op[["core_min_ns", "core_mean_ns", "core_max_ns"]].tolist() == pytest.approx(
            [cores[key] * 1000 / mhz for key in ("Min", "Average", "Max")], abs=1e-3
        )


def test_2023_ops(shared):
    for name, upstream in expected(shared, "genA_per_op"):
        converted = shared / "device" / "genB_converted"
        for path in [shared / "device" / name, *converted.glob(f"{name[10:-4]}.1*")]:
            mhz = 1202 if "new_header" in name else 1200
            for (_, op), launch in zip(wb.load(path).ops.iterrows(), upstream["ops"], strict=True):
                assert_same(op, launch, mhz)


def test_2023_kernel_zones(shared):
    for name, golden in expected(shared, "genA_golden"):
        run = wb.load(shared / "device" / name)
        kernels = run.zones[run.zones["zone"].str.endswith("-KERNEL")]
        cycles = (kernels["end_cycle"] - kernels["start_cycle"]).groupby(kernels["risc"].str.replace("_", ""))
        analyses = golden["chips"].get("0", {}).get("analyses", {})
        assert run.meta["markers"] == golden["rows"]
        assert {risc: [len(own), own.min(), own.max()] for risc, own in cycles} == {
            key.split()[0]: [figures["Count"], figures["Min"], figures["Max"]]
            for key, figures in analyses.items()
            if "kernel start" in key
        }


def test_2025_ops(shared):
    ((name, upstream),) = expected(shared, "genF_real")
    for (_, op), each in zip(
        wb.load(shared / "device" / name).ops.iterrows(), upstream["0"]["ops"], strict=True
    ):
        assert op["call_id"] == each["run_host_id"]
        assert_same(op, each, 1000)


def test_2026_ops_without_a_run_host_id(shared):
    for name, upstream in expected(shared, "genG_real"):
        run = wb.load(shared / "device" / name)
        assert (len(run.ops), run.meta["events"], run.notes) == (1, upstream["ts_data_rows"], [])
        assert_same(run.ops.iloc[0], upstream["op"], 1350 if "/bh_" in name else 1000)


@pytest.mark.parametrize("mhz", [None, 850])
def test_dispatch_chips_and_replays(shared, tmp_path, mhz):
    for name, upstream in expected(shared, "synthetic"):
        text = (shared / "device" / name).read_text()
        clock = mhz or int(re.search(r"MHz\]: (\d+)", text)[1])
        path = tmp_path / "log.csv.gz"
        path.write_bytes(gzip.compress(re.sub(r"(?<=MHz\]: )\d+", str(clock), text).encode()))
        run = wb.load(path)
        assert faults(run) == []
        for chip, results in upstream["default_setup"].items():
            ops = run.ops[run.ops["device"] == int(chip)]
            in_time = sorted(results["ops"], key=lambda op: op["fw_start_cycle"])
            for (_, op), each in zip(ops.iterrows(), in_time, strict=True):
                assert_same(op, each, clock)
            assert ops["replay"].fillna(-1).tolist() == [op.get("trace_id_count", -1) for op in in_time]
            for each in results.get("dispatch_ops", []):
                op = ops.set_index("program_id").loc[each["workers_runtime_id"]]
                assert op["dispatch_ns"] == pytest.approx(
                    each["dispatch_total_cq_cmd_op_time"] * 1000 / clock
                )
                assert op["go_wait_ns"] == pytest.approx(each["dispatch_go_send_wait_time"] * 1000 / clock)
        loops = {
            "Tensix CQ Dispatch": ["CQ-DISPATCH"],
            "Tensix CQ Prefetch": ["CQ-PREFETCH", "KERNEL-MAIN-HD"],
        }
        for key, figures in upstream.get("test_dispatch_cores", {}).get("0", {}).get("analyses", {}).items():
            zones = run.zones[run.zones["zone"].isin(loops[key])]
            assert set(zones["role"]) == {key.split()[-1].lower()}
            assert (len(zones), (zones["end_cycle"] - zones["start_cycle"]).sum()) == (
                figures["Count"],
                figures["Sum"],
            )


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("genA_2023/circular_trace_order.csv", [("impossible_timing", 2), ("lost_markers", 4)]),
        ("genA_2023/full_buffer_nc_risc.csv", [("lost_markers", 1), ("lost_markers", 2)]),
        ("genA_2023/full_buffer_nc_b_t0_t1_t2_risc.csv", [("lost_markers", 5), ("lost_markers", 5)]),
        ("genA_2023/wormhole_multi_core.csv", [("lost_markers", 56 * 5), ("lost_markers", 56 * 5 * 14)]),
        ("genA_2023/missing_all_defualt_markers.csv", [("no_device_data", 0)]),
        ("genA_2023/missing_BRISC.csv", []),
        ("genB_converted/add_two_ints.12col_swapped.csv", [("impossible_timing", 16)]),
    ],
)
def test_damaged_samples_say_what_is_wrong(shared, name, damage):
    assert faults(wb.load(shared / "device" / name)) == damage


def test_hardware_counters_are_decoded(shared):
    events = wb.load(shared / "device/genG_2026/wh_counters/instrn-mm-1.csv").table("events")
    assert events["counter"].nunique() == 59
    assert events.loc[0, ["counter", "count", "counted_cycles"]].tolist() == [
        "CFG_INSTRN_AVAILABLE_0",
        24,
        3613,
    ]
    assert json.loads(events["meta"][0])["value"] == 24


@pytest.mark.parametrize("by", ["op", "zone"])
def test_three_real_repeats_a_side_give_a_tested_verdict(shared, by):
    dram, core = (wb.load_all(shared / "device/genG_2026/bh_noc" / f"{side}-4096-*") for side in "AC")
    table = wb.compare(dram, core, by=by).table
    assert table["tested"].all()
    assert "faster" in set(table["verdict"])
