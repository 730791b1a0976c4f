"""Damaged sweeps are read or refused with a message, and whatever is read can be summed up."""

import json
import os
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from data.generators import sweeps as make
from workbench.readers.sweeps.values import flatten, parse
from workbench.views import sweep

ROUNDS = int(os.environ.get("WORKBENCH_FUZZ_ROUNDS", "12"))
ODD = ["", "0", "-1", "1e999", "9" * 30, "null", "[]", "{}", "[[]]", "true", '"', "nan", "1.5", "é", "status"]

values = st.recursive(
    st.integers(-(10**9), 10**9) | st.booleans() | st.none() | st.floats(-1e9, 1e9),
    lambda inner: st.lists(inner, min_size=1, max_size=3).map(tuple),
    max_leaves=6,
)


@given(
    st.dictionaries(st.from_regex(r"[a-z]{1,6}", fullmatch=True).filter(lambda key: key != "type"), values)
)
def test_printed_arguments_come_back(arguments):
    assert parse(repr(arguments)) == arguments


@given(st.text("[](){},:'\"\\ 1a.<>=MemoryConfig", max_size=60))
def test_any_text_gives_plain_cells(text):
    assert all(isinstance(cell, str | int | float) for cell in flatten("shape", parse(text)).values())


def legacy(folder):
    rows = [make.result_row([1, 2, 64, 32], name="interleaved_to_sharded_partial", num_slices=2)]
    return make.write_results(folder / "r.csv", [*rows, *make.random_results(3)]).read_text()


SAMPLES = {
    "legacy": legacy,
    "ttnn": lambda _: (
        ',status,exception,shape,dtype\n0,passed,,"[1, 32]",DataType.A\n1,failed,0.5,"[2, 32]",None\n'
    ),
    "config": lambda _: make.partial_config("L1", "DRAM", 6),
    "records": lambda _: json.dumps({"tests": make.eltwise_records(candidate=False)[:3]}),
    "vectors": lambda _: json.dumps(
        {"s": {"h": {"input_hash": "h", "validity": "VALID", "shape": "[1, 2]"}}}
    ),
    "flat": lambda _: json.dumps(
        [{"input_hash": "h", "status": "PASS", "e2e_perf": "1", "device_perf": {"a": 1}}]
    ),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_never_escapes_as_a_traceback(tmp_path, kind):
    rng, sample, read = random.Random(kind), SAMPLES[kind](tmp_path), 0
    places = [match.span() for match in re.finditer(r'"[\w .]*"|\[[\d, ]*\]|[\w.]+', sample)]
    for _ in range(ROUNDS):
        start, end = rng.choice(places)
        rest = sample[end:] if rng.random() < 0.9 else ""
        (tmp_path / "damaged").write_text(sample[:start] + rng.choice(ODD) + rest)
        with suppress(wb.WorkbenchError):
            runs = wb.load_all(tmp_path / "damaged")
            read += 1
            assert sweep.overview(runs).finding
            assert sweep.PAGE.main(runs).finding
    assert read
