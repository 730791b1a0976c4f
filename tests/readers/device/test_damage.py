import gzip

import pytest

import workbench as wb
from tests.device_logs import dispatched, faults, launch, log_of, marker, text_of, zone

CLEAN = text_of(
    launch(10**11, 10**11 + 500, call=1024), launch(10**11 + 900, 10**11 + 1000, call=2048, replay=1)
)
OLDEST = (
    "Chip clock is at 1.2 GHz\n"
    "PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset]\n"
)


def load(tmp_path, content):
    path = tmp_path / "log.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return wb.load(path)


def below_preamble(change):
    preamble, *lines = CLEAN.splitlines()
    return "\n".join([preamble, *map(change, lines), ""])


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("utf-16"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.lower(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,,,\n"),
        CLEAN.replace(",0,1,B", ",0.0,1.0,B"),
        "My capture\n\n" + CLEAN,
        below_preamble(lambda line: ",".join(f'"{cell.strip()}"' for cell in line.split(","))),
        below_preamble(lambda line: ",".join(reversed(line.split(",")))),
    ],
    ids=range(14),
)
def test_a_log_saved_another_way_reads_the_same(tmp_path, content):
    run = load(tmp_path, content)
    assert run.ops[["kernel_ns", "call_id", "replay"]].fillna(0).to_numpy().tolist() == [
        [500, 1024, 0],
        [100, 2048, 1],
    ]
    assert run.notes == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text_of(), "a header but no markers. Usually the program ended before the profiler was read"),
        (text_of("", ",,,"), "a header but no markers"),
        (CLEAN.split("\n")[0], "no header"),
        (CLEAN.split("\n", 1)[1], "no clock above the header"),
        (CLEAN.replace("]: 1000", "]: 0"), "no clock above the header"),
        (CLEAN.replace("time[cycles", "when[cycles"), "line 2: no column 'time"),
        (CLEAN.replace("100000000500", "1.0E+11"), "line 6: '1.0E\\+11' .* rounded by a spreadsheet"),
        (CLEAN.replace("ZONE_", "?"), "line 3: no row has a readable"),
    ],
    ids=range(8),
)
def test_a_log_that_cannot_be_used_says_why(tmp_path, content, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        load(tmp_path, content)


def test_a_lost_end_is_not_invented(tmp_path):
    run = log_of(tmp_path, launch(100, 200, call=1024)[:3], launch(300, 400, call=2048))

    assert run.ops[["kernel_ns", "gap_ns", "coverage_share"]].fillna(-1).to_numpy().tolist() == [
        [-1, -1, 0],
        [100, -1, 1],
    ]
    assert faults(run) == [("lost_markers", 1)]
    assert "1 start without an end (line 5)" in run.notes[0]
    assert run.meta["coverage"] == pytest.approx(6 / 7)


def test_halves_of_two_zones_are_not_paired_across_their_parents(tmp_path):
    halves = [marker("b", "ZONE_START", 120), marker("b", "ZONE_END", 160)]
    run = log_of(tmp_path, launch(100, 200), zone("a", 110, 130), zone("a", 150, 170), halves)
    assert run.zones.query("depth == 2")[["zone", "duration_ns"]].to_numpy().tolist() == [["a", 20]] * 2
    assert faults(run) == [("lost_markers", 2)]


@pytest.mark.parametrize(("zones", "damage"), [(124, []), (125, [("lost_markers", 1)])])
def test_a_full_buffer_is_told_by_its_125_zones(tmp_path, zones, damage):
    run = log_of(tmp_path, launch(100, 9000), *(zone("z", 200 + 10 * i, 205 + 10 * i) for i in range(zones)))
    assert faults(run) == damage


def test_ops_that_were_dispatched_and_never_logged_are_counted(tmp_path):
    sent = [
        dispatched(n, n * 1000, n * 1000 + 10, n * 1000 + 200, go_opened=n * 1000, go=n * 1000 + 300)
        for n in (1, 2, 3)
    ]
    assert faults(log_of(tmp_path, *sent, launch(1400, 1500, call=1024))) == [("lost_markers", 2)]


def test_a_replay_that_lacks_a_core_is_counted(tmp_path):
    first = launch(100, 200, call=1024, replay=1) + launch(100, 200, call=1024, replay=1, core=(2, 1))
    assert faults(log_of(tmp_path, first, launch(300, 400, call=1024, replay=2))) == [("lost_markers", 1)]


@pytest.mark.parametrize(("short", "kernel_ns"), [(4, 100), (10, -1), (45, -1)])
def test_a_cut_last_line_is_noted_and_used_only_if_its_marker_is_whole(tmp_path, short, kernel_ns):
    run = load(tmp_path, CLEAN[:-short])
    assert run.ops["kernel_ns"].fillna(-1).tolist() == [500, kernel_ns]
    assert "cut off (line 10)" in run.notes[0]


def test_a_time_cut_short_in_an_old_log_is_not_read(tmp_path):
    rows = "".join(f"0, 0, 0, BRISC, {timer}, {timer + 5}0000\n" for timer in (1, 2, 3, 4))
    run = load(tmp_path, OLDEST + rows[:-3])
    assert run.zones["zone"].tolist() == ["BRISC-KERNEL"]
    assert "cut off (line 6)" in run.notes[0]


def test_unreadable_rows_are_counted_by_line(tmp_path):
    bad = [
        marker("a,b", "ZONE_START", 120),
        "",
        marker("c", "ZONE_START", "soon"),
        marker("d", "TS_DATA", 5, chip="x"),
    ]
    run = log_of(tmp_path, launch(100, 200), bad)
    assert faults(run) == [("skipped_input", 3)]
    assert "(line 7, 9 and 10)" in run.notes[0]


def test_a_repeated_head_is_passed_over_and_other_text_is_counted(tmp_path):
    run = load(
        tmp_path, CLEAN + text_of(launch(2 * 10**11, 2 * 10**11 + 70, call=3072), "Segmentation fault")
    )
    assert run.ops["kernel_ns"].tolist() == [500, 100, 70]
    assert faults(run) == [("skipped_input", 1)]


@pytest.mark.parametrize("end", [50, 2**45])
def test_an_impossible_kernel_has_no_time(tmp_path, end):
    run = log_of(tmp_path, zone("BRISC-KERNEL", 100, end, call=1024))
    assert run.ops["kernel_ns"].isna().all()
    assert run.zones.empty
    assert ("impossible_timing", 1) in faults(run)
