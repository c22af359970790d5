"""Runs one kernel on given packets, for unit tests."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsBytes

from . import _native
from ._report import Report
from ._scenario import Scenario

_MEMORIES = ["l1", "l2", "dram", "host"]
_SCRATCHPADS = 4
_ETHERNET_BYTES = 14


@dataclass(frozen=True)
class KernelRun:
    """What a kernel has done."""

    sent: list[bytes]
    """Its Ethernet frames, in order."""
    memory: dict[str, bytes] = field(repr=False)
    """`l1`, which is its core's scratchpad, `l2`, `dram` and `host`, at the end."""
    output: str
    """What it printed."""
    faults: list[str]
    """For each kind of fault that it had: how many, and the first one's message."""
    report: Report = field(repr=False)
    """Its tenant there is `kernel`."""


def run_kernel(
    kernel: str | os.PathLike[str],
    packets: Iterable[SupportsBytes | bytes | bytearray],
    *,
    load: Mapping[str, bytes] | None = None,
    scenario: Mapping[str, Any] | None = None,
    **tenant: Any,
) -> KernelRun:
    """Run `kernel` on Ethernet frames, such as Scapy's, in order and on one core. None is dropped for want of room.

    `load` has what its memories start with. `scenario` has more keys of the scenario, such as `accelerators`. Any other
    argument is a key of the tenant, such as `params` or `view`.
    """
    packets = list(packets)
    frames = [bytes(packet) for packet in packets]
    is_bare = any(type(packet).__name__ in ("IP", "IPv6") for packet in packets)
    if is_bare or not frames or any(len(frame) < _ETHERNET_BYTES for frame in frames):
        raise ValueError("`packets` must be one or more Ethernet frames, as in Scapy's `Ether() / IP() / UDP()`")
    with tempfile.TemporaryDirectory(prefix="fairlane") as name:
        folder = Path(name)
        _native.write_capture(folder / "packets.pcap", frames)
        loaded = {memory: folder / f"{index}.loaded" for index, memory in enumerate(load or {})}
        for memory, content in (load or {}).items():
            loaded[memory].write_bytes(content)
        files = {"load": loaded, "save": {memory: folder / memory for memory in _MEMORIES}}
        keys = {
            **(scenario or {}),
            "tenants": {"kernel": {"kernel": kernel, "match": [{}], **tenant, **files}},
            "traffic": [{"pcap": folder / "packets.pcap"}],
        }
        report = Scenario(keys).set("device.cores", 1).set("policy.overflow", "pause").simulate(sent=True)
        memories = {memory: (folder / memory).read_bytes() for memory in _MEMORIES}
    memories["l1"] = memories["l1"][: len(memories["l1"]) // _SCRATCHPADS]
    own = report.json["tenants"]["kernel"]
    if own["drops"]["too_large"]:
        raise ValueError("a frame is larger than the device's MTU: raise it with `scenario={'device': {'mtu': …}}`")
    faults = [f"{event['kind']} × {event['count']}: {event['message']}" for event in own["events"]]
    return KernelRun(report.sent, memories, own["log"]["text"], faults, report)
