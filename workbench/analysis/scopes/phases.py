"""Executions of the same work as a phase, and what is set aside beside it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from workbench.analysis.scopes.declared import MARKED, PHASE, WARM_UP, Declared, stem
from workbench.analysis.scopes.executions import INFERRED, MARK, REPLAY, Execution
from workbench.analysis.scopes.launches import Launches
from workbench.analysis.scopes.layers import OUT
from workbench.analysis.scopes.passes import cold_count
from workbench.model.schemas import NO_SCOPE, REGION, STEP
from workbench.model.units import counted
from workbench.stats.fold import as_text

MEASURED, RECORDING, OTHER = "measured", "recording", "other"
UNNAMED, REMAINS, PREFILL, DECODE = "model", "other ops", "prefill", "decode"
NEARLY_WHOLE = 0.9
# A benchmark goes through a few sizes, and each is a phase.
MOST_SIZES = 8


@dataclass(frozen=True)
class Passes:
    """The warm pass that each op of a phase belongs to, from 0, or `OUT`; and how they were found."""

    numbers: np.ndarray
    # The same for all passes, cold and incomplete ones too.
    copies: np.ndarray
    noun: str
    cold: int = 0
    # Whether the pass that is numbered is a cold one, for want of a better.
    is_cold: bool = False
    # Whether the last pass stops before its end.
    is_cut: bool = False
    # Whether they may as well be the layers of one pass.
    is_doubtful: bool = False

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def total(self) -> int:
        return int(self.copies.max()) + 1

    def described(self, *, every: bool = False) -> str:
        """The typical pass among them, or `every` one."""
        found = counted(self.count, self.noun, f"{self.noun}es" * self.noun.endswith("s"))
        if self.count == 1:
            return f"the {self.noun}"
        return found if every else f"{'one' if self.count == 2 else 'the median'} of {found}"


@dataclass(frozen=True, eq=False)
class Phase:
    """`places` count the device ops, a row per op. `passes` numbers these, if the phase repeats."""

    name: str
    role: str
    places: np.ndarray
    passes: Passes | None = None
    # Whether the file gave the name, which then holds from run to run.
    is_named: bool = False
    # Whether it lies between `start` and `stop`.
    is_marked: bool = False
    # Of an engine's steps: what they do, for how many requests, and on how many tokens.
    batch: tuple[str, int, int] | None = None
    # The usual sum of their sequences' lengths, or 0 where the engine does not say.
    context: float = 0

    @property
    def full_name(self) -> str:
        """A name for an engine's steps that holds whatever other steps the run has."""
        if not self.batch:
            return self.name
        mode, requests, tokens = self.batch
        return f"{mode} of {counted(tokens, 'token')}" + f" for {counted(requests, 'request')}" * (
            requests != tokens
        )


def as_phases(ops: Launches, declared: Declared, found: list[Execution]) -> list[Phase]:
    """Every execution in one phase. `places` are those among `ops`."""
    said, has_heavy = declared.meanings, ops.heavy.any()
    is_declared = [bool(each.noun) or each.scope != NO_SCOPE for each in found]
    claimed = [e for e, own in zip(found, is_declared, strict=True) if own and said[e.scope] != WARM_UP]
    groups = _grouped(ops, declared, claimed)
    aside: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    phases = [_phase(ops, declared, group) for group in _without_warm_ups(ops, declared, groups, aside)]
    loose = [e for e, own in zip(found, is_declared, strict=True) if not own or said[e.scope] == WARM_UP]
    twins = (
        _twins(ops, phases) if any(ops.heavy[each.places].any() or not has_heavy for each in loose) else {}
    )
    rest = [piece for each in loose for piece in _without_twins(ops, each, twins, aside)]
    # A warm-up's twin may itself be no more than what follows it.
    if later := [each for each in rest if said[each.scope] != WARM_UP and ops.heavy[each.places].any()]:
        twins = _twins(ops, [Phase(UNNAMED, MEASURED, later[-1].places)])
        rest = [
            p
            for e in rest
            for p in (_without_twins(ops, e, twins, aside) if said[e.scope] == WARM_UP else [e])
        ]
    is_work = [bool(ops.heavy[each.places].any()) or not (phases or has_heavy) for each in rest]
    aside[REMAINS, OTHER] += [each.places for each, own in zip(rest, is_work, strict=True) if not own]
    if work := [each.places for each, own in zip(rest, is_work, strict=True) if own]:
        phases.append(_phase(ops, declared, [Execution(np.concatenate(work))]))
    phases += [Phase(*kind, np.sort(np.concatenate(own))) for kind, own in aside.items() if own]
    return _told_apart(ops, sorted(phases, key=lambda phase: phase.places[0]))


def _fed(ops: Launches, each: Execution) -> tuple[int, ...]:
    """An execution is known by its inputs: the shapes of its first heavy op and first multiplication."""
    heavy = each.places[ops.heavy[each.places]]
    if not len(heavy):
        return tuple(np.unique(ops.name[each.places]).tolist()) if each.noun == REPLAY else ()
    return int(ops.shape[heavy[0]]), int(ops.shape[heavy[ops.embeds[heavy].argmin()]])


def _batch(declared: Declared, scope: int) -> tuple[str, int, int] | None:
    if declared.kinds[scope] != STEP:
        return None
    mode, requests, tokens = (declared.table[name].iloc[scope] for name in ("mode", "requests", "tokens"))
    return mode, int(requests), int(tokens)


def _grouped(ops: Launches, declared: Declared, found: list[Execution]) -> list[list[Execution]]:
    groups: dict[tuple, list[Execution]] = defaultdict(list)
    for each in found:
        # A trace is one phase whatever signposts its replays lie between.
        name = "" if each.noun == REPLAY else stem(declared.names[each.scope])
        key = _batch(declared, each.scope) or ((name, each.trace, bool(each.noun)), _fed(ops, each))
        groups[key].append(each)
    # Eager steps that each have their own size, as with batches of any length, are one phase all the same.
    lone = Counter(
        key[0] for key, own in groups.items() if len(own) == 1 and len(key) == 2 and own[0].noun != REPLAY
    )
    joined: dict[tuple, list[Execution]] = defaultdict(list)
    for key, own in groups.items():
        joined[
            key[:1] if len(own) == 1 and lone[key[0]] > (2 if own[0].noun == MARK else MOST_SIZES) else key
        ] += own
    return [part for own in joined.values() for part in _prompt_apart(ops, own)]


def _prompt_apart(ops: Launches, group: list[Execution]) -> list[list[Execution]]:
    """With no shapes in the file, a generation's first pass still lacks the ops that extend the cache."""
    if len(group) > 2 and group[0].scope == NO_SCOPE and ops.samples[group[0].places].any():
        first, *later = (len(each.places) for each in group)
        one = ops.at(group[0].places)
        is_shapeless = len(set(one.shape[one.heavy])) == len(set(one.name[one.heavy]))
        if is_shapeless and first < min(later) and len(set(later[:-1])) == 1:
            return [group[:1], group[1:]]
    return [group]


def _without_warm_ups(
    ops: Launches, declared: Declared, groups: list[list[Execution]], aside: dict
) -> list[list[Execution]]:
    """Eager passes outside any named region are set aside, if a trace or a named phase does the same work."""

    def work(each: Execution) -> bytes:
        own = ops.at(each.places)
        return own.code[own.anchors].tobytes()

    def is_plain(group: list[Execution]) -> bool:
        return group[0].noun == INFERRED and group[0].scope == NO_SCOPE

    if not any(map(is_plain, groups)):
        return groups
    twins = {work(group[-1]): group[0].places[0] for group in groups if not is_plain(group)}
    kept = []
    for group in groups:
        if is_plain(group) and (start := twins.get(work(group[-1]))) is not None:
            for each in group:
                aside[WARM_UP if each.places[0] < start else "further runs", WARM_UP].append(each.places)
        else:
            kept.append(group)
    return kept


def _twins(ops: Launches, phases: list[Phase]) -> dict[str, tuple[Launches, Phase]]:
    """One pass of each phase, by the text of its anchors."""
    passes = [(ops.at(p.places[p.passes.numbers == 0] if p.passes else p.places), p) for p in phases]
    return {as_text(one.code[one.anchors]): (one, phase) for one, phase in passes}


def _without_twins(
    ops: Launches, whole: Execution, twins: dict[str, tuple[Launches, Phase]], aside: dict
) -> list[Execution]:
    """Set aside what runs a phase's ops before it does, or outside its signposts, and give the rest."""
    own, free = ops.at(whole.places), np.ones(len(whole.places), bool)
    anchors = own.anchors
    text = as_text(own.code[anchors])
    for pattern, (one, phase) in sorted(twins.items(), key=lambda twin: -len(twin[0])):
        start = text.find(pattern)
        fits = np.isin(own.name, one.name) & ~own.heavy if start >= 0 else free
        while start >= 0:
            low, high = anchors[start], anchors[start + len(pattern) - 1] + 1
            low -= int(np.append(fits[max(0, low - one.anchors[0]) : low][::-1], False).argmin())
            high += int(np.append(fits[high : high + len(one) - 1 - one.anchors[-1]], False).argmin())
            is_early = own.place[low] < one.place[0]
            if (is_early or phase.is_named or phase.is_marked) and free[anchors[start]]:
                aside[WARM_UP if is_early else "further runs", WARM_UP].append(
                    whole.places[low:high][free[low:high]]
                )
                free[low:high] = False
            start = text.find(pattern, start + len(pattern))
    left = np.flatnonzero(free)
    pieces = np.split(left, np.flatnonzero(np.diff(left) > 1) + 1) if len(left) else []
    return [replace(whole, places=whole.places[piece]) for piece in pieces]


def _phase(ops: Launches, declared: Declared, group: list[Execution]) -> Phase:
    first, said = group[0], declared.meanings[[each.scope for each in group]]
    # Replays within a warm-up, or outside the signposts that mark others, are not measured.
    wanted = next(
        own for own in ((said == PHASE) | (said == MARKED), said != WARM_UP, said == said) if own.any()
    )
    places = np.concatenate([each.places for each in group])
    copies = np.repeat(np.arange(len(group)), [len(each.places) for each in group])
    if (np.diff(places) < 0).any():
        places, copies = np.sort(places), copies[np.argsort(places)]
    shown = [each for each, own in zip(group, wanted, strict=True) if own]
    names = {declared.names[_naming(ops, declared, each)] for each in shown}
    names = names if len(names) == 1 else set(map(stem, names))
    label = names.pop() if len(names) == 1 else ""
    batch, is_marked = _batch(declared, first.scope), label.lower() == MARKED
    name = batch[0] if batch else "" if is_marked else label
    passes = _passes(ops.at(places), copies, first, wanted) if first.noun else None
    context = (
        declared.table["context"].iloc[[each.scope for each in group]].fillna(0).median() if batch else 0
    )
    default = UNNAMED if first.trace == OUT else f"trace {first.trace}"
    return Phase(name or default, MEASURED, places, passes, bool(name), is_marked, batch, context)


def _naming(ops: Launches, declared: Declared, each: Execution) -> int:
    """The scope that says what an execution is for, or else the outermost region that holds its work."""
    if each.scope != NO_SCOPE:
        return each.scope
    heavy = each.places[ops.heavy[each.places]]
    ends = (heavy if len(heavy) else each.places)[[0, -1]]
    first, last = (declared.chain(int(ops.scope[place]))[:1] for place in ends)
    is_around = (
        first and first == last and declared.kinds[first[0]] == REGION and not declared.meanings[first[0]]
    )
    return first[0] if is_around and each.noun != MARK else NO_SCOPE


def _passes(ops: Launches, copies: np.ndarray, first: Execution, wanted: np.ndarray) -> Passes:
    sizes, noun = np.bincount(copies), first.noun
    cold = 0 if noun == REPLAY else cold_count(ops, copies)
    timed = np.bincount(copies, ops.timed) / sizes
    # The profiler's buffer may fill before any warm pass is nearly whole.
    if cold and timed[cold:].max() < NEARLY_WHOLE * timed[cold - 1]:
        noun = "cold pass, as the warm ones lack device data"
        return Passes(np.where(copies == cold - 1, 0, OUT), copies, noun, is_cold=True)
    # A pass is cut short if it lacks the end of the others. A profiler's step is whole, whatever it ran.
    work = np.bincount(copies, ops.heavy) if ops.heavy.any() and noun == INFERRED else sizes
    is_short = (work < np.median(work[:-1] if len(work) > 1 else work)) & (noun != MARK)
    if noun == INFERRED:
        is_short[:-1] = False
        is_short[-1] |= len(sizes) > cold + 1 and sizes[-1] < sizes[cold:-1].min()
    kept = wanted & ~is_short & (np.arange(len(sizes)) >= cold)
    if not kept.any():
        noun = "first pass, as the second is cut short"
        return Passes(np.where(copies == 0, 0, OUT), copies, noun, is_cold=bool(cold), is_cut=True)
    numbers = np.where(kept, kept.cumsum() - 1, OUT)[copies]
    return Passes(numbers, copies, noun, cold, is_cut=bool(is_short[-1]), is_doubtful=first.is_doubtful)


def _told_apart(ops: Launches, phases: list[Phase]) -> list[Phase]:
    """A pass that samples, and then others that take its token, are a prefill and its decode steps."""
    unnamed = [p for p in phases if p.name == UNNAMED and p.passes and ops.samples[p.places].any()]
    if len(unnamed) < 2:
        return phases
    steps = max(unnamed[1:], key=lambda phase: len(phase.places))
    prompts = [p for p in unnamed if p is not steps]
    # Each prompt is followed at once by a step.
    if (
        not all(np.isin(p.places[-1] + 1, steps.places) for p in prompts)
        or not steps.passes
        or steps.passes.total < 2
    ):
        return phases
    return [replace(p, name=DECODE if p is steps else PREFILL) if p in unnamed else p for p in phases]
