"""Synthetic op sweeps with planted causes. Every outcome and time is invented."""

import csv
import hashlib
import io
import itertools
import json
import random
from pathlib import Path

import yaml

import workbench as wb
from data.generators.ops import write_report
from data.generators.output import write

RESULT_COLUMNS = [
    *("test_name", "input_shapes", "args", "data_seed", "env_vars"),
    *("status", "test_output", "pass/fail"),
]
TILE_BYTES = {"BFLOAT16": 2048, "BFLOAT8_B": 1088}
# Latency in ns and rate in GB/s, by source and target.
LINKS = {("DRAM", "shards"): (900, 235), ("shards", "DRAM"): (700, 170), ("L1", "shards"): (500, 340)}
LINKS["shards", "L1"] = (500, 290)


def memory(buffer: str) -> str:
    return f"MemoryConfig(memory_layout=TensorMemoryLayout::INTERLEAVED,buffer_type=BufferType::{buffer})"


def fatal(message: str) -> str:
    return f"TT_FATAL @ synthetic/op.cpp:25: holds\ninfo:\n{message}\nbacktrace:\n --- synthetic_frame()\n"


def figures(pcc: float, error: float) -> str:
    verdict = "" if pcc >= 0.99 else ", PCC check failed"
    return f"Max ATOL Delta: {error}, Max RTOL Delta: {error / 2}, PCC: {pcc}{verdict}"


def result_row(shape, output="", *, dtype="BFLOAT16", layout="TILE", source="DRAM", target="DRAM", **more):
    """A row of the legacy result CSV. Its status follows from `output`, and `more` are the op's arguments."""
    name, seed = more.pop("name", "synthetic-op"), more.pop("seed", 0)
    output = output or figures(0.9999, 0.01)
    completed = output.startswith("Max ATOL")
    arguments = (
        f"{{'dtype': [<DataType.{dtype}: 0>], 'layout': [<Layout.{layout}: 1>], "
        f"'input_mem_config': [{memory(source)}], 'output_mem_config': {memory(target)}"
        + "".join(f", {key!r}: {value!r}" for key, value in more.items())
        + "}"
    )
    verdict = "pass" if completed and "failed" not in output else "fail"
    return [
        name,
        [list(shape)],
        arguments,
        seed,
        "()",
        "completed" if completed else "error",
        output,
        verdict,
    ]


def write_results(path: Path, rows: list[list]) -> Path:
    text = io.StringIO()
    csv.writer(text).writerows([RESULT_COLUMNS, *rows])
    return write(path, text.getvalue())


def random_results(count: int, seed: int = 0) -> list[list]:
    """Large L1 inputs run out of memory, and BFLOAT8_B from DRAM gives wrong numbers."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        shape = [rng.randint(1, 6), rng.randint(1, 12), 32 * rng.randint(1, 32), 32 * rng.randint(1, 32)]
        dtype, source = rng.choice(list(TILE_BYTES)), rng.choice(["DRAM", "L1"])
        elements = shape[0] * shape[1] * shape[2] * shape[3]
        if source == "L1" and elements >= 8_000_000:
            output = fatal(f"Out of Memory: Not enough space to allocate {2 * elements} B L1 buffer")
        else:
            wrong = (dtype, source) == ("BFLOAT8_B", "DRAM")
            output = figures(rng.uniform(0, 0.6) if wrong else rng.uniform(0.999, 0.9999), rng.random())
        arguments = {"dtype": dtype, "source": source, "target": rng.choice(["DRAM", "L1"])}
        rows.append(result_row(shape, output, seed=rng.randrange(20_000_000), **arguments))
    return rows


def partial_config(source: str, target: str, samples: int) -> str:
    shape = {"start-shape": [1, 2, 64, 32], "end-shape": [8, 12, 416, 512], "interval": [1, 2, 32, 96]}
    block = {
        "shape": shape | {"num-shapes": 1, "num-samples": samples, "args-sampling-strategy": "all"},
        "args-gen": "gen_sharded_args",
        "args": {
            "data-layout": ["TILE"],
            "data-type": list(TILE_BYTES),
            "buffer-type": [source],
            "out-buffer-type": [target],
        },
        "output-file": f"synthetic_{source}_to_{target}.csv".lower(),
    }
    document = {"test-list": [{"interleaved_to_sharded_partial": block}]}
    return "# A synthetic config for the demo.\n" + yaml.safe_dump(document, default_flow_style=None)


def write_partial_sweep(folder: Path, source: str, target: str, *, samples: int, hang_at: int | None = None):
    """A config with its profiled results. Wide BFLOAT8_B tensors come back with wrong numbers."""
    name, rng = f"synthetic_{source}_to_{target}".lower(), random.Random(source)
    results = folder / name / f"{name}.csv.gz"
    results.unlink(missing_ok=True)
    plan = wb.load(write(folder / f"{name}.yaml", partial_config(source, target, samples)))
    rows, ops = [], []
    for case in plan.cases.itertuples():
        ops.append({"OP CODE": f"test_sweep_separator - {case.case}", "OP TYPE": "signpost"})
        if case.case == hang_at:
            break
        shape, slices = list(map(int, case.in0_shape.split("x"))), rng.randint(2, 9)
        output = _refusal(shape, slices)
        if not output:
            wrong = case.in0_dtype == "BFLOAT8_B" and shape[3] >= 320
            output = figures(round(rng.uniform(0.3, 0.7), 4), 96.5) if wrong else figures(0.99997, 0.5)
            output = figures(1.0, 101.0) if not wrong and shape[0] == 1 else output
            ops += _round_trips(shape, slices, case.in0_dtype, source, target, rng)
        ops.append({"OP CODE": f"test_sweep_separator - {case.case} - end", "OP TYPE": "signpost"})
        arguments = {"dtype": case.in0_dtype, "source": source, "target": target, "num_slices": slices}
        rows.append(result_row(shape, output, name=case.sweep, seed=case.data_seed, **arguments))
    write_results(results, rows)
    write_report(folder / name / "profile" / "ops_perf_results_synthetic.csv.gz", ops)


def _refusal(shape: list[int], slices: int) -> str:
    rows, shard = shape[0] * shape[1] * shape[2], shape[2] // 2
    if (cores := -(-(rows // slices) // shard)) > 64:
        return fatal(f"Target number of cores {cores} is greater than total number of available cores 64")
    if rows % slices or rows // slices % slices:
        return fatal("Total height of a tensor must be divisible by num_slices!")
    if shard % 32:
        return fatal("Shard shape must be tile sized")
    return fatal("page size 2048 must equal buffer size") if rows // slices % 32 else ""


def _round_trips(shape, slices, dtype, source, target, rng) -> list[dict]:
    part = [1, 1, shape[0] * shape[1] * shape[2] // slices, shape[3]]
    size = part[2] * part[3] // 1024 * TILE_BYTES[dtype]

    def tensor(role: str, sides: list[int], place: str) -> dict:
        cells = {f"{axis}_PAD[LOGICAL]": side for axis, side in zip("WZYX", sides, strict=True)}
        cells |= {"LAYOUT": "TILE", "DATATYPE": dtype, "MEMORY": f"DEV_0_{place}"}
        return {f"{role}_{name}": cell for name, cell in cells.items()}

    def op(name: str, link: tuple[str, str]) -> dict:
        latency, rate = LINKS[link]
        kernel = round((latency + size / rate) * rng.lognormvariate(0, 0.02))
        about = {"OP TYPE": "tt_dnn_device", "DEVICE ID": 0, "DEVICE ARCH": "wormhole_b0"}
        return {"OP CODE": name, "DEVICE KERNEL DURATION [ns]": kernel, **about}

    ops = []
    for _ in range(slices):
        there = tensor("INPUT_0", shape, f"{source}_INTERLEAVED") | tensor(
            "OUTPUT_0", part, "L1_HEIGHT_SHARDED"
        )
        back = tensor("INPUT_0", part, "L1_HEIGHT_SHARDED") | tensor(
            "INPUT_1", shape, f"{target}_INTERLEAVED"
        )
        ops.append(op("InterleavedToShardedPartial", (source, "shards")) | there)
        ops.append(op("ShardedToInterleavedPartial", ("shards", target)) | back)
    return ops


def record(parameters: dict, status: str, message: str | None, kernel_ns: float | None = None) -> dict:
    """A test in the sweep framework's record form."""
    metric = {"metric_name": "device_DEVICE KERNEL DURATION [ns]", "metric_value": kernel_ns}
    return {
        "full_test_name": "synthetic.eltwise.add",
        "test_case_name": "nightly",
        "input_hash": hashlib.sha224(repr(parameters).encode()).hexdigest(),
        "status": status,
        "message": message,
        "metrics": [metric] if kernel_ns else None,
        "op_params_set": [{"param_name": k, "param_value_text": str(v)} for k, v in parameters.items()],
    }


def eltwise_records(*, candidate: bool) -> list[dict]:
    """The candidate mends ROW_MAJOR, breaks FLOAT32 in L1, and is a quarter slower on BFLOAT8_B."""
    rng, records = random.Random(candidate), []
    dtypes, sides = ("BFLOAT16", "BFLOAT8_B", "FLOAT32"), (64, 256, 1024)
    grid = itertools.product(sides, sides, dtypes, ("TILE", "ROW_MAJOR"), ("DRAM", "L1"))
    for height, width, dtype, layout, buffer in grid:
        parameters = {"input_shape": [1, 1, height, width], "dtype": f"DataType.{dtype}"}
        parameters |= {"layout": f"Layout.{layout}", "input_memory_config": memory(buffer)}
        time = (1500 + height * width / 60) * rng.lognormvariate(0, 0.005)
        if (dtype, layout) == ("BFLOAT8_B", "ROW_MAJOR"):
            outcome = ("skipped", "INVALID VECTOR: BFLOAT8_B needs TILE")
        elif layout == "ROW_MAJOR" and not candidate:
            outcome = ("fail_assert_exception", fatal("Inputs to eltwise binary must be tilized"))
        elif candidate and (dtype, buffer) == ("FLOAT32", "L1"):
            outcome = ("fail_assert_exception", f"{rng.uniform(0.1, 0.5):.4f}")
        else:
            outcome = ("pass", "0.9999", round(time * (1.25 if candidate and dtype == "BFLOAT8_B" else 1)))
        records.append(record(parameters, *outcome))
    return records


def write_records(path: Path, records: list[dict]) -> Path:
    return write(path, json.dumps({"card_type": "n150", "tests": records}))


def write_demo(data_folder: Path) -> None:
    folder = data_folder / "sweeps"
    write_partial_sweep(folder / "synthetic_partial_sharding", "DRAM", "L1", samples=400)
    write_partial_sweep(folder / "synthetic_partial_sharding", "L1", "DRAM", samples=400, hang_at=371)
    for side in ("baseline", "candidate"):
        write_records(
            folder / f"synthetic_add_{side}.json.gz", eltwise_records(candidate=side == "candidate")
        )
