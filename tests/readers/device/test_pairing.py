"""Planted zones come back, however the rows are ordered, lost and cut into batches."""

import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.device_logs import dispatched, faults, launch, marker, text_of
from workbench.model.errors import NothingToShow
from workbench.readers import source
from workbench.readers.device import markers
from workbench.views.device import PAGE

LANES = [(0, (1, 1), "BRISC"), (0, (1, 1), "NCRISC"), (0, (2, 1), "BRISC"), (1, (1, 1), "BRISC")]
forests = st.recursive(
    st.just([]), lambda inner: st.lists(st.tuples(st.sampled_from("abc"), inner), max_size=3), max_leaves=8
)
launches = st.lists(st.lists(forests, min_size=1, max_size=3), min_size=1, max_size=len(LANES))
sizes = st.tuples(st.integers(300, 3000), st.integers(1, 60))


def plant(lanes, *, recursive, with_ids=True):
    """Each zone as (chip, core, risc, name, start, end, depth, call)."""
    zones = []

    def grow(forest, lane, depth, call, clock):
        for name, inner in forest:
            start = next(clock)
            grow(inner, lane, depth + 1, call, clock)
            zones.append(
                (
                    *lane,
                    name if recursive or "-" in name else f"{name}{depth}",
                    start,
                    next(clock),
                    depth,
                    call,
                )
            )

    for lane, own in zip(LANES, lanes, strict=False):
        for number, forest in enumerate(own, 1):
            whole = [(f"{lane[2]}-FW", [(f"{lane[2]}-KERNEL", forest)])]
            grow(whole, lane, 0, number * 1024 * with_ids, count(number * 10_000, 3))
    return zones


def rows_of(zones, lost=()):
    return [
        marker(name, kind, time, chip=chip, core=core, risc=risc, call=call)
        for index, (chip, core, risc, name, start, end, _, call) in enumerate(zones)
        for kind, time in (("ZONE_START", start), ("ZONE_END", end))
        if (index, kind) not in lost
    ]


def load(content, block_bytes=2**20, part_markers=2**16):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(source, "CHUNK_BYTES", block_bytes),
        patch.object(markers, "PART_MARKERS", part_markers),
        patch.object(markers, "SPOOL_BYTES", 500),
    ):
        path = Path(folder) / "log.csv"
        path.write_bytes(content)
        run = wb.load(path)
        for name in run.tables:
            run.table(name)
        return run


def found(run):
    return {
        (z.device, (z.core_x, z.core_y), z.risc, z.zone, z.start_cycle, z.end_cycle, z.depth)
        for z in run.zones.itertuples()
    }


@settings(max_examples=30)
@given(launches, st.booleans(), st.randoms(use_true_random=True), sizes)
def test_every_zone_comes_back_with_its_depth(lanes, with_ids, draw, size):
    zones = plant(lanes, recursive=True, with_ids=with_ids)
    rows = rows_of(zones)
    draw.shuffle(rows)

    run = load(text_of(rows).encode(), *size)

    assert found(run) == {zone[:7] for zone in zones}
    assert faults(run) == []
    assert len(run.ops) == len({(zone[0], zone[4] // 10_000) for zone in zones})
    assert run.zones["self_ns"].sum() == sum(zone[5] - zone[4] for zone in zones if zone[6] == 0)


@settings(max_examples=30)
@given(launches, st.sampled_from(["ZONE_START", "ZONE_END"]), st.randoms(use_true_random=True), sizes)
def test_a_lost_marker_costs_only_its_own_zone(lanes, kind, draw, size):
    zones = plant(lanes, recursive=False)
    lost = {(index, kind) for index, zone in enumerate(zones) if zone[6] and draw.random() < 0.3}
    rows = rows_of(zones, lost)
    draw.shuffle(rows)

    run = load(text_of(rows).encode(), *size)

    assert {zone[:6] for zone in found(run)} == {z[:6] for i, z in enumerate(zones) if (i, kind) not in lost}
    assert faults(run) == [("lost_markers", len(lost))] * bool(lost)


@settings(max_examples=30)
@given(launches, st.randoms(use_true_random=True), sizes)
def test_whatever_is_lost_no_end_is_invented_and_every_marker_is_counted(lanes, draw, size):
    zones = plant(lanes, recursive=True)
    lost = {
        (i, kind) for i in range(1, len(zones)) for kind in ("ZONE_START", "ZONE_END") if draw.random() < 0.25
    }
    rows = rows_of(zones, lost)
    draw.shuffle(rows)

    run = load(text_of(rows).encode(), *size)

    starts = {(*z[:4], z[4]) for i, z in enumerate(zones) if (i, "ZONE_START") not in lost}
    ends = {(*z[:4], z[5]) for i, z in enumerate(zones) if (i, "ZONE_END") not in lost}
    paired = found(run)
    assert all((*z[:4], z[4]) in starts and (*z[:4], z[5]) in ends for z in paired)
    assert all(z[4] // 10_000 == z[5] // 10_000 for z in paired)
    own = [z for z in paired if "-" not in z[3]]
    assert not any(a[:3] == b[:3] and a[4] < b[4] < a[5] < b[5] for a in own for b in own)
    assert 2 * len(paired) + sum(n for fault, n in faults(run) if fault == "lost_markers") == len(rows)


SOUND = text_of(
    launch(1000, 2000, call=1024),
    launch(1000, 2100, call=1024, core=(2, 1), risc="TRISC_0"),
    launch(9000, 9500, call=2048, replay=1),
    marker("CB-COMPUTE-WAIT-FRONT", "ZONE_TOTAL", 1000, call=1024, core=(2, 1), risc="TRISC_0", data=5),
    marker("", "TS_DATA", 1500, call=1024, meta='{"counter type":"A";"ref cnt":4;"value":2}'),
    dispatched(1, 100, 200, 800, go_opened=50, go=900),
    dispatched(2, 810, 8000, 8800, go_opened=910, go=8900),
).encode()
JUNK = [b"", b",", b"\n", b'"', b"-", b"9" * 18, b"9" * 30, b"\xff", b"\0", b"\r", b"nan", b"e99", b" ", b";"]


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.integers(0, len(SOUND)), st.integers(0, 200), st.sampled_from(JUNK)), max_size=5)
)
def test_a_mangled_log_gives_sound_zones_or_a_clear_error(edits):
    content = SOUND
    for at, length, junk in edits:
        content = content[:at] + junk + content[at + length * (length % 2) :]
    try:
        run = wb.select(load(content))
    except wb.WorkbenchError as error:
        assert "log.csv" in str(error)
        return
    assert (run.zones["duration_ns"] >= 0).all()
    assert len(run.zones) == run.meta["zones"]
    for view in (PAGE.overview, *(tab.view for tab in PAGE.tabs)):
        with suppress(NothingToShow):
            assert view(run).finding
