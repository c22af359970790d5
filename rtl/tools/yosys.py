"""Runs Yosys on the blocks."""

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
POLICIES = {"rr": 0, "wrr": 1, "wlbvt": 2, "fair": 3}


class Failure(Exception):
    """A tool has not done its job."""


def sources() -> dict[str, str]:
    """The text of each file of the design, by its path in `rtl/`, in the order in which they are read."""
    return {path: (ROOT / path).read_text() for path in (ROOT / "fairlane.f").read_text().split()}


def run(folder: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def yosys(
    folder: Path, files: Mapping[str, str], module: str, parameters: Mapping[str, int], commands: Iterable[str]
) -> None:
    """Elaborates `module` from copies of `files`, and runs the commands in `folder`, where they leave their results."""
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    mode = "-formal" if any(path.startswith("formal/") for path in files) else ""
    settings = " ".join(f"-set {name} {value}" for name, value in parameters.items())
    script = [
        f"read_verilog -sv -defer {mode} {' '.join(files)}",
        # With `hierarchy -chparam`, Yosys 0.23 crashes on some modules.
        f"chparam {settings} $abstract\\{module}",
        f"hierarchy -check -top {module}",
    ]
    run(folder, "yosys", "-q", "-p", "; ".join([*script, *commands]))
