"""Builds the wheel with maturin, which packs either a module or a command. This puts the command in too."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

SCRIPTS = Path(__file__).with_name("data") / "scripts"


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    if shutil.which("cargo") is None:
        raise SystemExit("Building Fairlane needs Rust: see https://rustup.rs")
    packages = ["-p", "fairlane", "-p", "fairlane-python", "--bins"]
    command = ["cargo", "build", "--locked", "--release", *packages, "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(next(it["executable"] for it in messages if it.get("executable")), SCRIPTS)
        settings = {"maturin.build-args": ["--locked", "--strip"], **(config_settings or {})}
        return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
    finally:
        shutil.rmtree(SCRIPTS.parent)
