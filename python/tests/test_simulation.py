import json
import os
import runpy
import signal
import struct
import sys
import threading
from pathlib import Path

import fairlane
import numpy as np
import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

ENDLESS = fairlane.Scenario(
    {"run": {"duration": "1000s"}, "tenants": {"a": {"kernel": "builtin:echo"}}, "traffic": [{}]}
)


def udp(payload):
    ethernet = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    return ethernet / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=5, dport=7000) / payload


def test_a_report_is_the_commands_and_its_frames_add_up(command, repository):
    path = repository / "examples/noisy-neighbour.toml"
    scenario = fairlane.Scenario.load(path).set("run.duration", "100us").set("seed", np.int64(3))
    report = scenario.simulate(packets=True)
    assert report.json == json.loads(
        command("sim", path, "--set=run.duration=100us", "--set=seed=3", "--json=-").stdout
    )
    assert fairlane.Scenario(scenario.to_dict(), folder=path.parent).simulate().json == report.json
    completed = report.tenants["packets.completed"].to_dict()
    assert report.timeline.groupby("tenant").completed.sum().to_dict() == completed
    assert report.packets.query("outcome == 'completed'").tenant.value_counts().to_dict() == completed
    peaks = report.timeline.groupby("tenant").buffer_bytes.max()
    assert peaks.to_dict() == report.tenants["memory.packet_buffer_peak"].to_dict()
    assert "noisy" in repr(report) and report.html().startswith("<!DOCTYPE html>") and report.accelerators.empty


def test_any_name_stays_as_it_is():
    names = ["=1+1", "NA", "7", "a \"b\"\n'c'.d"]
    tenants = {name: {"kernel": "builtin:empty"} for name in names}
    report = fairlane.Scenario({"tenants": tenants, "traffic": [{"packets": 2}]}).simulate(packets=True)
    assert list(report.tenants.index) == names and set(report.packets.tenant) == set(names)


def test_what_is_refused_says_why():
    with pytest.raises(fairlane.ScenarioError, match="did you mean `compute`"):
        ENDLESS.set("policy.computer", "rr").simulate()
    with pytest.raises(fairlane.ScenarioError, match="cannot read the scenario"):
        fairlane.Scenario.load("absent.toml")
    with pytest.raises(fairlane.ScenarioError, match="cannot hold null"):
        ENDLESS.set("seed", None)


def test_other_threads_run_meanwhile_and_ctrl_c_ends_a_run():
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ENDLESS.simulate()


def test_a_kernel_runs_on_scapys_packets(command):
    command("init", ".")
    run = fairlane.run_kernel("kernel.c", [udp(struct.pack("<2I", number, 1)) for number in range(20_000)])
    assert len(run.sent) == struct.unpack_from("<I", run.memory["l1"])[0] == 20_000 and not run.faults
    reply = Ether(run.sent[41])
    assert (reply[IP].dst, reply[UDP].dport, bytes(reply[UDP].payload)[:4]) == ("10.0.0.1", 5, struct.pack("<I", 42))


def test_a_kernels_memory_output_and_faults_come_back():
    Path("k.c").write_text("""#include <handler.h>
        #include <stdio.h>
        __handler__ void ph(handler_args_t *args) {
            uint32_t *words = args->task->handler_mem;
            printf("%u;", words[1] += words[0]);
            if (words[1] > 12) *(volatile int *)4 = 0;
        }""")
    run = fairlane.run_kernel(Path("k.c"), [udp(b"")] * 2, params=[2], load={"l2": struct.pack("<2I", 0, 10)})
    assert (run.output, run.memory["l2"][:8]) == ("12;14;", struct.pack("<2I", 2, 14))
    assert [fault.split(":")[0] for fault in run.faults] == ["memory_fault × 1"]
    for packet, cause in [(udp(b"")[IP], "Ethernet frames"), (udp(bytes(10_000)), "MTU")]:
        with pytest.raises(ValueError, match=cause):
            fairlane.run_kernel("k.c", [packet])


class RoundRobin(fairlane.Scheduler):
    last, woken, cycles = -1, 0, 0

    def pick(self, queues, now):
        turns = [(self.last + step) % len(queues) for step in range(1, len(queues) + 1)]
        self.last = next(index for index in turns if queues[index].is_waiting)
        return self.last

    def wake(self, queue, now):
        self.woken += 1

    def finish(self, queue, cycles, now):
        self.cycles += cycles


def test_round_robin_in_python_is_the_built_in_one(repository):
    scenario, own = fairlane.Scenario.load(repository / "examples/late-joiners.toml"), RoundRobin()
    report = scenario.simulate(scheduler=own)
    assert report.json["tenants"] == scenario.set("policy.compute", "rr").simulate().json["tenants"]
    assert own.woken >= 4 and own.cycles == pytest.approx(report.tenants.core_cycles.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("pick", "error"), [(lambda: 1 // 0, ZeroDivisionError), (lambda: "a", TypeError), (lambda: 1, ValueError)]
)
def test_a_scheduler_that_fails_ends_the_run(pick, error):
    class Failing(fairlane.Scheduler):
        def pick(self, queues, now):
            return pick()

    with pytest.raises(error):
        ENDLESS.simulate(scheduler=Failing())


def test_the_example_plots_its_scheduler_beside_wlbvt(repository, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "plot.svg"])
    reports = runpy.run_path(str(repository / "examples/own_scheduler.py"))["reports"]
    own, papers = (reports[name].json["fairness"]["compute"] for name in ["FewestHeld", "wlbvt"])
    assert own > 0.98 > papers and "FewestHeld" in Path("plot.svg").read_text()
