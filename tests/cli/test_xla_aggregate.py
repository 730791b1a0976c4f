import struct
from xml.etree import ElementTree

import pytest

from data.generators.xla import DAY, FIRST_NIGHT, record, write_results
from workbench.cli import main


def warm(*times):
    return [60, 5, 5, *times]


@pytest.fixture
def results(tmp_path):
    later = FIRST_NIGHT + DAY
    records = [
        record("hf_T5", "inductor", warm(4)),
        record("drq", "inductor", warm(1)),
        record("hf_T5", "openxla+dynamo", warm(1), timestamp=later),
        record("drq", "openxla+dynamo", warm(1), timestamp=later),
        record("drq", "openxla+dynamo", warm(2), timestamp=later, dynamo="openxla_eval"),
        record("drq", "inductor", warm(9), accelerator="tpu", accelerator_model="v5e", test="train"),
    ]
    return write_results(tmp_path / "results.jsonl", records)


@pytest.fixture
def aggregate(cli, results):
    return lambda *flags: cli("xla", "aggregate", "--accelerator", "synthetic", *flags, results)


def test_all_golden_files_are_reproduced_exactly(shared, cli):
    folder = shared / "xla"
    goldens = sorted((folder / "golden").iterdir())
    for golden in goldens:
        accelerator, test, report = golden.name.split(".")[:3]
        expected, flags = golden.read_text(), []
        if expected.startswith("# ARGS:"):
            first, _, expected = expected.partition("\n")
            flags = first.split()[2:]
        named = ["--format=csv", f"--accelerator={accelerator}", f"--test={test}", f"--report={report}"]

        code, output, _ = cli(
            "xla", "aggregate", *named, *flags, folder / "a6000.jsonl", folder / "v100.jsonl"
        )

        assert (code, output) == (0, expected), golden.name
    assert len(goldens) == 17


@pytest.mark.parametrize("report", ["speedup", "latest_grouped"])
def test_compile_time_speedups_equal_upstreams(shared, cli, report):
    _, output, _ = cli(
        "xla", "aggregate", "--metric=compile", f"--report={report}", shared / "xla/v100.jsonl"
    )

    assert output == (shared / f"xla/expected/v100.inference.{report}.compile.csv").read_text()


def test_the_samples_on_which_upstream_crashes_give_reports(shared, cli):
    _, training, errors = cli("xla", "aggregate", "--test=training", shared / "xla/v100.jsonl")
    _, grouped, _ = cli(
        "xla", "aggregate", "--accelerator=a6000", "--report=latest_grouped", shared / "xla/a6000.jsonl"
    )

    assert training.splitlines()[1].split(",")[3] == str(round(0.10635835910215974 / 0.055821777787059546, 8))
    assert "having failed: 2 records (Background_Matting)" in errors
    assert grouped.splitlines()[-1] == "GEOMEAN,1.0,0.0,,"


def test_unknown_devices_and_the_older_backend_work(aggregate):
    _, output, errors = aggregate("--backends", "inductor", "openxla+dynamo", "openxla_eval", "--")
    _, tpu, _ = aggregate("--accelerator", "tpu", "--test", "training")

    assert "Speedup(XLA_Eval+Dynamo/Oldest Inductor)" in output
    assert output.splitlines()[1:] == [
        "2026-01-01 03:00:00,1.0,0.0,,,,",
        "2026-01-02 03:00:00,,,2.0,0.0,0.5,0.0",
    ]
    assert "not over the same models: some lack hf_T5" in errors
    assert tpu.splitlines()[1] == "2026-01-01 03:00:00,1.0,0.0,,"


@pytest.mark.parametrize(
    ("flags", "models"),
    [
        (["-k", "t5"], ["hf_T5"]),
        (["-x", "^HF"], ["drq"]),
        (["--filter-by-tier", "3", "--filter", "hf"], ["drq", "hf_T5"]),
        (["--exclude-by-t=3"], ["hf_T5"]),
        (["--filter-by-tier=9"], ["drq", "hf_T5"]),
    ],
)
def test_filters_and_abbreviated_flags_choose_the_models(aggregate, flags, models):
    _, output, _ = aggregate("--rep", "latest_grouped", *flags)

    assert [line.split(",")[0] for line in output.splitlines()[1:]] == [*models, "GEOMEAN"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--accelerator", "h100"], "'Synthetic GPU' and 'v5e'"),
        (["--backends", "inducter", "--"], "No backend 'inducter'"),
        (["-k", "("], "not a regular expression"),
        (["-k", "nothing"], "No results found"),
        (["--baseline", "latest"], "No inductor results at the latest timestamp"),
        (["absent.jsonl"], "no such file"),
    ],
)
def test_a_mistake_gets_its_cause(aggregate, flags, message):
    code, output, errors = aggregate(*flags)

    assert (code, output) == (2, "")
    assert message in errors


def picture(capture, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["xla", "aggregate", "--accelerator=cuda", *map(str, arguments)])
    return capture.readouterr().out


@pytest.mark.parametrize("report", ["speedup", "histogram", "latest", "latest_grouped"])
def test_every_report_is_drawn_with_its_title_as_text(results, capsysbinary, report):
    svg = picture(capsysbinary, "--report", report, "--format=svg", "--title", "<b> & co", results)

    texts = set(ElementTree.fromstring(svg).itertext())
    assert {"<b> & co", "Inductor", "XLA+Dynamo"} <= texts
    assert b'class="mark-symbol role-mark' in svg or b'class="mark-rect role-mark' in svg


def test_a_png_has_the_size_that_was_asked_for(results, capsysbinary):
    png = picture(capsysbinary, "--format=png", "--fig-width=6", "--fig-height=4", results)

    assert png.startswith(b"\x89PNG")
    assert struct.unpack(">II", png[16:24]) == (600, 400)
