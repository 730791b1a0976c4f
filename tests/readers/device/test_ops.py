import pandas as pd
import pytest

import workbench as wb
from tests.device_logs import command, dispatched, faults, launch, log_of, marker, write_log, zone


def test_an_op_spans_its_cores_and_the_clock_sets_the_unit(tmp_path):
    run = log_of(
        tmp_path,
        launch(100, 300, call=1024),
        launch(120, 250, call=1024, risc="TRISC_1"),
        launch(150, 550, call=1024, core=(2, 1), risc="NCRISC"),
        launch(600, 700, call=2048),
        mhz=500,
    )
    first, second = (op for _, op in run.ops.iterrows())

    assert first[["kernel_ns", "fw_ns", "brisc_ns", "trisc1_ns", "cores"]].tolist() == [900, 940, 400, 260, 2]
    assert first[["core_min_ns", "core_mean_ns", "core_max_ns"]].tolist() == [400, 600, 800]
    assert first[["last_core_x", "last_risc", "start_spread_ns"]].tolist() == [2, "NCRISC", 100]
    assert first[["gap_ns", "erisc_ns", "cb_wait_ns", "dispatch_ns"]].isna().all()
    assert second["gap_ns"] == 100
    assert run.table("core_spans").query("row == 1")["gap_ns"].tolist() == [600]


def test_chips_keep_their_own_clocks(tmp_path):
    rows = [
        launch(base + start, base + start + 100, chip=chip, call=program * 1024 + chip)
        for chip, base in ((0, 10**12), (1, 500))
        for program, start in ((1, 0), (2, 130 + chip))
    ]
    ops = log_of(tmp_path, *rows).ops

    assert ops["op"].tolist() == ["Op 1", "Op 2", "Op 1", "Op 2"]
    assert ops["gap_ns"].fillna(-1).tolist() == [-1, 30, -1, 31]


def test_launches_without_an_id_are_joined_by_time_when_ops_use_different_cores(tmp_path):
    a, b = (1, 1), (2, 1)
    rows = [
        launch(100, 200, core=a),
        launch(105, 220, core=b),
        launch(400, 450, core=a),
        launch(600, 690, core=b),
    ]
    ops = log_of(tmp_path, *rows).ops

    assert ops[["kernel_ns", "cores"]].to_numpy().tolist() == [[120, 2], [50, 1], [90, 1]]
    assert ops["call_id"].isna().all()


def test_cores_launched_one_by_one_are_one_op(tmp_path):
    rows = [launch(t + 100 * x, t + 100 * x + 20, core=(x, 1)) for t in (0, 5000) for x in (1, 2, 3)]
    assert log_of(tmp_path, *rows).ops["cores"].tolist() == [3, 3]


def test_a_repeated_id_is_a_replay_even_without_trace_ids(tmp_path):
    rows = [launch(t, t + 50 + x, core=(x, 1), call=1024) for t in (100, 300, 500) for x in (1, 2)]
    ops = log_of(tmp_path, *rows).ops
    assert ops[["op", "kernel_ns", "cores"]].to_numpy().tolist() == [["Op 1", 52, 2]] * 3


def test_rows_that_lost_their_trace_id_stay_with_their_replay(tmp_path):
    rows = [
        launch(t, t + 50, call=1024, replay=n) + launch(t, t + 70, call=1024, core=(2, 1))
        for n, t in ((1, 100), (2, 300))
    ]
    ops = log_of(tmp_path, *rows).ops
    assert ops[["replay", "kernel_ns", "cores"]].to_numpy().tolist() == [[1, 70, 2], [2, 70, 2]]


def test_a_trace_only_log_has_an_op_for_each_replay(tmp_path):
    place = {"risc": "TENSIX_RISC_AGG"}
    rows = [
        zone("TRACE-FW", t, t + 90, replay=t, **place)
        + zone("TRACE-KERNEL", t + 5, t + 85, replay=t, **place)
        for t in (1, 200)
    ]
    assert log_of(tmp_path, *rows).ops[["op", "kernel_ns"]].to_numpy().tolist() == [["Trace 0", 80]] * 2


def test_an_unknown_processor_counts_too(tmp_path):
    ops = log_of(tmp_path, launch(100, 200), launch(110, 260, risc="VPU_3")).ops
    assert ops[["kernel_ns", "last_risc"]].to_numpy().tolist() == [[160, "VPU_3"]]


def test_a_users_zone_named_like_a_kernel_is_no_launch(tmp_path):
    run = log_of(tmp_path, launch(100, 200), zone("MY-KERNEL", 110, 150), zone("inner", 120, 130))
    assert run.ops["kernel_ns"].tolist() == [100]
    assert run.zones[["self_ns", "depth", "row"]].to_numpy().tolist() == [
        [20, 0, 0],
        [60, 1, 0],
        [30, 2, 0],
        [10, 3, 0],
    ]


def test_totals_and_timestamps_belong_to_their_op(tmp_path):
    place = {"risc": "TRISC_0", "call": 1024}
    total = [marker("CB-COMPUTE-WAIT-FRONT", "ZONE_TOTAL", 90, data=30, core=(x, 1), **place) for x in (1, 2)]
    rows = [launch(100, 200, core=(x, 1), **place) for x in (1, 2)]
    run = log_of(tmp_path, *rows, total, marker("tick", "TS_DATA", 150, data=2**64 - 1, **place), mhz=500)
    events = run.table("events")

    assert run.ops["cb_wait_ns"].tolist() == [120]
    assert events["total_ns"].dropna().tolist() == [60, 60]
    assert events.query("event == 'tick'")[["data", "row"]].astype(object).to_numpy().tolist() == [
        [2**64 - 1, 0]
    ]


def test_events_of_a_log_that_was_overwritten_are_refused(tmp_path):
    run = log_of(tmp_path, launch(100, 200), marker("tick", "TS_DATA", 150))
    write_log(tmp_path, launch(100, 200), marker("tick", "TS_DATA", 170))
    with pytest.raises(wb.WorkbenchError, match="changed since it was loaded"):
        run.table("events")


@pytest.mark.parametrize(
    ("name", "risc", "role"),
    [
        ("CQ-DISPATCH", "NCRISC", "dispatch"),
        ("CQ-DISPATCH-SLAVE", "NCRISC", "dispatch"),
        ("CQ-DISPATCH:3:CQ_DISPATCH_CMD_WAIT", "ERISC", "dispatch"),
        ("CQ-PREFETCH", "ERISC", "prefetch"),
        ("KERNEL-MAIN-HD", "NCRISC", "prefetch"),
    ],
)
def test_a_dispatch_core_is_no_worker_even_if_it_logs_a_kernel(tmp_path, name, risc, role):
    other = {"core": (9, 9), "risc": risc, "call": 1024}
    run = log_of(
        tmp_path, launch(100, 200, call=1024), launch(20, 9000, **other), zone(name, 30, 40, **other)
    )

    assert run.ops[["kernel_ns", "cores"]].to_numpy().tolist() == [[100, 1]]
    assert run.zones.query("core_x == 9")["role"].tolist() == [role] * 3
    assert faults(run) == []


def test_every_replay_gets_its_own_dispatch_times(tmp_path):
    # The dispatcher is a whole replay ahead, and knows only 16 bits of the program's number.
    call = (2**16 + 5) << 10
    run = log_of(
        tmp_path,
        dispatched(5, 100, 110, 300, go_opened=90, go=700),
        dispatched(5, 310, 320, 650, go_opened=710, go=2100),
        launch(800, 2000, call=call, replay=1),
        launch(2200, 3400, call=call, replay=2),
    )
    assert run.ops[["dispatch_ns", "go_wait_ns"]].to_numpy().tolist() == [[200, 610], [340, 1390]]


def test_a_go_signal_that_launches_no_op_shifts_nothing(tmp_path):
    spare = command("CMD_SEND_GO_SIGNAL", 10, 15, 30, loop="CQ-DISPATCH-SUBORDINATE", risc="NCRISC")
    run = log_of(
        tmp_path, spare, dispatched(1, 100, 110, 300, go_opened=90, go=700), launch(800, 900, call=1024)
    )
    assert run.ops["go_wait_ns"].tolist() == [610]


def test_the_counter_may_wrap_within_an_op(tmp_path):
    run = log_of(tmp_path, launch(2**44 - 100, 50, call=1024), launch(200, 300, call=2048))
    assert run.ops[["kernel_ns", "gap_ns"]].fillna(-1).to_numpy().tolist() == [[150, -1], [100, 150]]
    assert "wrapped" in run.notes[0]


def test_ops_need_no_zones(tmp_path):
    run = log_of(tmp_path, launch(100, 200))
    assert isinstance(run.tables["ops"], pd.DataFrame)
    assert callable(run.tables["zones"])
