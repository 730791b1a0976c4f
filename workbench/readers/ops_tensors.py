"""The columns of an ops report that describe an op's tensors, attributes and kernels."""

import re

import polars as pl

from workbench.readers.cells import MISSING_WORDS

TENSOR_COLUMN = re.compile(r"(in|out)put_(\d+)_(w|z|y|x|layout|datatype|memory)(_pad_logical)?")
KERNEL_COLUMNS = [
    "compute_kernel_source",
    "data_movement_kernel_source",
    "compute_kernel_path",
    "data_movement_kernel_path",
]
DETAILED_TENSORS = ("in0", "in1", "in2", "out0")
AXES = "wzyx"
NO_TEXT = pl.lit(None, pl.String)


def described_columns(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if TENSOR_COLUMN.fullmatch(key) or key in ("attributes", *KERNEL_COLUMNS)]


def describe(table: pl.DataFrame) -> pl.DataFrame:
    """Shapes, types, placements, kernel names and the variant (such as `RELU`) for each row of raw cells."""
    raw = table.select(described_columns(tuple(table.columns)))
    # A long run repeats a few hundred configurations, so each is parsed once.
    raw = raw.with_columns(configuration=raw.hash_rows())
    parsed = _parse(raw.unique("configuration").cast({pl.Categorical: pl.String}))
    return (
        raw.select("configuration").join(parsed, "configuration", maintain_order="left").drop("configuration")
    )


def unreadable_sizes(table: pl.DataFrame) -> list[str]:
    """The cells under a shape column that are no size."""
    columns = [c for c in table.columns if (match := TENSOR_COLUMN.fullmatch(c)) and match[3] in AXES]
    if not columns:
        return []
    cell = pl.col("value").cast(pl.String)
    distinct = table.select(pl.col(columns).unique().implode()).unpivot().explode("value")
    unread = _padded(cell).is_null() & ~cell.str.to_lowercase().is_in(MISSING_WORDS)
    return distinct.select(cell.filter(unread).unique().sort()).to_series().to_list()


def _parse(raw: pl.DataFrame) -> pl.DataFrame:
    cells: dict[str, dict[str, pl.Expr]] = {}
    for column in raw.columns:
        if match := TENSOR_COLUMN.fullmatch(column):
            text = pl.col(column)
            cells.setdefault(match[1] + match[2], {})[match[3]] = pl.when(text != "-").then(text)
    columns = {f"{side}put_shapes": _shapes(cells, side) for side in ("in", "out")}
    for tensor in DETAILED_TENSORS:
        own = cells.get(tensor, {})
        for axis in AXES:
            columns[f"{tensor}_{axis}"] = _padded(own.get(axis, NO_TEXT))
        for axis in "yx":
            cell = own.get(axis, NO_TEXT)
            logical = cell.str.extract(r"\[([0-9]+)\]").cast(pl.Float64, strict=False)
            columns[f"{tensor}_logical_{axis}"] = logical.fill_null(_padded(cell))
        columns[f"{tensor}_dtype"] = _keyword(own.get("datatype", NO_TEXT))
        columns[f"{tensor}_layout"] = _keyword(own.get("layout", NO_TEXT))
        # The number in DEV_<n> often differs from the op's device, so it would only fake a change.
        columns[f"{tensor}_memory"] = _keyword(own.get("memory", NO_TEXT)).str.replace(r"^DEV_\d+_", "")
    sources = pl.concat_str(
        NO_TEXT, *(c for c in KERNEL_COLUMNS if c in raw), separator=" ", ignore_nulls=True
    )
    names = sources.str.extract_all(r"\w+\.cpp").list.unique().list.sort().list.join(", ")
    columns["kernels"] = pl.when(names != "").then(names)
    columns["variant"] = pl.col("attributes").str.extract(r"(?:Unary|Binary|Ternary)OpType::(\w+)")
    return raw.with_columns(**columns).select("configuration", *columns)


def _padded(cell: pl.Expr) -> pl.Expr:
    """`32[1]`, `32`, `32.0` and `1,024` are all sizes."""
    digits = cell.str.replace(r"([.,]0{1,2})?\s*(\[.*)?$", "").str.replace_all(r"[.,\s]", "")
    size = digits.cast(pl.Int64, strict=False)
    return pl.when(size >= 0).then(size).cast(pl.Float64)


def _keyword(cell: pl.Expr) -> pl.Expr:
    return cell.str.normalize("NFKC").str.to_uppercase().str.strip_chars(". ")


def _shapes(cells: dict[str, dict[str, pl.Expr]], side: str) -> pl.Expr:
    tensors = sorted((name for name in cells if name.startswith(side)), key=lambda name: (len(name), name))
    shapes = [
        pl.concat_str(
            [_padded(cells[name].get(axis, NO_TEXT)).cast(pl.Int64, strict=False) for axis in AXES],
            separator="x",
        )
        for name in tensors
    ]
    joined = pl.concat_str(NO_TEXT, *shapes, separator=", ", ignore_nulls=True)
    return pl.when(joined != "").then(joined)
