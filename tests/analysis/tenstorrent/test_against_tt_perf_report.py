"""Per-op figures beside tt-perf-report 1.4.1's. Each allowance is a difference that docs/profile.md lists."""

import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.analysis.profile import per_op
from workbench.views import ops as views

SEPTEMBER_OFT = "ops/oft/ops_perf_results_2025_09_18_11_39_20.csv.gz"
WORMHOLE_LOFI = 262 / 72 / 4.096
BLOCK_TYPES = ["BFLOAT8_B", "BFLOAT4_B"]


@pytest.fixture(scope="module")
def paired(shared):
    """Our row and theirs for each op of each table that upstream wrote, on the chip that it assumed."""
    tables = []
    for entry in json.loads((shared / "ops/expected/index.json").read_text())["files"]:
        for variant, outcome in entry["runs"].items():
            if outcome.get("device_time_us") and variant != "by_category":
                run = wb.load(shared / "ops" / entry["file"], arch=outcome["architecture"])
                run = wb.select(run, "all", merge_devices=variant != "per_device")
                ours = per_op(run).assign(in2_memory=run.ops["in2_memory"], arch=run.meta["arch"])
                theirs = pd.read_csv(shared / "ops" / outcome["ops_csv"]).dropna(subset="Device Time")
                tables.append(theirs.merge(ours, how="left", left_on="ID", right_on="id"))
    return pd.concat(tables, ignore_index=True)


def test_each_ops_time(paired):
    assert len(paired) > 8_000
    np.testing.assert_allclose(paired["kernel_ns"] / 1000, paired["Device Time"], rtol=1e-9)


def test_share_of_the_compute_peak(paired):
    rated = paired.dropna(subset="FLOPs %")
    lofi = (rated["arch"] == "wormhole") & (rated["fidelity"] == "LoFi")

    assert len(rated) > 500
    np.testing.assert_allclose(
        rated["flops_pct"], rated["FLOPs %"] * np.where(lofi, WORMHOLE_LOFI, 1), rtol=1e-9
    )


def test_share_of_the_dram_peak(paired):
    rated = paired.dropna(subset="DRAM %")
    bias = rated["in2_memory"].str.startswith("DRAM")
    exponents = rated[["in0_dtype", "in1_dtype", "out0_dtype"]].isin(BLOCK_TYPES).any(axis=1)
    ratio = rated["dram_pct"] / rated["DRAM %"]

    assert (~bias & ~exponents).sum() > 50
    np.testing.assert_allclose(ratio[~bias & ~exponents], 1, rtol=1e-9)
    assert ratio[exponents & ~bias].between(1 - 1e-9, 576 / 512).all()
    assert (ratio[bias] > 1).all()


def test_bound(paired):
    judged = paired.dropna(subset="Bound")

    assert len(judged) > 200
    assert (judged["bound"] == judged["Bound"]).all()


def test_the_september_oft_run_is_on_blackhole(shared):
    run = wb.load(shared / SEPTEMBER_OFT)
    table = per_op(run)

    assert run.meta["arch"] == "blackhole"
    assert views.overview(run).finding.startswith("621 ops take 999.2 ms of kernel time.")
    # By hand, for ID 109: a 1920 × 2304 × 256 convolution in 112,397 ns, on 20 cores at 1.35 GHz and HiFi4.
    assert table["flops_pct"].max() == pytest.approx(
        100 * 2 * 1920 * 2304 * 256 / 112_397 / (20 * 1.35 * 4096 / 4)
    )
    assert set(table["bound"][table["op"] == "Matmul"]) == {"SLOW"}


def test_clip_is_about_its_warm_pass(shared):
    opening = views.overview(wb.load(shared / "ops/models/bh_64_clip_encoder_1.csv.gz"))

    assert "2.98 ms of gaps against 3.67 ms of kernels, so gaps are 45%" in repr(opening)
    assert "IDs 332 to 661" in opening.facts["Window"]


def test_deepseek_names_its_stragglers(shared):
    finding = views.devices(wb.load(shared / "ops/models/bh_8xp150_deepseek_v3_d_p.csv.gz")).finding

    assert "Devices 4-7" in finding and "ring attention" in finding


def test_blank_device_columns_are_missing_not_zero(shared):
    (path,) = shared.glob("ops/ttrt/*/simple_div*/perf/*.csv")
    opening = views.overview(wb.load(path))

    assert opening.finding.startswith("Device data is missing")
    assert "0 ns" not in repr(opening) + str(opening.facts)
