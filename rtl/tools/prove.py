"""Proves the assertions of rtl/formal for all time, by Yosys and ABC's PDR. Start it with scripts/rtl-prove.

Each proof is then tried on a design with a fault, where it must fail: assumptions that left nothing to prove would show.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from yosys import POLICIES, ROOT, Failure, run, sources, yosys

MOST_SECONDS = 900
FLOW = [
    "async2sync; memory_map; opt -full -keepdc; techmap; setundef -undriven -anyseq",
    "opt -fast -keepdc; dffunmap; aigmap; opt_clean; write_aiger -zinit model.aig",
]


@dataclass(frozen=True)
class Fault:
    path: str
    right: str
    wrong: str


@dataclass(frozen=True)
class Proof:
    harness: str
    parameters: Mapping[str, int]
    fault: Fault
    is_slow: bool = False


def cores(policy: str, most_idle: int, fault: Fault) -> Proof:
    return Proof("cores", {"Policy": POLICIES[policy], "MostIdle": most_idle}, fault)


def wait(policy: str, queues: int, most_passed: int, fault: Fault, is_slow: bool = False) -> Proof:
    return Proof("wait", {"Policy": POLICIES[policy], "Queues": queues, "MostPassed": most_passed}, fault, is_slow)


ROUND_ROBIN, RANKING = "cores/fairlane_round_robin.sv", "cores/fairlane_ranking.sv"
PROOFS = {
    "queues": Proof("queues", {}, Fault("ingress/fairlane_queues.sv", "length[PlaceBits] || ", "")),
    "cores-rr": cores("rr", 2, Fault(ROUND_ROBIN, " && !(is_emptied && next == grant_queue_o)", "")),
    "cores-wrr": cores("wrr", 2, Fault(ROUND_ROBIN, " || grant_valid_o && !grant_ready_i", "")),
    "cores-wlbvt": cores("wlbvt", 3, Fault(RANKING, "|waiting_o", "waiting_o[0]")),
    "cores-fair": cores("fair", 3, Fault(RANKING, "!waiting_o[Queue]", "1'b0")),
    "wait-rr": wait("rr", 4, 3, Fault("common/fairlane_next.sv", "Size'(1)", "Size'(0)")),
    "wait-wrr": wait("wrr", 3, 6, Fault(ROUND_ROBIN, "+ 1'b1 < weight", "+ 1'b1 != weight")),
    "wait-wlbvt": wait(
        "wlbvt", 2, 14, Fault("cores/fairlane_wlbvt.sv", "mean_q <= mean;", "mean_q <= ~mean;"), is_slow=True
    ),
    "wait-fair": wait(
        "fair", 2, 9, Fault("cores/fairlane_fair.sv", "if (is_behind) clock_d = now_q", "clock_d = now_q"), is_slow=True
    ),
    "stream": Proof("stream", {"MostPassed": 3}, Fault("io/fairlane_dwrr.sv", "is_taken ? left : credit", "credit")),
    "axi-lite": Proof("axi_lite", {}, Fault("registers/fairlane_axi_lite.sv", " && !bvalid_o && ", " && ")),
    "matcher": Proof("matcher", {}, Fault("ingress/fairlane_matcher.sv", "!has_packet_q || moves", "1'b1")),
    "watchdog": Proof("watchdog", {}, Fault("cores/fairlane_watchdog.sv", "is_overdue_q || ", "")),
}


def holds(proof: Proof, fault: Fault | None) -> bool:
    files = sources() | {f"formal/{path.name}": path.read_text() for path in sorted(ROOT.glob("formal/*.sv"))}
    if fault is not None:
        if files[fault.path].count(fault.right) != 1:
            raise Failure(f"{fault.path} must have `{fault.right}` once, for a fault to be planted there")
        files[fault.path] = files[fault.path].replace(fault.right, fault.wrong)
    # What holds for the cores holds whatever the keys are, which spares the prover their arithmetic.
    flow = ["prep -flatten", *(["cutpoint w:*.keys_i"] if proof.harness == "cores" else []), *FLOW]
    with tempfile.TemporaryDirectory() as name:
        yosys(Path(name), files, f"fairlane_prove_{proof.harness}", proof.parameters, flow)
        # A bounded search is quicker to find what a fault breaks.
        engine = f"{'pdr' if fault is None else 'bmc3'} -T {MOST_SECONDS}"
        output = run(Path(name), "yosys-abc", "-c", f"read model.aig; fold; strash; scorr; dc2; orpos; {engine}")
    if "Property proved" not in output and "was asserted in frame" not in output:
        raise Failure(f"ABC has not decided {proof.harness}:\n{output}")
    return "Property proved" in output


def check(name: str) -> bool:
    proof, start = PROOFS[name], time.monotonic()
    is_proved = holds(proof, None)
    is_sound = is_proved and not holds(proof, proof.fault)
    verdict = "proved" if is_sound else "FAILED: it holds with a fault too" if is_proved else "FAILED: it does not hold"
    print(f"{name:12} {verdict} ({time.monotonic() - start:.0f} s)", flush=True)
    return is_sound


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/rtl-prove", description="Proves the properties in rtl/formal.")
    parser.add_argument("--only", nargs="+", choices=PROOFS, metavar="NAME", help=f"of {', '.join(PROOFS)}")
    parser.add_argument("--quick", action="store_true", help="leave out those that take minutes")
    arguments = parser.parse_args()
    names = [name for name in arguments.only or PROOFS if not (arguments.quick and PROOFS[name].is_slow)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(not all(list(pool.map(check, names))))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"error: {failure}")
