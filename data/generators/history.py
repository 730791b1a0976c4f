"""A synthetic nightly history with planted steps, creep and spikes. Every number is invented."""

import math
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from data.generators.output import write_rows

COLUMNS = ["run", "commit", "commit_time", "benchmark", "unit", "value"]
FIRST_NIGHT = datetime(2026, 1, 5, 18, tzinfo=UTC)
# name: unit, first level, noise, {night: factor from then on}, creep over the whole history
BENCHMARKS = {
    "llm/prefill": ("ms", 182.0, 0.006, {38: 1.14, 71: 0.93}, 0),
    "llm/decode": ("tokens/s", 61.0, 0.008, {38: 0.91}, 0),
    "llm/attention": ("us", 305.0, 0.005, {38: 1.31, 71: 0.85}, 0),
    "vit/inference": ("ms", 6.4, 0.004, {20: 0.88, 87: 1.09}, 0),
    "resnet/inference": ("ms", 3.1, 0.007, {52: 1.22, 60: 1 / 1.22}, 0),
    "matmul/4096": ("us", 940.0, 0.003, {20: 0.82}, 0),
    "softmax/1024": ("us", 262.0, 0.006, {}, 0),
    "all_gather/8": ("us", 71.0, 0.02, {}, 0),
    "dram/read": ("GB/s", 231.0, 0.004, {}, 0),
    "host/dispatch": ("us", 4.2, 0.01, {}, 0.09),
    "host/compile": ("s", 41.0, 0.025, {66: 1.17}, 0),
    "host/peak_memory": ("MB", 1830.0, 0.002, {}, 0),
}


def history_rows(seed: int = 0, *, nights: int = 90, benchmarks: dict = BENCHMARKS) -> list[dict]:
    rng = random.Random(seed)
    rows = []
    for night in range(nights):
        time = FIRST_NIGHT + timedelta(days=night)
        run = {"run": night + 1, "commit": f"{rng.getrandbits(160):040x}", "commit_time": time.isoformat()}
        for name, (unit, level, noise, steps, creep) in benchmarks.items():
            value = level * math.prod(factor for start, factor in steps.items() if night >= start)
            value *= (1 + creep * night / nights) * rng.lognormvariate(0, noise)
            if rng.random() < 0.015 and night < nights - 1:
                value *= rng.uniform(1.1, 1.5) ** (-1 if "/s" in unit else 1)
            rows.append(run | {"benchmark": name, "unit": unit, "value": f"{value:.5g}"})
    return rows


def many_benchmarks(seed: int, count: int, nights: int) -> dict:
    """For speed tests: one commit in forty moves a fifth of the benchmarks."""
    rng = random.Random(seed)
    commits = rng.sample(range(nights), nights // 40)
    return {
        f"suite_{number // 8}/case_{number}": (
            "ns",
            10 ** rng.uniform(3, 8),
            rng.uniform(0.003, 0.04),
            {night: rng.lognormvariate(0, 0.12) for night in commits if rng.random() < 0.2},
            0,
        )
        for number in range(count)
    }


def write_history(path: Path, rows: list[dict]) -> Path:
    return write_rows(path, COLUMNS, rows)


def write_demo(data_folder: Path) -> None:
    write_history(data_folder / "history" / "synthetic_nightly_history.csv.gz", history_rows())
