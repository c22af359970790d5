"""How a sweep scales, and how well a calibrated simulation predicts a worker. Start it with scripts/bench-studies."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from tables import heading, row

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
TENANTS = """[tenants]
echo.kernel = "builtin:echo"
spin = { kernel = "builtin:spin", params = [2000] }
reduce.kernel = "builtin:reduce"
histogram.kernel = "builtin:histogram"
write.kernel = "builtin:host-write"
"""
# For each tenant: the packets' size, and their part of the mix. Calibration has no two kernels together.
MIXES = {
    "Small packets": {"echo": (128, 6), "write": (256, 3), "spin": (128, 1)},
    "Large packets": {"echo": (1024, 2), "reduce": (900, 1), "write": (1200, 2)},
    "Mostly computing": {"spin": (200, 3), "histogram": (512, 2), "reduce": (300, 1)},
    "All five": dict.fromkeys(["echo", "spin", "reduce", "histogram", "write"], (400, 1)),
}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True).stdout


def sweep(fairlane: Path, repeats: int) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    grid = ["--set=policy.compute=rr,wrr,wlbvt,fair", "--set=run.duration=10ms", "--seeds=10", "--csv=-"]

    def seconds(count: int) -> float:
        start = time.monotonic()
        run(
            "taskset",
            "-c",
            ",".join(map(str, cpus[:count])),
            fairlane,
            "sweep",
            EXAMPLES / "noisy-neighbour.toml",
            *grid,
        )
        return time.monotonic() - start

    pairs = [(seconds(1), seconds(2)) for _ in range(repeats)]
    heading("A sweep of 40 runs", "One CPU", "Two", "Ratio")
    times = (f"{statistics.median(column):.2f} s" for column in zip(*pairs, strict=True))
    row([*times, f"{statistics.median(one / two for one, two in pairs):.2f}"])


def mpps(fairlane: Path, *arguments: str | Path) -> float:
    report: dict[str, Any] = json.loads(run(fairlane, *arguments, "--json=-"))
    return float(1e3 * sum(it["packets"]["completed"] for it in report["tenants"].values()) / report["duration_ns"])


def traffic(mix: dict[str, tuple[int, int]], packets: int) -> str:
    """More than a worker can take."""
    each = "{{ tenant = '{}', size = {}, rate = '{}Mpps', packets = {} }}"
    sources = (each.format(tenant, size, 5 * part, packets * part) for tenant, (size, part) in mix.items())
    return f"--set=traffic=[{', '.join(sources)}]"


def calibration(fairlane: Path, repeats: int) -> None:
    """A shared machine's speed drifts, so each repeat has its own calibration, and the mixes take turns after it."""
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in MIXES}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "s.toml")
        path.write_text(TENANTS)
        fitted = ["--set=device.preset=here.toml", "--set=policy.overflow=pause"]
        for _ in range(repeats):
            run(fairlane, "calibrate", path, "-o", path.with_name("here.toml"))
            turns = [[mpps(fairlane, "serve", path, traffic(mix, 300_000)) for mix in MIXES.values()] for _ in range(7)]
            for (name, mix), measured in zip(MIXES.items(), zip(*turns, strict=True), strict=True):
                simulated = mpps(fairlane, "sim", path, traffic(mix, 2000), *fitted)
                rates[name].append((simulated, statistics.median(measured)))
    heading("A worker's packet rate, in Mpps", "Mix", "Simulated", "Measured", "Median error", "Range of errors")
    for name, pairs in rates.items():
        medians = (f"{statistics.median(column):.2f}" for column in zip(*pairs, strict=True))
        errors = [simulated / measured - 1 for simulated, measured in pairs]
        row([name, *medians, f"{statistics.median(errors):+.0%}", f"{min(errors):+.0%} to {max(errors):+.0%}"])


def main() -> None:
    parts = {"sweep": sweep, "calibration": calibration}
    parser = argparse.ArgumentParser(prog="scripts/bench-studies", description=__doc__)
    parser.add_argument("fairlane", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.fairlane.resolve(), arguments.repeats)


if __name__ == "__main__":
    main()
