import json
import shutil

import pytest

from workbench.files import asset

DATA = asset("data")
BASELINE, CANDIDATE = (DATA / "ops" / f"synthetic_{side}" for side in ("baseline", "candidate"))
BEFORE, AFTER = (next(folder.glob("*_1.csv.gz")) for folder in (BASELINE, CANDIDATE))


@pytest.fixture
def as_json(cli):
    def run(*arguments):
        code, output, errors = cli("compare", *arguments, "--format", "json")
        assert (code, errors) == (0, "")
        return json.loads(output, parse_constant=pytest.fail)

    return run


def test_a_folder_and_a_glob_are_repeats(as_json):
    found = as_json(BASELINE, CANDIDATE / "*.csv.gz")

    assert (found["total"]["verdict"], found["total"]["tested"]) == ("faster", True)
    assert [row["changed"] for row in found["rows"] if row["verdict"] == "slower"] == ["cores 32 → 16"] * 6
    assert len(found["replacements"]) == 6


@pytest.mark.parametrize(("style", "heading"), [("text", "What changed"), ("markdown", "## What changed")])
def test_the_answer_comes_first(cli, style, heading):
    code, output, _ = cli("compare", BEFORE, AFTER, "--format", style)

    assert (code, output[: len(heading)]) == (0, heading)
    assert output.index("The candidate is faster") < output.index("fidelity HiFi4 → HiFi2")


def test_a_threshold_and_signposts_narrow_what_counts(as_json):
    found = as_json(
        BEFORE, AFTER, "--start-signpost", "mlp_start", "--end-signpost", "mlp_end", "--threshold", "60%"
    )

    assert [row["verdict"] for row in found["rows"]] == ["unchanged"] * 5


def test_several_candidates_stand_side_by_side(cli):
    others = [next(folder.glob("*_1.csv.gz")) for folder in sorted((DATA / "compare").iterdir())]

    _, output, _ = cli("compare", BEFORE, *others, AFTER)

    assert "synthetic_candidate_1 does best" in output


def test_device_logs_compare_by_op_and_by_zone(as_json, shared):
    sides = [shared / "device" / "genG_2026" / "bh_noc" / name for name in ("A-256-*", "B-4096-*")]

    assert [row["verdict"] for row in as_json(*sides)["rows"]] == ["slower"]
    assert "BRISC-KERNEL on BRISC" in [row["name"] for row in as_json(*sides, "--by", "zone")["rows"]]


def test_xla_results_compare_by_date_and_by_backend(as_json, shared):
    path = shared / "xla" / "v100.jsonl"

    dates, backends = as_json(path), as_json(path, "--backend", "inductor", "--backend", "openxla+dynamo")

    assert dates["baseline"]["runs"] < dates["candidate"]["runs"]
    verdicts = {row["name"]: row["verdict"] for row in backends["rows"]}
    assert verdicts["BERT_pytorch train batch 16"] == "faster"


def test_sweeps_compare_by_status_and_by_time(as_json):
    found = as_json(
        *(DATA / "sweeps" / f"synthetic_add_{side}.json.gz" for side in ("baseline", "candidate"))
    )

    assert {"newly failing", "newly passing"} <= {row["change"] for row in found["statuses"]}
    assert "slower" in {row["verdict"] for row in found["rows"]}


def test_suites_compare_test_by_test(as_json):
    found = as_json(DATA / "ttrt" / "synthetic_good", DATA / "ttrt" / "synthetic_nightly")

    assert [row["name"] for row in found["rows"] if row["verdict"] == "slower"] == ["test_perf_gelu"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BEFORE], "Give a candidate"),
        ([BEFORE, "absent.csv"], "no such file"),
        ([BEFORE, DATA / "xla"], "different kinds of data"),
        ([BEFORE, AFTER, "--threshold", "lots"], "such as 5%"),
        ([BEFORE, AFTER, "--backend", "inductor"], "only PyTorch/XLA results"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(cli, arguments, message):
    code, output, errors = cli("compare", *arguments)

    assert (code, output) == (2, "")
    assert message in errors


def test_an_input_is_never_overwritten(cli, tmp_path):
    copy = shutil.copy(BEFORE, tmp_path)

    code, _, errors = cli("compare", tmp_path, AFTER, "-o", copy)

    assert (code, "would be overwritten" in errors) == (2, True)
