import pytest

import workbench as wb
from data.generators.device import HEAD


@pytest.fixture
def with_rule(tmp_path):
    """Gives the outcomes of one rule, written as the inside of a YAML flow mapping."""

    def check(runs, rule, **options):
        path = tmp_path / "rules.yaml"
        path.write_text(f"suites:\n  only:\n    - {{name: rule, {rule}}}\n")
        return [each for each in wb.check(runs, rules=path, **options).outcomes if each.check == "rule"]

    return check


@pytest.fixture
def write_log(tmp_path):
    """Writes a device log with a launch on each core for each of `kernels`, their lengths in cycles."""

    def write(name="log", *, kernels=(100, 300), cores=2, riscs=("BRISC", "NCRISC"), devices=1, traced=()):
        lines = []
        for number, cycles in enumerate(kernels):
            start = 1000 + number * 2_000_000
            call, trace = (1024, f"0,{traced[number]}") if traced else ((number + 1) * 1024, ",")
            for device, core, risc in (
                (d, c, r) for d in range(devices) for c in range(cores) for r in riscs
            ):
                for zone, timer, time, end in [
                    ("FW", 1, start, "START"),
                    ("KERNEL", 2, start + 10, "START"),
                    ("KERNEL", 2, start + 10 + cycles + 20 * core, "END"),
                    ("FW", 1, start + cycles + 500, "END"),
                ]:
                    lane, kind = f"{device},{core + 1},1,{risc}", risc.split("_")[0]
                    lines.append(
                        f"{lane},{timer},{time},0,{call + device},{trace},{kind}-{zone},ZONE_{end},1,a.cc,\n"
                    )
        path = tmp_path / "logs" / f"{name}.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(HEAD + "".join(lines))
        return path

    return write


@pytest.fixture
def write_sweep(tmp_path):
    def write(name, *statuses):
        rows = (f"add,{size},{status},None\n" for size, status in enumerate(statuses, 1))
        path = tmp_path / f"{name}.csv"
        path.write_text("sweep_name,size,status,exception\n" + "".join(rows))
        return path

    return write
