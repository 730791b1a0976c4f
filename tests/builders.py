"""Small ops reports, written by hand."""

import workbench as wb
from data.generators.ops import write_report


def op(name="Matmul", kernel=1000, gap=1000, device=0, **cells):
    """A device op's row. Further cells are named as the profiler's columns, with `_` for a space."""
    row = {
        "OP CODE": name,
        "OP TYPE": "tt_dnn_device",
        "DEVICE ID": device,
        "DEVICE ARCH": "wormhole_b0",
        "CORE COUNT": 64,
        "DEVICE KERNEL DURATION [ns]": kernel,
        "OP TO OP LATENCY [ns]": gap,
    }
    return row | {name.replace("_", " "): value for name, value in cells.items()}


def host_op(name="(torch) cat", host_ns=5000):
    return {"OP CODE": name, "OP TYPE": "python_fallback", "HOST DURATION [ns]": host_ns}


def signpost(label):
    return {"OP CODE": label, "OP TYPE": "signpost"}


def tensor(name, shape, dtype="BFLOAT16", memory="DRAM_INTERLEAVED"):
    sizes = {f"{name}_{axis}_PAD[LOGICAL]": size for axis, size in zip("WZYX", shape, strict=True)}
    return sizes | {f"{name}_DATATYPE": dtype, f"{name}_LAYOUT": "TILE", f"{name}_MEMORY": f"DEV_0_{memory}"}


def matmul(m, k, n, kernel, fidelity="HiFi4", dtype="BFLOAT16", memory="DRAM_INTERLEAVED", **cells):
    return (
        op("Matmul", kernel, MATH_FIDELITY=fidelity, **cells)
        | tensor("INPUT_0", (1, 1, m, k), dtype, memory)
        | tensor("INPUT_1", (1, 1, k, n), dtype, memory)
        | tensor("OUTPUT_0", (1, 1, m, n), dtype, memory)
    )


def run_of(folder, *rows, **options):
    return wb.load(write_report(folder / "ops_perf_results.csv", list(rows)), **options)
