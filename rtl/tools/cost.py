"""Prints the gates, logic depth and FPGA LUTs of the blocks, by Yosys. Start it with scripts/rtl-cost."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass, field
from pathlib import Path

from yosys import POLICIES, Failure, sources, yosys

MOST_LEVELS = 40
# For twice the queues. An index gains a bit.
MOST_GROWTH = 2.2
PAPERS_RATIO = 7
TRANSISTORS_OF_A_NAND = 4


@dataclass(frozen=True)
class Block:
    module: str
    # The parameter that is set to the number of queues.
    size: str = "Queues"
    parameters: Mapping[str, int] = field(default_factory=dict)


SCHEDULERS = {name: Block("fairlane_scheduler", parameters={"Policy": policy}) for name, policy in POLICIES.items()}
SCHEDULERS["wlbvt-64"] = Block("fairlane_scheduler", parameters={"Policy": POLICIES["wlbvt"], "CounterBits": 64})
BLOCKS = SCHEDULERS | {
    "queues": Block("fairlane_queues"),
    "dwrr": Block("fairlane_dwrr", "Lanes"),
    "stream-arbiter": Block("fairlane_stream_arbiter", "Lanes"),
    "matcher": Block("fairlane_matcher", "Rules"),
    "watchdog": Block("fairlane_watchdog", "Cores"),
    "limiter": Block("fairlane_limiter", "Lanes"),
    "top": Block("fairlane_top"),
}
FLOW = [
    "synth -flatten -noabc",
    "design -save generic",
    # Enables and resets become gates, so that they count.
    "dffunmap; abc -fast; opt_clean; tee -o gates stat -tech cmos; tee -o path ltp -noff",
    "design -load generic",
    "abc -fast -lut 6; opt_clean; tee -o luts stat",
]
NOTES = f"""
Gates are NAND2 equivalents, by Yosys's count of transistors, with the flip-flops and all storage in them. Levels are the
gates of two inputs and multiplexers on the longest path of any stage. LUTs have six inputs; no RAM, DSP or carry chain
is used. The paper synthesized for GlobalFoundries' 22 nm cells with Design Compiler. This cell library differs, so
compare ratios only.

Widths: a weight has 16 bits and a descriptor 32, as in the paper. `wlbvt` has counters of 32 and 38 bits; `wlbvt-64` has
the paper's 64, and 70. `fair` has clocks of 42 bits and strides of 16. Each queue holds 4 descriptors.
The paper: WLBVT has {PAPERS_RATIO}× the gates of RR, grows linearly, and decides among 128 queues in 5 cycles at 1 GHz."""


@dataclass(frozen=True)
class Cost:
    gates: int
    flip_flops: int
    levels: int
    luts: int


def synthesize(block: Block, size: int) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yosys(folder, sources(), block.module, {block.size: size, **block.parameters}, FLOW)

        def number(file: str, pattern: str) -> int:
            found = re.search(pattern, (folder / file).read_text())
            if found is None:
                raise Failure(f"Yosys's report on {block.module} has no {pattern}")
            return int(found[found.lastindex or 0])

        # Newer versions of Yosys put a cell's count before its name.
        return Cost(
            gates=number("gates", r"transistors: +(\d+)\n") // TRANSISTORS_OF_A_NAND,
            flip_flops=number("gates", r"\$_DFF_P_ +(\d+)|(\d+) +\$_DFF_P_"),
            levels=number("path", r"length=(\d+)"),
            luts=number("luts", r"\$lut +(\d+)|(\d+) +\$lut"),
        )


def table(columns: list[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"\n| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(f'{cell:,}' if isinstance(cell, int) else str(cell) for cell in row)} |", flush=True)


def print_ratios(costs: Mapping[tuple[str, int], Cost], size: int) -> None:
    def ratio(name: str, base: str, added: int) -> str:
        return f"{(costs[name, size].gates + added) / (costs[base, size].gates + added):.1f}×"

    queues = costs["queues", size].gates
    table(
        [
            f"Gates at {size} queues",
            "Over `wrr`, with the queues",
            "Over `wrr`, alone",
            "Over `rr`, alone",
            "The paper",
        ],
        (
            [name, ratio(name, "wrr", queues), ratio(name, "wrr", 0), ratio(name, "rr", 0), papers]
            for name, papers in [("wlbvt-64", f"{PAPERS_RATIO}×"), ("wlbvt", ""), ("fair", "")]
        ),
    )


def misses(costs: Mapping[tuple[str, int], Cost]) -> Iterable[str]:
    for (name, size), cost in costs.items():
        if name in POLICIES and cost.levels > MOST_LEVELS:
            yield f"{name} at {size} queues has {cost.levels} levels, more than {MOST_LEVELS}"
        if (half := costs.get((name, size // 2))) and size % 2 == 0 and cost.gates > MOST_GROWTH * half.gates:
            yield f"{name} grows faster than its queues, from {size // 2} to {size}"
    if {("fair", 128), ("wlbvt", 128)} <= costs.keys() and costs["fair", 128].gates > costs["wlbvt", 128].gates:
        yield "fair at 128 queues has more gates than wlbvt"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/rtl-cost", description="Prints what the blocks in rtl/ cost.")
    compared = [*SCHEDULERS, "queues"]
    parser.add_argument("--blocks", nargs="+", choices=BLOCKS, default=compared, help="default: up to `queues`")
    parser.add_argument(
        "--queues",
        nargs="+",
        type=int,
        choices=range(2, 1025),
        default=[8, 16, 32, 64, 128],
        metavar="N",
        help="or lanes, rules or cores, as the block has; default: 8 16 32 64 128",
    )
    arguments = parser.parse_args()
    with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
        jobs: dict[tuple[str, int], Future[Cost]] = {
            (name, size): pool.submit(synthesize, BLOCKS[name], size)
            for name in arguments.blocks
            for size in arguments.queues
        }
        try:
            table(
                ["Block", "Queues", "Gates a queue", "Gates", "Flip-flops", "Levels", "LUTs"],
                (
                    [name, size, job.result().gates // size, *astuple(job.result())]
                    for (name, size), job in jobs.items()
                ),
            )
        finally:
            pool.shutdown(cancel_futures=True)
    costs = {key: job.result() for key, job in jobs.items()}
    if set(compared) <= set(arguments.blocks):
        print_ratios(costs, max(arguments.queues))
    print(NOTES)
    missed = list(misses(costs))
    for miss in missed:
        print(f"missed: {miss}", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
