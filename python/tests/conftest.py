"""These run against an installed package, with its command: see scripts/test-python."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def program():
    return Path(sysconfig.get_path("scripts"), "fairlane")


@pytest.fixture
def command(program):
    def run(*arguments, status=0, **options):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is absent")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
