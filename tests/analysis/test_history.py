"""What a history says of planted changes: in single ops, in latency, and to a team that must act."""

from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.compare_runs import op, run_of, table_of
from tests.valid_charts import valid_spec
from workbench.analysis.history import narrow
from workbench.views import history as views

LAYER = [("LayerNorm", 20_000, 32), ("Matmul", 1_000, 64), ("Softmax", 9_000, 96), ("Matmul", 20_000, 128)]


def night(number, slowed=(), gap=1.0, kernels=1.0):
    """Eight layers of 50 µs. In those that are `slowed`, the small matmul takes four times as long."""
    rng = np.random.default_rng(number)
    ops = [
        op(name, kernels * ns * (4 if ns == 1000 and layer in slowed else 1), size, gap_ns=500 * gap)
        for layer in range(8)
        for name, ns, size in LAYER
    ]
    ops = [op("Embedding", 100, 7, gap_ns=0.0), *ops]
    noise = rng.lognormal(0, 0.005, len(ops))
    ops = [each | {"kernel_ns": each["kernel_ns"] * factor} for each, factor in zip(ops, noise, strict=True)]
    return run_of(*ops, name="model", commit=f"c{number}")


def nights(**series):
    return [
        replace(
            table_of({name: values[k] for name, values in series.items()}), meta={"commit": f"abcdef0{k:03}"}
        )
        for k in range(len(next(iter(series.values()))))
    ]


def test_one_slow_matmul_is_found_and_named_though_the_total_is_steady(tmp_path):
    wb.record([night(k, slowed=[5] * (k >= 12)) for k in range(24)], tmp_path)

    found = views.as_data(history := wb.history(tmp_path))

    (event,) = found["events"]
    ((named,),) = [step["ops"] for step in event["steps"]]
    assert (event["regression"], event["first_bad"]) == (True, "c12")
    # After the header and the embedding come five layers of four ops, and a layer norm.
    assert (named["op"], named["id"], named["layer"], named["shapes"]) == ("Matmul", 24, 5, "1x1x64x32")
    assert named["delta_ns"] == pytest.approx(3000, rel=0.02)
    assert {row["series"]: row["status"] for row in found["series"]}["model"] == "op regressed"
    opening = views.overview(history).points[0]
    assert "Matmul (ID 24, in layer 5)" in opening
    assert "of the model's kernel time" in opening
    for view in views.PAGE.views(history):
        assert not isinstance(view, wb.View) or view.chart is None or valid_spec(view.chart)


def test_ops_behind_a_step_of_the_total_are_told_once_and_per_layer():
    history = narrow([night(k, slowed=range(8 * (k >= 6))) for k in range(12)])

    assert history.steps["series"].tolist() == ["model"]
    assert (
        "8 Matmul ops (from ID 4, in each of 8 layers, inputs 1x1x64x32)" in views.overview(history).points[0]
    )


def test_quiet_ops_give_no_step():
    assert narrow([night(k) for k in range(30)]).steps.empty


def test_latency_that_follows_the_kernels_is_no_second_regression():
    history = narrow([night(k, kernels=1 + 0.2 * (k >= 6)) for k in range(12)])

    assert history.steps["metric"].tolist() == ["kernel_ns"]
    assert views.overview(history).finding == "1 new regression in the last 10 commits."


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ({"gap": 11}, "latency moved +38% but kernel time only"),
        ({"kernels": 1.2, "gap": 1}, "kernel time moved +20% but latency only"),
    ],
)
def test_the_headline_says_when_latency_and_kernel_time_disagree(after, words):
    # Six times the gaps are 80 µs more, which is what a fifth of the kernels takes.
    before = {"gap": 6} if "kernels" in after else {}

    history = narrow([night(k, **(after if k >= 6 else before)) for k in range(12)])

    assert len(history.steps) == 1
    assert words in views.overview(history).finding


@pytest.fixture(scope="module")
def year():
    """All slow by 10% at run 10, all double from run 20 to 29 and `a` stays so, and `b` slows at run 55."""
    series = {name: np.ones(60) for name in "abcdefghijklmnopqrst"}
    for name, values in series.items():
        values[10:] *= 1.1
        values[20 : 60 if name == "a" else 30] *= 2
    series["b"][55:] *= 1.05
    return nights(**series)


def test_the_opening_has_what_is_new_and_then_what_costs_most_now(year):
    history = narrow(year)

    opening = views.overview(history)

    assert opening.finding == "1 new regression in the last 10 commits. 2 older regressions are still open."
    new, broad, narrow_ = opening.points
    assert new.startswith("New: slower since abcdef0055 in b +5.0%")
    assert "in 20 of 20 benchmarks" in broad
    assert "in a +100%" in narrow_
    assert "Another 19 got slower at that commit, and recovered" in narrow_
    assert views.regressions(history).table["worst"].tolist() == ["b", "a"]
    assert views.broad_regressions(history).table["benchmarks"].tolist() == [20]
    assert opening.status == "warning"


def test_an_accepted_regression_is_set_apart(year, cli, tmp_path):
    wb.record(year, tmp_path / "store")
    (tmp_path / "store" / "accepted.yaml").write_text(
        "- commit: abcdef0010ffff\n  reason: New firmware\n- {commit: abcdef0055, benchmark: c}\n"
    )
    (tmp_path / "own.yaml").write_text("- {commit: abcdef0020, benchmark: ['a*'], reason: Accuracy}\n")

    history = wb.history(tmp_path / "store")

    assert history.events["first_bad_run"][history.events["regression"]].tolist() == [20, 55]
    assert history.events["reason"].dropna().tolist() == ["New firmware"]
    assert history.states.set_index("series")["status"]["c"] == "accepted"
    assert "Not counted: 1 accepted regression." in views.overview(history).finding
    assert "abcdef0055" in views.overview(history).notes[0]
    code, output, _ = cli("history", "--store", tmp_path / "store", "--accepted", tmp_path / "own.yaml")
    assert (code, "1 older regression is still open" in output, "in a +100%" in output) == (0, True, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("- comit: abc", "Did you mean 'commit'"), ("- reason: x", "needs 'commit'"), (None, "cannot read")],
)
def test_a_bad_file_of_accepted_regressions_is_refused(year, tmp_path, text, cause):
    if text:
        (tmp_path / "accepted.yaml").write_text(text)

    with pytest.raises(wb.WorkbenchError, match=cause):
        narrow(year, accepted=tmp_path / "accepted.yaml")


def test_models_that_take_turns_are_all_still_run():
    runs = [replace(table_of({f"m{k % 15}": 1.0}), meta={"run": str(k)}) for k in range(150)]

    assert narrow(runs).ended == set()


def test_on_the_real_year_an_event_that_was_taken_back_is_no_open_regression(shared):
    runs = wb.load_all(shared / "history" / "ttnn-eltwise-nightly.csv.gz")

    events = views.as_data(narrow(runs, benchmark="[g-l]*"))["events"]

    # In the file nearly every op doubles at this commit, and is back five runs later.
    (event,) = [event for event in events if event["first_bad"].startswith("94d61aeda121")]
    assert len(event["steps"]) > 40
    assert not event["regression"]
    # Only i1 stayed slow, and it had doubled three runs earlier.
    assert any(each["regression"] and each["steps"][0]["benchmark"] == "i1" for each in events)
