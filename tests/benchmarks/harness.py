"""Timing of whole processes beside a baseline."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

WORKBENCH = [sys.executable, "-m", "workbench"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None
    output: str = ""


@dataclass(frozen=True)
class Result:
    """What was measured, beside its baseline. `target` is the most that their ratio may be."""

    name: str
    ours: Timing
    baseline_name: str
    baseline: Timing
    target: float | None = None
    remark: str = ""


def process(*command, repeats=3):
    """The best wall time of a command, with its peak memory and its output."""
    timings = []
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE, text=True) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise RuntimeError(f"{command} ended with status {status}")
        timings.append(Timing(time.perf_counter() - start, usage.ru_maxrss / 1024, output))
    return min(timings, key=lambda timing: timing.seconds)


def python(code, *arguments, repeats=3):
    return process(sys.executable, "-c", code, *arguments, repeats=repeats)
