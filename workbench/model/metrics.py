"""A metric: its unit, how it adds up, which way is better, and the least change that counts."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from numbers import Real
from typing import Literal, Self

from workbench.model.errors import WorkbenchError
from workbench.model.units import NS_PER, base_unit

DEVICE_THRESHOLD, HOST_THRESHOLD = 0.02, 0.05
# A repeat that is nearer to its fellows than twice the threshold is never an odd one.
HOST_OUTLIER = 2 * math.log1p(HOST_THRESHOLD)
Better = Literal["lower", "higher"]
Thresholds = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Metric:
    """`aggregate` says how its parts make a whole. `better` is None where nothing tells."""

    name: str
    unit: str = "ns"
    aggregate: Literal["sum", "max", "geomean"] = "geomean"
    better: Better | None = "lower"
    threshold: float = HOST_THRESHOLD
    # A threshold that is set for everything at once does not go below this.
    floor: float = 0.0
    # What a sentence calls it, where that is not its name.
    words: str = ""
    # A count has no noise.
    is_exact: bool = False

    @property
    def is_time(self) -> bool:
        return self.unit.strip().lower() in NS_PER

    @property
    def may_be_zero(self) -> bool:
        """A count of errors may be 0. A time or a rate of 0 is a measurement that died."""
        return base_unit(self.unit)[1].partition("/")[0] != "ns" and self.better != "higher"


KERNEL_TIME = Metric("kernel_ns", aggregate="sum", threshold=DEVICE_THRESHOLD, words="kernel time")
LATENCY = Metric("latency_ns", aggregate="sum", floor=HOST_THRESHOLD, words="latency")
# Stalls that recur in some passes leave the median as it was.
MEAN = Metric("mean_ns", floor=HOST_THRESHOLD, words="the mean pass")
TAIL = Metric("tail_ns", floor=HOST_THRESHOLD, words="the slow passes")
# Of one chip or rank, without the collectives, in which it waits for the others.
OWN_WORK = Metric(
    "own_work_ns", aggregate="sum", floor=HOST_THRESHOLD, words="kernel time outside collectives"
)
MEMORY = Metric("memory", "B", "max", threshold=DEVICE_THRESHOLD, words="peak memory", is_exact=True)
OP_COUNT = Metric("ops", "ops", "sum", threshold=0, words="the number of ops", is_exact=True)
FLOPS = Metric("flops", "FLOP", "sum", threshold=0, words="the FLOPs", is_exact=True)
# What a pass has only as a whole.
OF_A_PASS = {each.name: each for each in (MEMORY, OP_COUNT, FLOPS)}

_HIGHER = (
    "throughput|bandwidth|bw|goodput|speed ?up|acc|accuracy|utili[sz]ation|util|efficiency|occupancy"
    "|ipc|[hm][bf]u"
    "|pcc|psnr|ssim|f1|recall|precision|auc|bleu|correlation|similarity|(hit|pass) (rate|ratio)"
    "|[fqrt]ps|[gt]?flops"
    "|iops|tops|[kmgt]?bps"
)
_HARMS = "errors?|err|failures?|faults?|miss|misses|stalls?|retries|drops?|allocs?|allocations?"
_LOWER = (
    f"{_HARMS}|time|latency|duration|delay|overhead|ttft|tpot|cycles|instructions|memory|mem|rss|bytes|energy"
    "|power|loss|perplexity|mse|rmse|atol|rtol|ulp"
)
_COSTS = (
    rf"({'|'.join(NS_PER)}|ps|\w*seconds?|minutes?|h|hours?|[kmg]?cycles?|clocks?|ticks?|[mk]?j|{_HARMS})"
)
_CALLS = "op|call|iter|iteration"


@cache
def better_of(unit: str, *names: str) -> Better | None:
    """Which way is better, by the unit, and failing that by the first of the `names` that tells."""
    base = base_unit(unit)[1]
    if base in ("ns", "bytes"):
        return "lower"
    for text in (base, *names):
        words = " ".join(re.findall(r"[^\W_]+|/", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold()))
        # In a name a slash parts a benchmark from its parameters.
        if rate := re.fullmatch(r"(.*?) ?(?:\bper\b" + "|/" * (text is base) + r") (.+)", words):
            is_cost = re.search(rf"\b{_COSTS}$", rate[1]) or re.fullmatch(_CALLS, rate[2])
            return "lower" if is_cost or re.search(r"\b(time|latency)$", rate[1]) else "higher"
        # The last word is the thing itself: memory bandwidth is a bandwidth, and accuracy loss a loss.
        if found := list(re.finditer(rf"\b(?:(?P<higher>{_HIGHER})|{_LOWER})\b", words)):
            return "higher" if found[-1]["higher"] else "lower"
    return None


@dataclass(frozen=True)
class Tuning:
    """The thresholds and directions that a user set, by patterns of the names of benchmarks and metrics."""

    threshold: Mapping[str, float] = field(default_factory=dict)
    better: Mapping[str, Better] = field(default_factory=dict)
    _used: set[str] = field(default_factory=set, compare=False)

    @classmethod
    def of(cls, threshold: Thresholds = None, better: Mapping[str, str] | None = None) -> Self:
        shares = (
            threshold if isinstance(threshold, Mapping) else {} if threshold is None else {"*": threshold}
        )
        for share in shares.values():
            if not (isinstance(share, Real) and 0 <= share < 1):
                raise WorkbenchError(
                    f"The threshold is a share from 0 up to 1, such as 0.05 for 5%, not {share!r}."
                )
        if not isinstance(better, Mapping | None) or set((better or {}).values()) - {"lower", "higher"}:
            raise WorkbenchError(f"Which way is better is 'lower' or 'higher', by name, not {better!r}.")
        return cls(dict(shares), dict(better or {}))  # type: ignore[arg-type]

    def over(self, other: Self) -> Self:
        """These settings, and the other's where these have none."""
        return replace(
            self, threshold={**other.threshold, **self.threshold}, better={**other.better, **self.better}
        )

    def applied(self, metric: Metric, *names: str) -> Metric:
        """The metric of the benchmark, model or phase of these `names`. The last fitting pattern wins."""
        if not (self.threshold or self.better):
            return metric
        own = [name.casefold() for name in (*names, metric.name, metric.name.removesuffix("_ns")) if name]
        fitting = [
            pattern
            for pattern in (*self.threshold, *self.better)
            if any(fnmatchcase(name, pattern.casefold().replace("[", "[[]")) for name in own)
        ]
        self._used.update(fitting)
        threshold = max(self.threshold["*"], metric.floor) if "*" in self.threshold else metric.threshold
        thresholds = [
            threshold,
            *(share for name, share in self.threshold.items() if name in fitting and name != "*"),
        ]
        ways = [metric.better, *(way for name, way in self.better.items() if name in fitting)]
        return replace(metric, threshold=thresholds[-1], better=ways[-1])

    def refuse_unused(self) -> None:
        """A misspelt name must not leave a benchmark at its default in silence."""
        if unused := [name for name in (*self.threshold, *self.better) if name not in {"*", *self._used}]:
            raise WorkbenchError(
                f"A threshold or direction is set for {unused[0]!r}, but nothing has that name."
            )
