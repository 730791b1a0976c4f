import json
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.captures import llm, passes, strays, write_capture
from tests.compare_runs import op, run_of, timed
from workbench import store
from workbench.analysis.history import narrow
from workbench.analysis.history.tracking import tracked
from workbench.analysis.workloads import by_workload
from workbench.views import workloads
from workbench.views.catalog import pages_of

# Some are sizes of one model, and the two BERTs even have the same ops.
MODELS = {f"net{letter}": 32 * k for k, letter in enumerate("abcdefghijklmn", 1)}
MODELS |= {
    "llama_7": 640,
    "llama_13": 672,
    "llama_70": 704,
    "vit_b8": 736,
    "bert_base": 768,
    "bert_cased": 768,
}
SLOWED = ("netc", "llama_13", "bert_cased")


def write_night(folder, day, slowed=(), models=MODELS):
    rng, stamp = np.random.default_rng(day), f"2026_01_{day:02}_02_00_00"
    for name, size in models.items():
        times = np.linspace(20e3, 90e3, 12) * rng.lognormal(0, 0.004, 12) * (1.06 if name in slowed else 1)
        write_capture(folder / name / "reports" / stamp / f"ops_perf_results_{stamp}.csv", times, size=size)
    return folder


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    root = tmp_path_factory.mktemp("nights")
    return [write_night(root / f"night{day}", day, SLOWED * (day == 3)) for day in (1, 2, 3)]


@pytest.mark.parametrize("against", ["folder", "store"])
def test_one_check_names_the_slower_models_of_a_night(nights, tmp_path, cli, against):
    baseline = nights[0]
    if against == "store":
        baseline = tmp_path / "store"
        assert cli("record", nights[0], "--store", baseline)[0] == 0

    code, out, _ = cli("check", nights[2], "--baseline", baseline, "--format", "json")

    assert code == 1
    assert {each["run"] for each in json.loads(out)["checks"] if each["status"] == "fail"} == set(SLOWED)
    assert cli("check", nights[1], "--baseline", baseline, "--strict")[0] == 0


def test_a_comparison_has_a_row_per_model_and_lists_those_on_one_side(tmp_path, cli):
    before = write_night(tmp_path / "a", 1, models={"bert": 32, "vit": 64, "old": 96})
    after = write_night(tmp_path / "b", 2, ["vit"], {"bert": 32, "vit": 64, "new": 96})

    table = wb.compare(wb.load_all(before), wb.load_all(after)).table
    out = cli("compare", before, after)[1]

    assert table[["name", "verdict"]].values.tolist() == [
        ["vit", "slower"],
        ["bert", "unchanged"],
        ["new", "added"],
        ["old", "removed"],
    ]
    assert table["ratio"][0] == pytest.approx(1.06, abs=0.005)
    assert "1 of 2 models got slower: vit" in out and "What changed in vit?" in out and "in bert?" not in out


def test_a_summary_of_many_models_has_a_row_for_each(tmp_path):
    page, subject = next(pages_of(wb.load_all(write_night(tmp_path, 1, ["vit"], {"bert": 32, "vit": 64}))))

    table = page.records(subject)
    assert table["model"].tolist() == ["vit", "bert"]
    assert table["kernel_ns"].tolist() == pytest.approx([1.06 * 660e3, 660e3], rel=0.005)
    assert (table["latency_ns"] - table["kernel_ns"]).tolist() == [11 * 600] * 2


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"bert_1.csv": 32, "bert_2.csv": 32}, ["bert"]),
        ({"bert_1.csv": 32, "bert_8.csv": 64}, ["bert_1", "bert_8"]),
        ({"run1/bert.csv": 32, "run1/vit.csv": 64, "run2/bert.csv": 32}, ["bert", "vit"]),
        ({"bert/ops_perf_results.csv": 32, "vit/ops_perf_results.csv": 64}, ["bert", "vit"]),
        ({"bert_2026_01_05.csv": 32, "bert_4f9a0c1e.csv": 32}, ["bert"]),
        (
            {"bert_run1.csv": 32, "bert_run2.csv": 64},
            ["bert (6 ops, 1x1x32x32)", "bert (6 ops, 1x1x64x32)"],
        ),
    ],
)
def test_names_drop_what_changes_by_the_night_and_unlike_runs_stay_apart(tmp_path, files, names):
    for file, size in files.items():
        write_capture(tmp_path / file, [1000] * 6, size=size)

    assert list(by_workload(wb.load_all(tmp_path))) == names


def as_first_released(run, name, day):
    """As that release recorded a run in which it found no passes: the sum of the file, and no phase."""
    kept = tracked(run, benchmark=name, commit=f"c{day}")
    table = kept.measurements.head(1).assign(value=run.ops["kernel_ns"].sum())
    meta = {key: value for key, value in kept.meta.items() if key not in ("phase", "workload", "derivation")}
    return replace(kept, tables={**kept.tables, "measurements": table}, meta=meta)


def test_an_old_store_shows_no_step_where_passes_are_now_found(tmp_path):
    runs = [run_of(*passes(3, layers=4, scale=1 + day / 1e4), *strays(3)) for day in range(16)]
    store.record(tmp_path, [as_first_released(run, "net", day) for day, run in enumerate(runs[:8])])
    store.record(tmp_path, [tracked(run, benchmark="net") for run in runs[8:]])

    history = narrow(store.load_runs(tmp_path))

    assert history.steps.empty
    assert history.series["net"].values.tolist() == pytest.approx([1e6] * 16, rel=0.002)


def test_a_series_recorded_under_its_files_name_goes_on(tmp_path, cli):
    first, second = (write_night(tmp_path / f"night{day}", day, models={"bert": 32}) for day in (1, 2))
    old = as_first_released(wb.load(first), "model", 1)
    store.record(tmp_path / "store", [old])

    assert (
        "had been recorded before" in cli("record", first, "--store", tmp_path / "store", "--commit", "c1")[1]
    )
    cli("record", second, "--store", tmp_path / "store")

    assert [run.measurements["benchmark"][0] for run in store.load_runs(tmp_path / "store")] == ["model"] * 2


def test_history_follows_each_phase_and_its_latency():
    runs = [llm(decode=(1 if day < 8 else 1.5) + day / 1e4) for day in range(16)]

    steps = narrow([replace(run, name="llm") for run in runs]).steps

    assert steps["benchmark"].unique().tolist() == ["llm: PERF_DECODE"]
    assert steps["ratio"].tolist() == pytest.approx([1.5] * len(steps), abs=0.01)


def test_a_series_stays_with_its_phase_when_another_grows_longer():
    runs = [llm(decode=1 if day < 8 else 9) for day in range(16)]

    assert set(narrow(runs).series["run"].values) == {5e6}


@pytest.mark.parametrize(("ratio", "status"), [(1.025, "warning"), (1.06, "fail")])
def test_among_many_models_a_total_must_move_further_than_they_scatter(ratio, status):
    def night(ratios):
        return [
            replace(timed(np.linspace(2e4, 9e4, 12) * each), name=f"net{chr(97 + k)}")
            for k, each in enumerate(ratios)
        ]

    result = wb.check(night([ratio, *np.linspace(0.988, 1.012, 11)]), baseline=night([1] * 12))

    assert result.table.set_index(["check", "run"])["status"]["speed", "neta"] == status


def test_models_from_far_apart_are_named_by_no_path_and_no_user(monkeypatch):
    monkeypatch.setenv("HOME", "/home/alice")

    def names(*folders):
        runs = [
            run_of(op(f"Op{n}"), name="ops_perf_results", path=f"{folder}/ops_perf_results.csv")
            for n, folder in enumerate(folders)
        ]
        return set(workloads.models(runs).table["model"])

    assert names("/home/alice/runs/bert", "/mnt/nightly/clip") == {"bert", "clip"}
    assert names("/home/alice", "/home/bob/clip") == {"model", "clip"}


def test_repeats_in_folders_of_their_own_are_one_model_beside_another(tmp_path):
    for name in ("first", "second", "third"):
        write_capture(tmp_path / name / "ops_perf_results.csv", [1e4] * 3)
    write_capture(tmp_path / "bert.csv", [1e4] * 9, size=64)

    assert workloads.overview(wb.load_all(tmp_path)).finding.startswith("2 models in 4 runs.")
