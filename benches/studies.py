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
# For each tenant: the packets' size, and their part of the mix. Calibration has each kernel alone, at 64 and 1,500 bytes.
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


def calibration(fairlane: Path, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "s.toml")
        path.write_text(TENANTS)
        run(fairlane, "calibrate", path, "-o", path.with_name("here.toml"))
        heading("A worker's packet rate, in Mpps", "Mix", "Simulated", "Measured", "Error")
        for name, mix in MIXES.items():

            def traffic(packets: int, mix: dict[str, tuple[int, int]] = mix) -> str:
                each = "{{ tenant = '{}', size = {}, rate = '{}Mpps', packets = {} }}"
                sources = (each.format(tenant, size, part, packets * part) for tenant, (size, part) in mix.items())
                return f"--set=traffic=[{', '.join(sources)}]"

            simulated = mpps(
                fairlane, "sim", path, traffic(2000), "--set=device.preset=here.toml", "--set=policy.overflow=pause"
            )
            measured = statistics.median(mpps(fairlane, "serve", path, traffic(150_000)) for _ in range(repeats))
            row([name, f"{simulated:.3f}", f"{measured:.3f}", f"{simulated / measured - 1:+.0%}"])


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
