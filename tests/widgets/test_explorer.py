"""The explorer without a browser: the messages that its front end sends, and what it then holds."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import workbench as wb
from data.generators.ops import model_rows, write_report
from tests.builders import op
from tests.device_logs import launch, write_log
from workbench.files import asset
from workbench.views import ops as ops_views
from workbench.views.view import Tab, View

DEMO = asset("data")
HOSTILE = "</script><img src=x onerror=alert(1)>$a$'\""


def send(widget, **message):
    widget._handle_custom_msg(message, [])


def pick(explorer, name, action="open"):
    names = [line["name"] for line in explorer._picker.lines]
    send(explorer._picker, action=action, line=names.index(name), ticked=True)


def set_filter(explorer, name, value):
    explorer._filters.controls[name].value = (value,)


def open_tab(explorer, label):
    explorer._main.tabs.value = label


def opened_op(explorer):
    return explorer._op.shown[0][1]


def small_report(path, **microseconds):
    """An op of each name with that kernel time. The first is on line 2."""
    return write_report(path, [op(name, 1000 * time) for name, time in microseconds.items()])


def reproduced(explorer, monkeypatch):
    """The views that the explorer's code shows when it is run afresh."""
    views = []
    monkeypatch.setattr(wb, "show", lambda view, subject, **options: views.append(view(subject, **options)))
    exec(explorer.code, {})
    return views


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pair(tmp_path):
    small_report(tmp_path / "runs" / "after.csv", Matmul=100, Softmax=90, Tilize=10)
    small_report(tmp_path / "runs" / "before.csv", Matmul=100, Softmax=30, Tilize=10)
    return wb.explore("runs")


@pytest.fixture
def model(tmp_path):
    return wb.explore(write_report(tmp_path / "model.csv", model_rows(layers=2, devices=2, noise=0)))


def test_the_picker_lists_kind_date_chip_and_total(tmp_path):
    small_report(tmp_path / "ops_perf_results_2025_03_04_05_06_07.csv", Matmul=100, Softmax=30)

    (line,) = wb.explore(tmp_path)._picker.lines

    assert line["cells"] == ["ops report", "2025-03-04 05:06", "Wormhole", "130.0 µs"]


def test_a_filter_holds_across_tabs_and_reaches_pandas(model):
    set_filter(model, "region", "encoder / mlp")
    set_filter(model, "op", "MatmulDeviceOperation")
    open_tab(model, "All ops")

    assert model.view.table["kernel_ns"].tolist() == [98_000, 64_000] * 2
    assert model.selection["kernel_ns"].tolist() == [98_000, 64_000] * 2


def test_the_device_filter_tells_the_straggler(model):
    set_filter(model, "op", "SoftmaxDeviceOperation")
    totals = []
    for device in (0, 1):
        set_filter(model, "device", device)
        totals.append(model.selection["kernel_ns"].sum())

    assert totals == [2 * 262_000, 2 * 366_800]


def test_filters_that_no_op_passes_say_so_and_can_be_undone(model):
    set_filter(model, "region", "stem")
    set_filter(model, "op", "SoftmaxDeviceOperation")
    assert "No op passes the filters" in model._main.words.value

    set_filter(model, "region", None)
    assert (len(model.selection), model._filters.controls["region"].label) == (2, "all")


def test_a_new_view_is_a_tab_computed_once_and_its_failure_stays_in_the_panel(tmp_path, monkeypatch):
    calls = []

    def count(run, *, times):
        calls.append(times)
        return View("How many?", f"{len(run.ops) * times} ops.")

    tabs = [
        Tab("Count", count, lambda _: {"times": [1, 2]}),
        Tab("Broken", lambda run: 1 / 0),
        Tab("Unfed", count, applies=lambda _: False),
    ]
    monkeypatch.setattr(ops_views, "PAGE", replace(ops_views.PAGE, tabs=tabs))
    explorer = wb.explore(small_report(tmp_path / "run.csv", Matmul=1, Softmax=1))
    assert (explorer._main.tabs.options, calls) == (("Overview", "Count", "Broken"), [])

    for label in ("Count", "Broken"):
        open_tab(explorer, label)
    assert "ZeroDivisionError" in explorer._main.words.value
    open_tab(explorer, "Count")
    explorer._main.controls.children[0].index = 1

    assert (explorer.view.finding, calls) == ("4 ops.", [1, 2])


def test_a_bad_path_is_reported_while_the_rest_works(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "notes.txt").write_text("hello")
    small_report(tmp_path / "runs" / "run.csv", Matmul=100)

    explorer = wb.explore("missing.csv", "runs")

    assert "missing.csv: no such file" in explorer._unread.value
    assert "notes.txt: not a known format" in explorer._passed_over.value
    assert explorer.selection["op"].tolist() == ["Matmul"]


def test_with_nothing_read_a_typed_path_opens(tmp_path):
    explorer = wb.explore("missing.csv")
    with pytest.raises(wb.WorkbenchError, match=r"missing\.csv: no such file"):
        explorer.selection  # noqa: B018

    explorer._path.value = str(small_report(tmp_path / "run.csv", Matmul=100))

    assert (explorer._unread.value, len(explorer.selection)) == ("", 1)


def test_a_click_on_a_group_opens_its_longest_op(model):
    send(model._main.chart, click={"op": "MatmulDeviceOperation", "category": "Compute"})

    assert opened_op(model).finding == "It takes 168.0 µs."


def test_a_click_follows_the_search_and_the_sort(model):
    open_tab(model, "All ops")
    table = model._main.table
    send(table, search="MATMUL")
    send(table, sort=table.page["titles"].index("kernel"), descending=False)
    send(table, click=0)

    assert table.page["found"] == 2 * 6 + 1
    assert opened_op(model).finding == "It takes 29.0 µs."


def test_an_op_outside_the_window_still_opens(model, monkeypatch):
    send(model._main.chart, click={"row": 1})

    assert opened_op(model).title == "PermuteDeviceOperation, ID 3"
    assert reproduced(model, monkeypatch)[-1].title == "PermuteDeviceOperation, ID 3"


def test_zooming_fetches_the_ops_of_the_range_without_the_file(tmp_path):
    path = write_report(tmp_path / "long.csv", model_rows(layers=500, passes=1, noise=0))
    explorer = wb.explore(path)
    path.unlink()
    open_tab(explorer, "Timeline")

    def marks():
        (table,) = json.loads(explorer._main.chart.drawing["chart"])["tables"].values()
        return pd.DataFrame(**table)

    assert marks()["calls"].max() > 1
    send(explorer._main.chart, zoom={"start_ms": [0.1, 0.5]})
    assert marks()["kernel_ns"].tolist() == [410_000, 19_000, 88_000]
    send(explorer._main.chart, zoom=None)
    assert marks()["calls"].sum() == 500 * 14 + 5


def test_a_comparison_opens_the_slower_op_on_both_sides(pair):
    pick(pair, "before", "baseline")
    assert pair._picker.hint == "Now tick a candidate."
    pick(pair, "after", "candidate")
    send(pair._main.table, click=0)

    assert pair.selection.query("verdict == 'slower'")["delta"].tolist() == [60_000]
    assert opened_op(pair).finding == "It takes 90.0 µs."
    pair._op.side.value = "baseline"
    assert opened_op(pair).finding == "It takes 30.0 µs."


def test_ticked_folders_are_repeats_and_the_code_reproduces_the_filtered_comparison(monkeypatch):
    explorer = wb.explore(DEMO / "ops")
    pick(explorer, "synthetic_baseline", "baseline")
    pick(explorer, "synthetic_candidate", "candidate")
    set_filter(explorer, "op", "LayerNorm")

    slower = explorer.selection.query("verdict == 'slower'")
    assert (len(explorer.selection), len(slower), slower["tested"].all()) == (12, 6, True)
    pd.testing.assert_frame_equal(reproduced(explorer, monkeypatch)[-1].table, explorer.view.table)


def test_runs_that_cannot_be_compared_say_why_and_the_picker_goes_on(tmp_path):
    explorer = wb.explore(small_report(tmp_path / "run.csv", Matmul=100), DEMO / "xla")
    pick(explorer, "run", "baseline")
    pick(explorer, explorer._picker.lines[-1]["name"], "candidate")
    assert "Cannot compare different kinds" in explorer._status.value

    pick(explorer, "run")
    assert (explorer._status.value, len(explorer.selection)) == ("", 1)


def test_the_export_holds_what_is_shown_and_overwrites_nothing(pair, tmp_path):
    (tmp_path / "before.html").write_text("mine")
    set_filter(pair, "op", "Softmax")
    open_tab(pair, "Timeline")
    send(pair._main.table, click=0)
    pair._export(None)
    pair._every_tab.value = True
    pair._export(None)

    shown, whole = ((tmp_path / f"before-{number}.html").read_text() for number in (2, 3))
    assert (tmp_path / "before.html").read_text() == "mine"
    assert all(text in shown for text in ("op: Softmax", "When does each op run?", "Softmax, ID 3"))
    assert ("What does each op take?" in shown, "What does each op take?" in whole) == (False, True)


def test_names_stay_text(tmp_path, monkeypatch):
    explorer = wb.explore(small_report(tmp_path / "<b>'run.csv", **{HOSTILE: 100, "Matmul": 1}))
    set_filter(explorer, "op", HOSTILE)
    send(explorer._main.table, click=0)

    texts = [explorer._main.lead, explorer._main.words, explorer._op.panel.words, explorer._code]
    assert all("&lt;img" in each.value and "<img" not in each.value for each in texts)
    assert reproduced(explorer, monkeypatch)[-1].title == f"{HOSTILE}, ID 2"


def test_every_tab_of_every_kind_of_demo_data_draws_and_is_reproduced(monkeypatch):
    explorer = wb.explore()
    groups = {(group.runs[0].kind, group.whole): group for group in explorer._shelf.groups()}
    assert len(groups) == 6

    for group in groups.values():
        explorer._picker.choose(group.runs if group.whole else group.runs[:1])
        assert reproduced(explorer, monkeypatch)[-1].finding == explorer.view.finding
        assert len(explorer.selection)
        for label in explorer._main.tabs.options:
            open_tab(explorer, label)
            assert "wb-error" not in explorer._main.words.value + explorer._main.status.value


def test_from_the_op_that_got_slower_to_the_core_that_holds_it_up(tmp_path):
    for name, slow_core_ns in (("before", 1_000), ("after", 5_000)):
        report = [
            op("Matmul", 2_000, GLOBAL_CALL_COUNT=1024),
            op("Softmax", slow_core_ns, GLOBAL_CALL_COUNT=2048),
        ]
        write_report(tmp_path / name / "ops_perf_results.csv", report)
        write_log(
            tmp_path / name,
            launch(100, 2_100, call=1024),
            launch(3_000, 4_000, call=2048),
            launch(3_000, 3_000 + slow_core_ns, call=2048, core=(2, 1)),
        )
    explorer = wb.explore("before", "after")
    pick(explorer, "before/ops_perf_results", "baseline")
    pick(explorer, "after/ops_perf_results", "candidate")
    send(explorer._main.table, click=0)
    explorer._op.panel.tabs.value = "Core grid"

    assert explorer._op.panel.tabs.options == ("Op", "Core timeline", "Core grid")
    assert opened_op(explorer).table[["core_x", "kernel_ns"]].to_numpy().tolist() == [[2, 5_000], [1, 1_000]]


def test_an_op_of_a_public_device_log_opens_on_its_cores(shared):
    explorer = wb.explore(shared / "device" / "genA_2023" / "grayskull_new_header.csv")
    send(explorer._main.table, click=0)
    explorer._op.panel.tabs.value = "Core grid"

    assert len(opened_op(explorer).table) == 108
    assert "Op 2" in opened_op(explorer).finding
