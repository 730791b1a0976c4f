"""What the openings of all pages share: their findings, and the facts of what was measured."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.analysis.latency import is_cold, latency, set_aside
from workbench.analysis.selection import Selection, filters_text
from workbench.hardware import chip_of
from workbench.model import SYNTHETIC, Run
from workbench.model.errors import NothingToShow
from workbench.model.kinds import is_trace, kind_of
from workbench.model.schemas import Meta
from workbench.model.units import counted, duration, listed, number, number_ranges
from workbench.views.view import ViewFunction

MOST_POINTS = 5


def findings_of(subject: Any, *questions: ViewFunction) -> list[str]:
    """The finding of each of these views that the subject can feed."""
    found = []
    for question in questions:
        with suppress(NothingToShow):
            found.append(question(subject).finding)
    return found


def files_text(runs: Iterable[Run], most: int = 5) -> str:
    files = dict.fromkeys(file for run in runs for file in run.meta.get("files", [run.name]))
    names = list(dict.fromkeys(Path(file).name for file in files))[:most]
    return listed(
        [*names, f"{len(files) - len(names):,} more"] if len(files) > len(names) else names, most + 1
    )


# A page goes into this many phases. It lists them all.
MOST_PHASES = 5


def chip_text(meta: Meta) -> str:
    """`Blackhole (p100) at 1,350 MHz`, as far as that is known."""
    name, chip = meta.get("device") or meta.get("arch", "").capitalize(), chip_of(meta)
    card = f" ({chip.name})" if chip and chip.name != chip.arch else ""
    clock = f" at {number(meta['clock_mhz'])} MHz" if meta.get("clock_mhz") else ""
    return name and name + card + clock


def chips_text(runs: Iterable[Run], most: int = 5) -> str:
    return listed(dict.fromkeys(filter(None, (chip_text(run.meta) for run in runs))), most)


def synthetic_notes(runs: Iterable[Run]) -> list[str]:
    """A store keeps the flag of demo data, and not its note."""
    return [SYNTHETIC] if any(run.meta.get("synthetic") for run in runs) else []


def subject_name(run: Selection) -> str:
    """The run's name, after that of the phase where one was asked for."""
    phase = run.window.phase
    return f"{phase.name} of {run.name}" if phase and run.window.settings.phase is not None else run.name


def phase_name(run: Selection) -> str:
    """The name of the selection's phase, where the run has others."""
    return run.window.phase.name if run.window.phase and run.window.others else ""


def kernel_finding(run: Selection) -> str:
    """Both times of the window, or of every measured phase where none was asked for."""
    if run.window.phase and run.window.others and run.window.settings.phase is None:
        count = len(run.window.others) + 1
        times = [f"{name}: {_times(each)}." for name, each in run.by_phase(MOST_PHASES).items()]
        times += [f"The table of phases has the other {count - MOST_PHASES:,}."] * (count > MOST_PHASES)
        return (
            f"The run has {count:,} measured phases. {' '.join(times)} What follows is about "
            f"{run.window.phase.name}."
        )
    timed, total = (
        int(run.ops["calls"].fillna(1)[run.ops["kernel_ns"].notna()].sum()),
        duration(run.ops["kernel_ns"].sum()),
    )
    where = f" in one {run.window.noun}" * bool(run.window.noun)
    finding = f"{counted(timed, 'op')} {'takes' if timed == 1 else 'take'} {total} of kernel time{where}."
    if (waited := latency(run)) > 0 and timed > 1:
        return f"{finding} With the gaps between them, the latency is {duration(waited)}."
    if not is_cold(run):
        return finding
    if kind_of(run).sees_host:
        return f"{finding} This is a first (cold) pass, so its latency is not given."
    return f"{finding} The gaps are as long as those of a first (cold) pass, so no latency is given."


def _times(run: Selection) -> str:
    ops, waited = run.ops, latency(run)
    kernel = (
        f"{duration(ops['kernel_ns'].sum(min_count=1))} of kernel time in "
        f"{counted((~ops['host']).sum(), 'op')}"
    )
    return kernel + (f", latency {duration(waited)}" if waited > 0 else ", in a cold pass" * is_cold(run))


def selection_facts(run: Selection) -> dict[str, str]:
    chip = ", ".join(filter(None, [chip_text(run.meta), run.meta.get("arch_source")]))
    facts = {"Files": files_text([run])}
    facts["Device" if is_trace(run) else "Chip"] = chip or "unknown; name it with --arch"
    if len(devices := run.whole.ops["device"].dropna().unique()) > 1:
        if not run.has_row_per_op:
            merged = "times are summed over them"
        elif is_trace(run):
            merged = "a step's ops are those of the device with most kernel time"
        else:
            merged = "each op counts once, at its slowest device"
            merged += " (collectives at their mean)" * kind_of(run).sees_host
        facts["Devices"] = f"{number_ranges(devices)}; {merged}"
    facts["Window"] = run.window.description
    if run.window.phases and (rest := set_aside(run)):
        facts["Set aside"] = listed(rest)
    return facts | ({"Filters": filters_text(run.filters)} if run.filters else {})
