"""Sweeps, on this machine's CPUs or on a Dask cluster."""

from __future__ import annotations

import itertools
import json
import math
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._scenario import Scenario, as_toml

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client


def _numbers(figures: Mapping[str, float | None]) -> dict[str, float]:
    return {name: math.nan if value is None else value for name, value in figures.items()}


class SweepResults:
    """The figures are those of `docs/sweeps.md`."""

    def __init__(self, results: str, page: str, points: list[dict[str, Any]]) -> None:
        self.json: dict[str, Any] = json.loads(results)
        """All of it, as `fairlane sweep --json` writes it."""
        self._page, self._points = page, list(zip(points, self.json["points"], strict=True))

    @cached_property
    def points(self) -> pd.DataFrame:
        """A row for each point and tenant, with each figure's mean over the seeds and its `_ci95`."""
        import pandas as pd

        def columns(estimates: Mapping[str, Any]) -> dict[str, Any]:
            pairs = (((name, it["mean"]), (f"{name}_ci95", it["ci95"])) for name, it in estimates.items())
            return _numbers(dict(itertools.chain.from_iterable(pairs)))

        return pd.DataFrame(
            {**values, "tenant": tenant, "seeds": point["seeds"], **columns(estimates), "error": point["error"]}
            for values, point in self._points
            for tenant, estimates in (point["tenants"] or {None: {}}).items()
        )

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each point, seed and tenant."""
        import pandas as pd

        return pd.DataFrame(
            {**values, "seed": run["seed"], "tenant": tenant, **_numbers(figures), "error": run["error"]}
            for values, point in self._points
            for run in point["runs"]
            for tenant, figures in (run["tenants"] or {None: {}}).items()
        )

    def html(self) -> str:
        """The page of `--html`."""
        return self._page


def sweep(
    scenario: Scenario,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    seeds: int = 5,
    jobs: int | None = None,
    client: Client | None = None,
) -> SweepResults:
    """Simulate each combination of the grid's values, as in `{"policy.compute": ["rr", "fair"]}`, with so many seeds.

    It runs so many `jobs` at once, by default one for each CPU; or on the cluster of a Dask `client`. A point that fails
    is recorded, and a sweep that was interrupted resumes.
    """
    if not isinstance(scenario, Scenario):
        raise TypeError("`scenario` must be a Scenario, as from `Scenario.load(path)`")
    if any(isinstance(values, str | bytes | Mapping) for values in (grid or {}).values()):
        raise TypeError("each key of `grid` needs a list of values")
    axes = {key: list(values) for key, values in (grid or {}).items()}
    texts = [(key, [as_toml(value) for value in values]) for key, values in axes.items()]
    path, text, _ = source = scenario._source()
    under_way = _native.Sweep(source, texts, seeds, _native.__file__)
    for warning in under_way.warnings():
        warnings.warn(warning, stacklevel=2)
    if client is None:
        under_way.run(jobs or 0)
    else:
        from ._dask import run_on

        run_on(client, under_way, path, text)
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    results, page, failures = under_way.finish(path.name)
    for failure in failures:
        warnings.warn(failure, stacklevel=2)
    return SweepResults(results, page, points)
