"""The openings of real captures. Each figure is plain arithmetic on the file's own rows or events."""

import pytest

import workbench as wb
from tests.captures import write_capture
from tests.compare_runs import op, run_of
from tests.pages import page_of
from workbench import views
from workbench.views.catalog import pages_of

OPENINGS = {
    "ops/models/bh_64_clip_encoder_1.csv.gz": [
        "12 layers of 27 ops take 298.2 µs each (±0.9%). Outside them: 6 ops with 92.1 µs",
        "1.27 ms in MinimalMatmulOp, which reaches 22% of the DRAM peak",
        "the warm pass (IDs 332 to 661), after 1 cold pass",
    ],
    "ops/oft/bh20_oft.csv.gz": [
        "OftNet module takes 167.0 ms, 85% of the kernel time. Its largest parts: Topdown with 72.4 ms",
        "35.0 ms in GroupNormDeviceOperation",
        "of the gaps look like compilation",
    ],
    "traces/h100_qwen.json.gz": [
        "3.01 ms in aten::mul, which reaches 55% of the DRAM peak; 2.46 ms in aten::mm, which reaches 63%",
        "20.2 ms (63% of the kernel time) in kernels other than matmul",
    ],
    "traces/two_ranks": [
        "rank 1, the step is 22% compute (135.6 ms), 22% exposed collectives (134.3 ms) and 55% idle",
        # 306,242 µs of kernels keep the device busy for 272,003 µs.
        "34.2 ms runs beside other kernels",
        "one of 2 steps",
    ],
    "device/genA_2023/grayskull_new_header.csv": ["The cores work for 178.8 µs."],
    "ops/ttrt": ["mnist_linear takes 37.9 µs", "no device time for the models out and simple_div."],
}


@pytest.mark.parametrize("name", OPENINGS)
def test_an_opening_says_what_the_file_holds(shared, name):
    page, subject = next(pages_of(shared / name))
    opening = page.overview(subject)
    text = " ".join([repr(opening), *opening.facts.values()])

    assert [sentence for sentence in OPENINGS[name] if sentence not in text] == []


def test_a_sides_step_in_a_comparison_is_that_of_its_own_profile(shared):
    before, after = (wb.load(shared / f"traces/v100_resnet50_workers_{n}.json.gz") for n in (0, 4))
    own = views.ops.traces.step_time(before).table.set_index("part")["time_ns"]

    parts = views.compare.traces.step_parts(wb.compare(before, after)).table.set_index("part")

    assert parts["baseline_ns"][own.index].tolist() == own.tolist()


def test_latency_is_called_small_by_its_own_threshold():
    before, after = (
        run_of(*(op("Matmul", ns, 32 * k, gap_ns=0.0) for k in range(1, 9))) for ns in (1e5, 0.96e5)
    )

    finding = views.compare.overview(wb.compare(before, after)).finding

    assert "faster" in finding and "(-4.0%), which is under the 5.0% threshold" in finding


def test_a_finding_of_the_opening_is_not_said_again_below_it(cli, tmp_path):
    path = write_capture(tmp_path / "ops.csv", [9000, 2000, 1000])
    shown = [views.ops.overview(path), views.ops.slowest_ops(path), views.ops.timeline(path)]

    for text in (page_of(tmp_path / "page.html", shown).read_text(), cli("summary", path)[1]):
        assert text.count("Matmul takes 9.00 µs, 75%") == 1 and "Which ops take the time?" in text
    assert "The longest single op is Matmul" in (tmp_path / "page.html").read_text()
