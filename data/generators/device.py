"""A synthetic device log with dispatch cores, on a Wormhole-like chip. Every number is invented."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from data.generators.output import write

HEAD = (
    "ARCH: wormhole_b0, CHIP_FREQ[MHz]: 1000, Max Compute Cores: 64\n"
    "PCIe slot, core_x, core_y, RISC processor type, timer_id, time[cycles since reset], data, run host ID, "
    "trace id, trace id counter, zone name, type, source line, source file, meta data\n"
)
COLUMNS = ["chip", "x", "y", "risc", "timer", "time", "data", "call", "trace", "replay", "zone", "type"]
COLUMNS += ["line", "file", "meta"]
CORES = [(x, y) for y in (1, 2, 3, 4, 5, 7, 8, 9) for x in (1, 2, 3, 4, 6, 7, 8, 9)]
DISPATCHER, PREFETCHER = (1, 10), (2, 10)
# The share of an op for which each processor works, and its own zones.
PROCESSORS = {
    "BRISC": (1.0, ["WRITE-TILES"]),
    "NCRISC": (0.8, ["READ-TILES"]),
    "TRISC_0": (0.85, []),
    "TRISC_1": (0.9, ["MATH-BLOCK", "MATH-BLOCK"]),
    "TRISC_2": (0.94, []),
}
TIMERS = {"FW": 30530, "KERNEL": 30604}
SOURCES = "/home/user/tt-metal/tt_metal/hw/firmware/src"


@dataclass(frozen=True)
class Op:
    cycles: int
    cores: int = 64
    # The host pauses before it; its kernels take this long to send; one core has this much more to do.
    pause: int = 0
    binaries: int = 1_500
    straggler: float = 1.0


OPS = [
    Op(9_000, 32),
    Op(42_000),
    Op(12_000),
    Op(30_000, straggler=1.8),
    Op(2_500, 16),
    Op(16_000, pause=150_000),
    Op(3_000, 8),
    Op(7_000, 32, binaries=34_000),
    Op(48_000, straggler=1.25),
    Op(11_000),
    Op(26_000, 56),
    Op(5_000, 32),
]


@dataclass
class Log:
    rows: list = field(default_factory=list)

    def mark(self, core, risc, zone, kind, time, call=0, data=0, meta=None):
        timer = TIMERS.get(zone.rsplit("-", 1)[-1], 6000 + len(zone))
        source = f"{SOURCES}/{risc.lower()}.cc"
        self.rows.append(
            (0, *core, risc, timer, int(time), data, call, None, None, zone, kind, 77, source, meta)
        )

    def zone(self, core, risc, zone, start, end, call=0):
        self.mark(core, risc, zone, "ZONE_START", start, call)
        self.mark(core, risc, zone, "ZONE_END", end, call)

    def command(self, risc, name, start, arrival, end, *details):
        loop = "CQ-DISPATCH" if risc == "BRISC" else "CQ-DISPATCH-SUBORDINATE"
        self.zone(DISPATCHER, risc, loop, start, end)
        said = [("process_cmd_d_dispatch", "dispatch_command_type", f'"CQ_DISPATCH_{name}"'), *details]
        for delay, (zone, key, value) in enumerate(said):
            self.mark(DISPATCHER, risc, zone, "TS_DATA", arrival + 20 * delay, meta=f'{{"{key}":{value}}}')


def _send(log: Log, op: Op, program: int, time: int) -> int:
    """Log an op's commands, and give the time at which its go signal is released."""

    def subtype(name):
        return "packed_data_dispatch", "dispatch_command_subtype", f'"CQ_DISPATCH_CMD_PACKED_WRITE_{name}"'

    commands = [
        ("CMD_SET_WRITE_OFFSET", 120, ("runtime_host_id_dispatch", "workers_runtime_id", program)),
        ("CMD_WRITE_PACKED", 300 + 12 * op.cores, subtype("FLAG_TYPE_RTA")),
        ("CMD_WRITE_PACKED_LARGE", 360, subtype("LARGE_TYPE_CBS_SEMS_CRTAS")),
        ("CMD_WRITE_PACKED_LARGE", op.binaries, subtype("LARGE_TYPE_PROGRAM_BINARIES")),
        ("CMD_WRITE_PACKED", 220, subtype("FLAG_TYPE_LAUNCH")),
        ("NOTIFY_SUBORDINATE_GO_SIGNAL", 140),
    ]
    for place, (name, cycles, *details) in enumerate(commands):
        arrival = time + 30 + (op.pause if place == 0 else 0)
        log.zone(PREFETCHER, "BRISC", "CQ-PREFETCH", arrival - 400, arrival - 280)
        log.command("BRISC", name, time, arrival, arrival + cycles, *details)
        time = arrival + cycles + 30
    return time


def _run(log: Log, op: Op, call: int, go: int, draw: random.Random) -> int:
    """Log an op's launches, and give the time at which its last core is done."""
    done = go
    for core in CORES[: op.cores]:
        work = op.cycles * (0.9 + 0.01 * core[1]) * (op.straggler if core == (7, 3) else 1)
        for risc, (share, zones) in PROCESSORS.items():
            name, start = risc.split("_")[0], go + draw.randrange(500, 800)
            length = work * share * draw.uniform(0.97, 1.03)
            log.zone(core, risc, f"{name}-FW", go + draw.randrange(80, 200), start + length + 120, call)
            log.zone(core, risc, f"{name}-KERNEL", start, start + length, call)
            for place, zone in enumerate(zones):
                opened = start + length * (place + 0.1) / len(zones)
                log.zone(
                    core, risc, zone, opened, opened + length * draw.uniform(0.5, 0.8) / len(zones), call
                )
            if risc == "TRISC_0":
                log.mark(core, risc, "CB-COMPUTE-WAIT-FRONT", "ZONE_TOTAL", go + 200, call, int(length * 0.3))
            done = max(done, int(start + length) + 120)
    return done


def markers(seed: int = 4) -> pl.DataFrame:
    """One dump of the profiler: the rows of `OPS`, in time order within each lane."""
    log, draw = Log(), random.Random(seed)
    sent = go = done = 11_000_000_000
    for program, op in enumerate(OPS, 1):
        sent = _send(log, op, program, sent)
        opened, go = go + 20, max(sent, done) + 200
        log.command("NCRISC", "CMD_SEND_GO_SIGNAL", opened, max(sent - 100, opened + 25), go)
        done = _run(log, op, program << 10, go, draw)
    rows = pl.DataFrame(log.rows, COLUMNS, orient="row", infer_schema_length=None)
    return rows.sort("x", "y", "risc", "time", maintain_order=True)


def write_log(path: Path, count: int) -> int:
    """A log of at least `count` markers, as dump after dump of the same ops. Gives the number of ops."""
    dump = markers()
    period, dumps = dump["time"].max() - dump["time"].min() + 5_000, -(-count // len(dump))
    with path.open("wb") as file:
        file.write(HEAD.encode())
        for turn in range(dumps):
            programs = turn * len(OPS)
            program = pl.col("meta").str.extract(r'runtime_id":(\d+)').cast(pl.Int64) + programs
            dump.with_columns(
                pl.col("time") + turn * period,
                call=pl.when(pl.col("call") > 0).then(pl.col("call") + (programs << 10)).otherwise(0),
                meta=pl.coalesce(pl.format('{{"workers_runtime_id":{}}}', program), "meta"),
            ).write_csv(file, include_header=False, quote_style="never")
    return dumps * len(OPS)


def write_demo(data_folder: Path) -> None:
    text = HEAD + markers().write_csv(include_header=False, quote_style="never")
    write(data_folder / "device" / "synthetic_profile_log_device.csv.gz", text)
