"""The tree of a run and of a change. shared/data's modules.json is plain arithmetic on each whole file."""

import json

import numpy as np
import pytest

import workbench as wb
from data.generators.traces import Recorder
from tests.captures import one_pass
from tests.compare_runs import op, run_of, with_times
from tests.valid_charts import valid_spec
from workbench.views import compare as changes
from workbench.views import ops as views

TRACES = ["h100_qwen", "mi300_bert_small", "mi300_norms_training", "vllm_mixed_step"]


def by_class(tree, column):
    names = tree.set_index("path")["name"]
    above = [{names[path.rsplit("/", n)[0]] for n in range(1, path.count("/") + 1)} for path in names.index]
    outermost = [name not in others for name, others in zip(names, above, strict=True)]
    return tree[outermost].groupby("name")[column].sum()


def adds_up(tree):
    sums = tree.groupby("parent")["delta"].sum()
    return np.allclose(sums, tree.set_index("path")["delta"][sums.index], atol=2)


@pytest.mark.parametrize("name", TRACES)
def test_times_and_bytes_by_module(shared, name):
    expected = json.loads((shared / "traces/expected/modules.json").read_text())[f"{name}.json.gz"]
    run = wb.load(shared / f"traces/{name}.json.gz")
    tree = wb.tree(wb.select(run, "all"))

    for column in {"forward_ns", "backward_ns", "bytes_at_peak"} & set(expected):
        assert by_class(tree, column)[list(expected[column])].to_dict() == expected[column]
    assert tree["self_ns"].sum() == run.ops["kernel_ns"].sum()
    assert not tree["source"].str.startswith("/").any()
    if "peak_bytes" in expected:
        assert (
            tree["bytes_at_peak"][0] == run.table("memory")["allocated_bytes"].max() == expected["peak_bytes"]
        )


def test_a_replays_kernels_get_the_operators_of_its_recording(shared):
    run = wb.load([shared / f"traces/vllm_graph_{name}.json.gz" for name in ("decode", "capture")])
    replayed = run.ops.dropna(subset="graph")

    assert len(replayed) == replayed["module"].count() == run.notes[-1].affected == 421
    assert (
        wb.tree(run)["kernel_ns"][0] == wb.tree(shared / "traces/vllm_graph_decode.json.gz")["kernel_ns"][0]
    )


def test_the_first_finding_names_the_changed_module(known):
    before, after = (wb.load(known / f"torch/module_{side}.json.gz") for side in ("before", "after"))
    comparison = wb.compare(before, after)

    assert "Block_1 / MLP_1" in changes.overview(comparison).points[0]
    assert adds_up(comparison.tree) and comparison.tree["path"].is_unique
    assert valid_spec(changes.by_scope(comparison).chart) and valid_spec(views.by_scope(after).chart)


def test_eager_against_compiled_compares_by_what_both_have(known):
    eager, compiled = (known / f"torch/{name}_exact.json.gz" for name in ("eager", "compiled"))
    comparison = wb.compare(eager, compiled)

    assert (comparison.total.ratio, comparison.total.verdict) == (pytest.approx(0.6), "faster")
    assert comparison.tree.query("name == 'layer'")[["baseline", "candidate"]].count().tolist() == [4, 4]
    assert adds_up(comparison.tree) and wb.check(compiled, baseline=eager)


def model(layers, slow=None, wrapper=""):
    """Blocks of an attention and an MLP. Instances are numbered as they are met, as the profiler does."""
    rows = [op("Embeddings", 5000.0, module=f"{wrapper}Net_0 / Embedding_0")]
    for layer in range(layers):
        for place, each in enumerate(one_pass()):
            part = "Attention" if place < 3 else "MLP"
            time = each["kernel_ns"] * (2 if (layer, part) == slow else 1)
            rows.append(
                each | {"kernel_ns": time, "module": f"{wrapper}Net_0 / Block_{layer} / {part}_{layer}"}
            )
    return run_of(*(each | {"loop": step} for step in (1, 2, 3) for each in rows))


def test_a_wrapper_does_not_hide_the_module_that_got_slower():
    before, after = model(4), model(4, (2, "MLP"), "DistributedDataParallel_0 / ")
    tree = wb.compare(before, after).tree

    assert tree["name"][tree["verdict"] != "unchanged"].tolist() == ["model", "Net", "Block", "MLP"]
    assert "Net_0 / Block_2 / MLP_2: +100.0 µs, 100% of the change" in repr(wb.check(after, baseline=before))


def at_paces(run, *paces):
    return [with_times(run, run.ops["kernel_ns"] * pace) for pace in paces]


@pytest.mark.parametrize(("slow", "named"), [((2, "MLP"), ["MLP"]), (None, [])])
def test_a_busy_machine_neither_hides_a_slower_module_nor_feigns_one(slow, named):
    comparison = wb.compare(at_paces(model(4), 1.5, 1.0, 1.5), at_paces(model(4, slow), 1.0, 1.0, 1.4))
    tree = comparison.tree.iloc[1:]

    changed = tree[tree["verdict"].isin(["slower", "faster"]) & ~tree["name"].isin(["Net", "Block"])]
    assert changed["name"].tolist() == named and changed["ratio"].tolist() == pytest.approx([2] * len(named))
    assert adds_up(comparison.tree) and "busy machine" in changes.by_scope(comparison).notes[0]


def test_a_large_change_in_a_noisy_scope_is_named_as_unsure():
    run = model(4)
    is_slow = run.ops["module"].str.endswith("MLP_2")
    after = [with_times(run, run.ops["kernel_ns"] * np.where(is_slow, times, 1)) for times in (3, 4.5, 7)]

    finding = changes.by_scope(wb.compare(at_paces(run, 1, 1.001, 1.002), after)).finding

    assert finding.startswith("No scope changed beyond noise. Perhaps changed: Block_2 / MLP_2 (+")


def test_a_slowdown_of_everything_is_no_pace():
    tree = wb.compare(at_paces(model(4), 1.0, 1.05, 1.1), at_paces(model(4), 2.0, 2.1, 2.2)).tree

    assert set(tree["verdict"]) == {"slower"}


def test_an_added_layer_is_one_added_scope():
    comparison = wb.compare(model(4), model(5))
    blocks = comparison.tree.query("name == 'Block'")

    assert blocks["verdict"].value_counts().to_dict() == {"unchanged": 4, "added": 1}
    assert adds_up(comparison.tree) and "added: +250.0 µs" in changes.overview(comparison).points[0]


def test_like_layers_fold_and_an_unlike_one_stands_out():
    view = views.by_scope(model(6, (4, "Attention")))

    assert [scope.strip("·\xa0") for scope in view.table["scope"] if "Block" in scope] == [
        "Block ×5",
        "Block_4",
    ]
    assert "Block_4 takes 400.0 µs, where most of that name take about 250.0 µs" in view.finding
    assert len(views.by_scope(model(6), unfold=True).table) == 3 + 6 * 3


def test_the_last_layer_ends_with_its_module_though_the_head_looks_like_more_of_it(shared):
    tree = wb.tree(shared / "traces/vllm_ten_decode_steps.json.gz")

    assert tree["parent"][tree["name"] == "LogitsProcessor"].tolist() == ["decode"]
    assert tree["parent"][tree["name"] == "layer"].value_counts().tolist() == [64]


def test_an_op_that_only_falls_in_another_inferred_block_moves_no_time(shared):
    comparison = wb.compare(*(shared / f"ops/resnet50_2023/ResNet50-ops-{n}fps.csv" for n in (1212, 1402)))
    tree, ops = comparison.tree, comparison.table
    blocks = tree["delta"][tree["name"] == "block"]

    assert adds_up(tree) and blocks.clip(lower=0).sum() <= ops["delta"].clip(lower=0).sum()


@pytest.mark.parametrize("layers", [3, 6])
def test_an_added_inferred_layer_is_still_one_added_scope(layers):
    before, after = (run_of(op("Embeddings"), *one_pass() * count) for count in (layers, layers + 1))
    tree = wb.compare(before, after).tree

    assert tree["verdict"][tree["name"] == "layer"].value_counts().to_dict() == {
        "unchanged": layers,
        "added": 1,
    }


def test_layers_keep_their_own_sides_times(known):
    eager, compiled = (known / f"torch/{name}_exact.json.gz" for name in ("eager", "compiled"))
    own, joined = wb.tree(eager), wb.compare(eager, compiled).tree

    assert joined.query("name == 'layer'")["baseline"].tolist() == pytest.approx(
        own.query("name == 'layer'")["kernel_ns"].tolist()
    )


def test_an_op_that_moves_to_another_layer_takes_its_time_along():
    def net(holder):
        ops = [
            [*one_pass()[:3], *[op("Softmax", 8e4, 77)] * (n == holder), *one_pass()[3:]] for n in range(6)
        ]
        return run_of(op("Embeddings"), *(each for layer in ops for each in layer))

    layers = wb.compare(net(1), net(4)).tree.query("name == 'layer'")

    assert layers["delta"].tolist() == pytest.approx([0, -8e4, 0, 0, 8e4, 0], abs=1)


def test_a_layer_that_lost_its_attention_was_not_removed():
    whole = one_pass()
    lesser = [each for each in whole if each["op"] != "SdpaDecode"]
    before, after = (run_of(op("Embeddings"), *first, *whole * 3) for first in (whole, lesser))

    for comparison, delta in ((wb.compare(before, after), -30e3), (wb.compare(after, before), 30e3)):
        changed = comparison.tree.iloc[1:].query("verdict != 'unchanged'")
        assert changed[["name", "delta"]].values.tolist() == [["layer", pytest.approx(delta)]]


def test_a_tree_of_times_that_all_round_to_zero_is_drawn():
    assert valid_spec(views.by_scope(with_times(model(4), 0.0)).chart)


def test_a_removed_block_is_not_a_gain_of_its_neighbour():
    def net(*sizes):
        return run_of(
            *(op(name, 25e3, size) for size in sizes for name in ("Conv2d", "Unary", "Binary", "Pad"))
        )

    blocks = wb.compare(net(32, 64, 96, 128), net(64, 96, 999, 128)).tree.query("name == 'block'")

    assert blocks["baseline"].max() == pytest.approx(1e5)


def test_a_signpost_within_the_last_layer_does_not_cut_it():
    tree = wb.tree(run_of(op("Embeddings"), "body", *one_pass() * 3, *one_pass()[:3], "kv", *one_pass()[3:]))

    assert tree.query("name == 'layer'")["kernel_ns"].tolist() == [250e3] * 4


def test_of_two_like_gains_that_a_loss_offsets_neither_is_the_change():
    def net(**times):
        return run_of(*(op(name, ns, module=f"Net_0 / {name}_0") for name, ns in times.items()))

    opening = changes.overview(
        wb.compare(net(Norm=4e5, Attn=4e5, MLP=4e5), net(Norm=2e5, Attn=2.1e5, MLP=6e5))
    )

    assert opening.points[0].startswith("Net_0: -190.0 µs, 100% of the change")


def test_a_scope_without_a_name_says_what_it_holds():
    block = [op("Conv2d", 5000.0), op("Halo", 100.0), op("Unary", 200.0)]
    view = views.by_scope(run_of(op("Tilize"), *block * 4, op("Matmul")))

    assert view.finding.startswith("loop (Conv2d etc.) / block ×4 (Conv2d etc.) takes 21.2 µs")


def test_a_ranks_op_lies_in_its_own_range_and_not_in_its_namesakes_on_another_rank(shared):
    times = wb.tree(shared / "traces/two_ranks").groupby("name")["kernel_ns"].sum()

    # The kernels that rank 1 launches within these ranges in its first step.
    assert times[["## sdd_preprocess_splits ##", "## optimizer ##"]].tolist() == [2_958_000, 45_758_000]


def test_a_range_around_all_steps_is_one_phase_though_the_ranks_take_turns_to_be_slowest(tmp_path):
    for rank in (0, 1):
        trace = Recorder(rank=rank, world_size=2)
        with trace.span("training"):
            for number in range(4):
                with trace.step(number), trace.module("Net_0"):
                    trace.op("aten::mm", "gemm", 100 + 50 * (number % 2 == rank))
                    trace.synchronise()
        trace.write(tmp_path / f"rank-{rank}.json")

    assert wb.load(tmp_path).table("phases")[["passes", "kernel_ns"]].values.tolist() == [[4, 150e3]]


def test_folded_stacks_add_up(cli, known, tmp_path):
    assert cli("export", known / "torch/generate_exact.json.gz", "-o", tmp_path / "t.folded")[0] == 0
    lines = [line.rpartition(" ") for line in (tmp_path / "t.folded").read_text().splitlines()]

    assert sum(int(ns) for _, _, ns in lines) == 25e6
    assert "decode;layer 0;aten::linear" in [stack for stack, _, _ in lines]
