import pytest

import workbench as wb
from data.generators.ops import model_rows
from tests.builders import host_op, matmul, op, run_of, tensor
from workbench.analysis.bounds import bounds, distance
from workbench.analysis.tenstorrent.advice import BALANCE, TO_BFP8, hints, ranked_advice
from workbench.views import ops as views

ROW = tensor("INPUT_0", (1, 1, 32, 2048)) | tensor("OUTPUT_0", (1, 1, 32, 2048))
SQUARE = tensor("INPUT_0", (1, 1, 1024, 1024)) | tensor("OUTPUT_0", (1, 1, 1024, 1024))


def advice_of(folder, *rows, **options):
    return ranked_advice(wb.select(run_of(folder, *rows), **options))


@pytest.mark.parametrize(
    ("row", "action", "saving"),
    [
        # 32 MiB of the 32.5 are weights, and BFP8 has 1,088 bytes for their 2,048.
        (matmul(32, 4096, 4096, 150_000), TO_BFP8, 150_000 * 32 / 32.5 * 960 / 2048),
        (matmul(32, 4096, 4096, 150_000), "Try the DRAM-sharded", 150_000 - 32.5 * 2**20 / 288 / 0.9),
        (matmul(2048, 2048, 2048, 300_000, dtype="BFLOAT8_B"), "Try HiFi2", 2048**3 / (64 * 74 / 72 * 1000)),
        (matmul(2048, 2048, 2048, 250_000, "HiFi2", CORE_COUNT=40), "Use a larger grid", 250_000 * 24 / 64),
        (matmul(2048, 512, 512, 90_000), "Keep input 0 in L1", 2 * 2**20 / 288),
        (op("Permute", 90_000) | SQUARE, "Avoid or fuse", 90_000 - 4 * 2**20 / 288),
        (op("Softmax", 640_000, CORE_COUNT=4) | SQUARE, "Spread it", 600_000),
        (op("LayerNorm", 26_000, CORE_COUNT=1) | ROW, "Shard its input", 24_000),
    ],
)
def test_a_saving_is_that_changes_own(tmp_path, row, action, saving):
    table = advice_of(tmp_path, row)
    (found,) = table[table["action"].str.startswith(action)].itertuples()

    assert found.could_save_ns == pytest.approx(saving)
    assert found.evidence.startswith("ID 2: ")


@pytest.mark.parametrize(
    ("attributes", "lead"),
    [("", "no program config"), ("C(in0_block_w=1)", "in0_block_w"), ("C(in0_block_w=4)", "Cause unknown")],
)
def test_an_unknown_cause_has_a_distance_and_no_saving(tmp_path, attributes, lead):
    table = advice_of(tmp_path, matmul(32, 768, 768, 40_000, ATTRIBUTES=attributes))

    assert table["action"].item().startswith("Cause unknown") and lead in table["action"].item()
    assert table["could_save_ns"].isna().all()
    assert table["distance_ns"].item() == pytest.approx(40_000 - 2 * 768 * (768 + 64) / 288)


def test_advice_is_ranked_by_what_it_could_save(tmp_path):
    narrow = op("Softmax", 64_000, CORE_COUNT=4) | tensor("OUTPUT_0", (1, 1, 1024, 1024))
    table = advice_of(tmp_path, narrow, op(gap=16_000), host_op(), op(gap=500_000))

    assert table[["action", "could_save_ns"]].to_numpy().tolist() == [
        ["Move host ops to the device", 500_000],
        ["Spread it over more cores", 60_000],
        ["Replay the ops as a Metal trace", 10_000],
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [op(), host_op("(torch) __get__"), host_op("(torch) numel"), op(gap=500_000)],
        [op("A"), op("B", gap=5e8), op("B", gap=26_000), op("B", gap=26_000)],
        [op("AllGatherAsync", 900_000, CORE_COUNT=2) | SQUARE],
        [op("RMSAllGather", 900_000, CORE_COUNT=2, ATTRIBUTES="{'num_links': '1'}") | SQUARE],
        [op("PagedUpdateCache", 900_000, CORE_COUNT=1) | SQUARE],
    ],
    ids=["bookkeeping", "a cold pass", "a collective", "a fused collective", "a core for each user"],
)
def test_no_advice_that_cannot_be_followed(tmp_path, rows):
    run = run_of(tmp_path, *rows)

    assert ranked_advice(wb.select(run))["could_save_ns"].isna().all()
    assert "a trace could" not in repr(views.overview(run))


def test_savings_are_the_same_whether_or_not_devices_are_merged(tmp_path):
    rows = model_rows(layers=3, devices=4)
    merged = advice_of(tmp_path, *rows)

    assert merged.equals(advice_of(tmp_path, *rows, merge_devices=False))
    # One of four devices takes 1.4 times as long, so all could take 1.1 times.
    balance = merged[merged["action"].str.startswith("Balance")].iloc[0]
    assert balance["could_save_ns"] == pytest.approx(3 * 262_000 * 0.3, rel=0.05)
    assert balance["where"] == "1 call in each of 3 layers"


def test_real_models(shared):
    runs = {path.name[:10]: wb.select(wb.load(path)) for path in (shared / "ops/models").glob("*.gz")}
    for run in runs.values():
        within = hints(run).query("not changes_bound").dropna()
        assert (within["could_save_ns"] <= distance(bounds(run))[within.index]).all()
    clip, deepseek, segformer = (ranked_advice(runs[name]) for name in sorted(runs))

    assert clip["could_save_ns"][clip["action"].str.contains("L1")].sum() < 20_000
    assert deepseek["action"][0] == BALANCE
    # Half of the devices take 6.9 ms and half 3.5.
    assert deepseek["could_save_ns"][0] == pytest.approx(1.7e6, rel=0.02)
    assert not segformer["action"].str.contains("host|trace").any()
