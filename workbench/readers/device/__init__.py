"""tt-metal's device profiler log, `profile_log_device.csv`, of every generation."""

from workbench.errors import FormatError
from workbench.model import Run
from workbench.readers.device import spans
from workbench.readers.device.dispatch import assign_commands
from workbench.readers.device.executions import find_executions
from workbench.readers.device.launches import survey
from workbench.readers.device.layout import CLOCK, REQUIRED, find_layout
from workbench.readers.device.markers import Markers
from workbench.readers.overlap import while_importing_pandas
from workbench.readers.source import Source
from workbench.readers.tabular import find_header


def matches(source: Source) -> bool:
    return bool(find_header(source, *REQUIRED) or CLOCK.search(source.head[:60]))


def read(source: Source) -> list[Run]:
    with while_importing_pandas():
        markers = Markers(find_layout(source))
        found = survey(markers)
    # These two need pandas.
    from workbench.readers.device.damage import coverage, notes_on
    from workbench.readers.device.tables import Tables, ops_table

    if not found.counts["markers"]:
        raise FormatError(
            f"{source.path}, line {found.lines['unreadable'].min()}: no row has a readable core, time "
            "and type. Do the rows fit the header?"
        )
    row, call = find_executions(markers, found.launches)
    cores = spans.core_spans(markers, found.launches, row)
    columns = spans.op_columns(markers, found, cores, row, call)
    commands, figures, unseen_programs = assign_commands(found.commands, columns)
    ops = ops_table(columns | figures, markers.ns_per_cycle)

    meta = markers.layout.meta | found.counts | {"files": [str(source.path)], "path": str(source.path)}
    meta |= {"coverage": coverage(found), "dispatch_cores": int((found.roles > 0).sum())}
    if meta["dispatch_cores"]:
        meta["mode"] = "dispatch cores profiled"
    if source.time:
        meta["time"] = source.time
    tables = Tables(markers, row, found.offsets, cores, found.roles, commands).by_name(
        has_events=bool(meta["events"])
    )
    notes = notes_on(markers, found, ops, unseen_programs)
    return [Run(_name(source), "device", {"ops": ops, **tables}, meta, notes)]


def _name(source: Source) -> str:
    """Every log has the same file name, so that of the nearest folder that a person chose says more."""
    usual = {"profile_log_device", ".logs", "profiler", "generated"}
    names = [source.name, *(folder.name for folder in source.path.resolve().parents)]
    return next(name for name in names if name not in usual) or source.name
