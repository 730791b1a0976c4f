"""A synthetic `ttrt perf` suite in today's layout. Every number is invented."""

import json
import random
from pathlib import Path

from data.generators.ops import write_report

UNARY = {"relu": 3_100, "gelu": 5_900, "exp": 4_800, "sigmoid": 6_400, "sqrt": 4_100}
BINARY = {"add": 2_600, "mul": 2_700, "div": 5_200}


def _unary(name, kernel_ns):
    return "UnaryDeviceOperation", kernel_ns, f"{{'op_chain': 'UnaryOpType::{name.upper()}'}}"


def _binary(name, kernel_ns):
    return "BinaryNgDeviceOperation", kernel_ns, f"{{'binary_op_type': 'BinaryOpType::{name.upper()}'}}"


# Each test's ops: name, time and attributes.
TESTS = {
    "mlp": [
        ("MatmulDeviceOperation", 21_000, "{}"),
        _binary("add", 2_600),
        _unary("relu", 3_100),
        ("MatmulDeviceOperation", 4_800, "{}"),
        _binary("add", 2_400),
        ("SoftmaxDeviceOperation", 4_200, "{}"),
    ],
    "test_perf_matmul": [("MatmulDeviceOperation", 14_500, "{}")],
    "test_perf_softmax": [("SoftmaxDeviceOperation", 7_300, "{}")],
    **{f"test_perf_{name}": [_unary(name, ns)] for name, ns in UNARY.items()},
    **{f"test_perf_{name}": [_binary(name, ns)] for name, ns in BINARY.items()},
}


def rows_of_test(test, ops, rng, *, loops=3, factor=1.0, cores=64, blank=False):
    """One const-eval op, then in each loop an input conversion and the test's ops."""
    rows = []

    def add(name, kernel_ns, attributes, loop, line, **flags):
        kernel = round(kernel_ns * rng.lognormvariate(0, 0.006))
        device = {"CORE COUNT": cores, "DEVICE KERNEL DURATION [ns]": kernel}
        rows.append(
            {
                "OP CODE": name,
                "OP TYPE": "tt_dnn_device",
                "GLOBAL CALL COUNT": (len(rows) + 1) * 1024,
                "DEVICE ID": 0,
                "DEVICE ARCH": "wormhole_b0",
                "ATTRIBUTES": attributes,
                "HOST DURATION [ns]": 40_000 if loop else 600_000_000,
                **({} if blank else device),
                "LOC": f'loc("synthetic_{test}.mlir":{line}:10)',
                "CONST_EVAL_OP": "false",
                "INPUT_LAYOUT_CONVERSION_OP": "false",
                "PROGRAM_METADATA": str({"loop_number": loop, "program_index": 0}),
            }
            | flags
        )

    add("TypecastDeviceOperation", 9_000, "{}", 0, 2, CONST_EVAL_OP="true")
    for loop in range(loops):
        add("TilizeDeviceOperation", 5_000, "{}", loop, 3, INPUT_LAYOUT_CONVERSION_OP="true")
        for place, (name, kernel_ns, attributes) in enumerate(ops):
            # A linear layer is lowered to a matmul and an add at one location.
            line = 4 + place - (place > 0 and ops[place - 1][0].startswith("Matmul"))
            add(name, kernel_ns * factor, attributes, loop, line)
    return rows


def write_suite(folder: Path, seed=0, *, tests=TESTS, loops=3, slower=(), blank=(), failed=()) -> Path:
    """`slower` tests take 40% longer, `blank` ones lack device data, and `failed` ones a report."""
    rng, results = random.Random(seed), []
    for test, ops in tests.items():
        binary = f"{test}.mlir.tmp.ttnn"
        results.append(
            {
                "file_path": f"synthetic/{binary}",
                "result": "error" if test in failed else "pass",
                "exception": "Device data mismatch (synthetic)" if test in failed else "",
                "artifacts": "/synthetic/ttrt-artifacts",
                "program_index": "all",
            }
        )
        if test not in failed:
            change = {"factor": 1.4, "cores": 32} if test in slower else {}
            rows = rows_of_test(test, ops, rng, loops=loops, blank=test in blank, **change)
            write_report(folder / "ttrt-artifacts" / binary / "perf" / "ops_perf_results.csv", rows)
    (folder / "perf_results.json").write_text(json.dumps(results, indent=2) + "\n")
    return folder


def write_demo(data_folder: Path) -> None:
    write_suite(data_folder / "ttrt" / "synthetic_good", 1)
    write_suite(
        data_folder / "ttrt" / "synthetic_nightly",
        2,
        slower=["test_perf_gelu"],
        blank=["test_perf_sqrt"],
        failed=["test_perf_div"],
    )
