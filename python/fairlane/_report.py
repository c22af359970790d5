"""What a simulation measured. pandas is imported only when a data frame is wanted."""

from __future__ import annotations

import io
import json
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas as pd

_TIMELINE = ["core_cycles", "completed", "egress_bytes", "buffer_bytes"]
_NOT_FIGURES = {"timeline", "accelerators", "events", "expectations", "log"}


class Report:
    """It is shown as `fairlane sim` prints it. Columns have the names of `docs/report.md`, as in `latency_ns.p99`."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @cached_property
    def json(self) -> dict[str, Any]:
        """All of it."""
        fields: dict[str, Any] = json.loads(self._native.json())
        return fields

    @property
    def met(self) -> bool:
        """Whether every `expect` was."""
        return all(it["met"] for tenant in self.json["tenants"].values() for it in tenant["expectations"])

    @cached_property
    def tenants(self) -> pd.DataFrame:
        """A row for each tenant, by its name."""
        import pandas as pd

        tenants = self.json["tenants"]
        rows = [{key: value for key, value in tenant.items() if key not in _NOT_FIGURES} for tenant in tenants.values()]
        return pd.json_normalize(rows).set_axis(pd.Index(list(tenants), name="tenant"))

    @cached_property
    def accelerators(self) -> pd.DataFrame:
        """A row for each `tenant` at each `accelerator`."""
        import pandas as pd

        rows = [
            {"tenant": name, "accelerator": accelerator, **figures}
            for name, tenant in self.json["tenants"].items()
            for accelerator, figures in tenant["accelerators"].items()
        ]
        return pd.json_normalize(rows) if rows else pd.DataFrame(columns=["tenant", "accelerator"])

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """A row for each `tenant` in each window, which starts at `time_ns`."""
        import pandas as pd

        rows = [
            (name, window * self.json["timeline"]["window_ns"], *figures)
            for name, tenant in self.json["tenants"].items()
            for window, figures in enumerate(zip(*(tenant["timeline"][key] for key in _TIMELINE), strict=True))
        ]
        return pd.DataFrame(rows, columns=["tenant", "time_ns", *_TIMELINE])

    @cached_property
    def packets(self) -> pd.DataFrame:
        """A row for each packet, as `--packets` writes them."""
        import pandas as pd

        if (rows := self._native.packets) is None:
            raise ValueError("the packets were not kept: use `simulate(packets=True)`")
        types = dict.fromkeys(["start_ns", "end_ns", "release_ns", "core"], "Int64") | {"tenant": "string"}
        frame = pd.read_csv(io.BytesIO(rows), dtype=types, keep_default_na=False, na_values=[""])
        # The file has a `'` before a name that a spreadsheet would run.
        names = self.json["tenants"]
        frame["tenant"] = frame["tenant"].replace({f"'{name}": name for name in names if f"'{name}" not in names})
        return frame

    @property
    def sent(self) -> list[bytes]:
        """The Ethernet frames that tenants sent, in order."""
        if (frames := self._native.sent) is None:
            raise ValueError("the frames were not kept: use `simulate(sent=True)`")
        return frames

    def html(self) -> str:
        """The page of `--html`."""
        return self._native.html()

    def __repr__(self) -> str:
        return self._native.text()
