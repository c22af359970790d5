"""Scenarios, and the schedulers that they can be run with."""

from __future__ import annotations

import json
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._native import Queue
from ._report import Report


def _plain(value: Any) -> Any:
    """What JSON lacks: paths, other mappings, and NumPy's numbers and arrays."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a scenario cannot hold {value!r}")


def as_toml(value: object) -> str:
    return _native.inline(json.dumps(value, default=_plain))


class Scheduler(ABC):
    """Chooses whose packet goes to the cores next. A queue's index never changes, and times are the device's cycles."""

    @abstractmethod
    def pick(self, queues: Sequence[Queue], now: int) -> int | None:
        """Give the index of a queue that is waiting, or `None` to leave the slot free until the next event."""

    def wake(self, queue: int, now: int) -> None:  # noqa: B027
        """That queue has begun to wait."""

    def finish(self, queue: int, cycles: int, now: int) -> None:  # noqa: B027
        """A packet of that queue is over, and has held its core for `cycles`."""


class Scenario:
    """A scenario, which never changes. It is checked when it is simulated."""

    def __init__(self, keys: Mapping[str, Any] | None = None, *, folder: str | os.PathLike[str] = ".") -> None:
        """Build one from the keys that a file would have. Paths start at `folder`."""
        if not isinstance(keys, Mapping | None):
            raise TypeError("`keys` must be a dictionary; for a file, use `Scenario.load(path)`")
        self._path = Path(folder).absolute() / "scenario"
        self._text = "".join(f"{as_toml(key)} = {as_toml(value)}\n" for key, value in (keys or {}).items())
        self._settings: tuple[str, ...] = ()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Scenario:
        """Read a TOML file."""
        scenario = cls()
        scenario._path, scenario._text = Path(path).absolute(), _native.read_text(path)
        return scenario

    def set(self, key: str, value: object) -> Scenario:
        """A copy with one key changed, as in `set("traffic.0.size", 512)`."""
        changed = Scenario()
        changed._path, changed._text = self._path, self._text
        changed._settings = (*self._settings, f"{key}={as_toml(value)}")
        return changed

    def to_dict(self) -> dict[str, Any]:
        """Its keys, with no default filled in."""
        keys: dict[str, Any] = json.loads(_native.keys(self._source()))
        return keys

    def simulate(self, *, scheduler: Scheduler | None = None, packets: bool = False, sent: bool = False) -> Report:
        """Run it, with the GIL released.

        `scheduler` takes the place of `policy.compute`. `packets` and `sent` keep what the report's attributes of those
        names need, in memory.
        """
        if scheduler is not None and not isinstance(scheduler, Scheduler):
            raise TypeError("`scheduler` must be an instance of a subclass of `fairlane.Scheduler`")
        report = Report(_native.simulate(self._source(), scheduler, packets, sent))
        for warning in report.json["warnings"]:
            warnings.warn(warning, stacklevel=2)
        return report

    def _source(self) -> tuple[Path, str, tuple[str, ...]]:
        return self._path, self._text, self._settings

    def __repr__(self) -> str:
        return f"<Scenario {self._path}{''.join(f' {setting}' for setting in self._settings)}>"
