"""The gate beside a bare read of its files. As a script, how often it is wrong on real noise."""

import sys
from dataclasses import replace

import numpy as np

import workbench as wb
from data.generators.ops import model_rows, write_report
from data.generators.ttrt import TESTS, write_suite
from tests.benchmarks.harness import WORKBENCH, Result, process, python

READ = "import glob, pandas, sys; [pandas.read_csv(f) for f in glob.glob(sys.argv[1], recursive=True)]"
OPS_A_LAYER = 14


def against_baseline(name, folder):
    ours = process(*WORKBENCH, "check", folder / "new", "--baseline", folder / "old", repeats=2)
    assert ours.output.startswith("PASSED")
    return Result(name, ours, "`pandas.read_csv` of the files", python(READ, folder / "**/*.csv", repeats=2))


def model(folder, ops):
    for seed, name in enumerate(["new/0", "old/1", "old/2", "old/3"]):
        write_report(folder / f"{name}.csv", model_rows(seed, layers=ops // OPS_A_LAYER, passes=1))
    return against_baseline(f"`check`, {ops:,} ops against 3 repeats", folder)


def suite(folder, count):
    tests = {f"test_perf_{number}": TESTS["test_perf_relu"] for number in range(count)}
    for seed, side in enumerate(["new", "old"]):
        write_suite(folder / side, seed, tests=tests, loops=1)
    return against_baseline(f"`check`, a ttrt suite of {count} tests against another", folder)


def run(scratch):
    return [
        *(model(scratch / f"model_{ops}", ops) for ops in (2_000, 20_000)),
        *(suite(scratch / f"suite_{count}", count) for count in (30, 300)),
    ]


def simulate(repeats, baseline_runs, trials, seed=0):
    """A simulated time is the op's level times a real deviation of an op of about its size.

    Gives the shares of no-change runs that fail and of runs with 20 ops slowed by 25% that fail, the share of
    slowed ops named, and the innocent ops named in a run.
    """
    rng = np.random.default_rng(seed)
    logs = np.log([each.ops["kernel_ns"].to_numpy() for each in repeats])
    level, count = logs.mean(axis=0), len(repeats)
    deviations = (logs - level) * np.sqrt(count / (count - 1))
    by_size = np.argsort(level)
    rank = np.argsort(by_size)

    def draw(slowed=()):
        similar = by_size[np.clip(rank + rng.integers(-3, 4, len(level)), 0, len(level) - 1)]
        times = np.exp(level + deviations[rng.integers(count, size=len(level)), similar])
        times[list(slowed)] *= 1.25
        ops = repeats[-1].ops.assign(kernel_ns=times.round())
        return replace(repeats[-1], tables={"ops": ops}, meta={})

    counts = np.zeros(4)
    for _ in range(trials):
        baseline = [draw() for _ in range(baseline_runs)]
        slowed = set(rng.choice(len(level), 20, replace=False))
        same, worse = (wb.check(draw(rows), baseline=baseline) for rows in ((), slowed))
        named = set(worse.culprits.get("candidate_row", []))
        counts += [not same, not worse, len(named & slowed) / 20, len(named - slowed)]
    return counts / trials


if __name__ == "__main__":
    real = wb.load_all(sys.argv[1])
    for runs in map(int, sys.argv[3:] or (1, 2, 3, 6)):
        false_alarms, caught, named, innocent = simulate(real, runs, int(sys.argv[2]), seed=runs)
        print(f"{runs} baseline runs: {false_alarms=:.1%} {caught=:.1%} {named=:.1%} {innocent=:.2f}")
