"""`metric_report.csv` and `database.csv`, of any generation."""

import re

import polars as pl

from workbench.errors import FormatError
from workbench.files import FORMULA_START
from workbench.readers.cells import parse_numbers, parse_times
from workbench.readers.source import Source
from workbench.readers.tabular import SURPLUS, Header, find_header, refuse_cut_off, scan_table, trimmed
from workbench.readers.xla import summaries
from workbench.readers.xla.records import COUNTS, TEXTS, BadRecord, Damage, Results, identity

# What `workbench xla analyze` calls the cells that it found beyond the end of a database's header.
UNNAMED = "unnamed_"
MISALIGNED = "its cells do not fit the header, as when rows with other metrics are appended by position"


def header_of(source: Source) -> Header | None:
    return find_header(source, "model_name", "median_total_time")


def read(source: Source, header: Header) -> Results:
    refuse_cut_off(source, header)
    damage = Damage(source)
    table = _cells(source, header)
    unnamed = [key for key in table.columns if key == SURPLUS or key.startswith(UNNAMED)]
    table = _without(table, pl.any_horizontal(pl.col(unnamed).is_not_null()), damage)
    if "batch_size" in table and "test" in table:
        table = _without(table, pl.col("batch_size").is_in(["eval", "train"]), damage)

    names = {key: _name(key, header) for key in header.keys if summaries.STATISTIC.fullmatch(key)}
    table, notes = parse_numbers(table, source, header, [*names, *summaries.OTHER_NUMBERS])
    table, more_notes = parse_numbers(table, source, header, COUNTS, whole=True)
    table = _with_seconds(table, source, header)
    for key in filter(lambda key: key.startswith("median_"), names):
        # A row shorter than the header can only be told from its values.
        low, high = (pl.col(f"^a?{end}_{key.removeprefix('median_')}$") for end in ("min", "max"))
        table = _without(table, pl.any_horizontal(False, low > pl.col(key), high < pl.col(key)), damage)

    rows, kept = [], []
    for place, fields in enumerate(table.iter_rows(named=True)):
        try:
            rows.append(identity(fields["line"], fields))
            kept.append(place)
        except BadRecord as cause:
            damage.skipped[str(cause)].append(fields["line"])
    numbers = table[kept].select(pl.col(pl.Float64)).to_pandas().rename(columns=names)
    found = summaries.results(rows, numbers, damage)
    found.notes.extend([*notes, *more_notes])
    return found


def _cells(source: Source, header: Header) -> pl.DataFrame:
    """As `read_table`, but a row with too many cells is kept, and a traceback's lines are counted."""
    columns = [*header.keys, SURPLUS]
    try:
        table = scan_table(source, header, schema=dict.fromkeys(columns, pl.String)).collect()
    except pl.exceptions.PolarsError as error:
        raise FormatError(f"{source.path}: cut off inside a quoted cell, or not valid CSV.") from error
    breaks = pl.sum_horizontal(pl.col(columns).str.count_matches("\n", literal=True))
    table = table.select(pl.col("line") + breaks.cum_sum() - breaks, *map(trimmed, columns))
    texts = pl.col([key for key in TEXTS if key in table])
    return table.filter(
        pl.any_horizontal(pl.col(columns).is_not_null()),
        pl.col("median_total_time").ne_missing(header.spelling("median_total_time")),
    ).with_columns(texts.str.replace("^'" + FORMULA_START.removeprefix("^"), "$1"))


def _without(table: pl.DataFrame, misaligned: pl.Expr, damage: Damage) -> pl.DataFrame:
    if lines := table.filter(misaligned)["line"].to_list():
        damage.skipped[MISALIGNED] += lines
    return table.remove(misaligned)


def _name(key: str, header: Header) -> str:
    """A column's name as the analyzer spells it: in lower case, but for XLA's own two metrics."""
    spelling = header.spelling(key)
    if spelling.lower() == key and spelling[0].islower():
        return spelling
    return re.sub(r"_xla_(compile|execute)_?time_", lambda found: f"_xla_{found[1].title()}Time_", key)


def _with_seconds(table: pl.DataFrame, source: Source, header: Header) -> pl.DataFrame:
    if "timestamp" not in table:
        return table
    if table["timestamp"].str.contains(r"\d[-/:]\d|[A-Za-z]{3} ").any():
        return table.with_columns(parse_times(table, "timestamp", source, header).dt.epoch("us") / 1e6)
    if len(rounded := table.filter(pl.col("timestamp").str.contains(r"^\d([.,]\d{1,5})?[eE]"))):
        raise FormatError(
            f"{source.path}, line {rounded['line'][0]}: a spreadsheet rounded the timestamp to "
            f"{rounded['timestamp'][0]}, so runs cannot be told apart. Use the file as the analyzer wrote it."
        )
    return parse_numbers(table, source, header, ["timestamp"])[0]
