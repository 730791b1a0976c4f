"""Two more synthetic variants of the vision transformer, each with one part of its tuning."""

from pathlib import Path

from data.generators.ops import model_rows, write_report


def retuned(row: dict, factor: float, **cells) -> dict:
    """The row with other settings, and all its kernel times scaled."""
    times = {
        name: round(value * factor) for name, value in row.items() if name.endswith("KERNEL DURATION [ns]")
    }
    return row | times | cells


def _low_fidelity(row: dict) -> dict:
    if row["OP CODE"].startswith("Matmul"):
        return retuned(row, 0.5 if row["MATH FIDELITY"] == "HiFi4" else 0.86, **{"MATH FIDELITY": "LoFi"})
    return row


def _fewer_cores(row: dict) -> dict:
    return retuned(row, 1.22, **{"CORE COUNT": 48}) if row["OP CODE"].startswith("Softmax") else row


def write_demo(data_folder: Path) -> None:
    for seed, (name, change) in enumerate({"lofi": _low_fidelity, "fewer_cores": _fewer_cores}.items(), 3):
        for repeat in (1, 2, 3):
            path = data_folder / "compare" / f"synthetic_{name}" / f"synthetic_{name}_{repeat}.csv.gz"
            write_report(path, list(map(change, model_rows(10 * seed + repeat))))
