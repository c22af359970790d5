"""A core scheduler of one's own beside `wlbvt`. Usage: python examples/own_scheduler.py [PLOT.svg]; needs matplotlib."""

import sys
from collections.abc import Sequence
from pathlib import Path

import fairlane
from matplotlib.figure import Figure


class FewestHeld(fairlane.Scheduler):
    """Serves the tenant that holds the fewest cores for its weight. It keeps no history."""

    def pick(self, queues: Sequence[fairlane.Queue], now: int) -> int:
        waiting = (index for index, queue in enumerate(queues) if queue.is_waiting)
        return min(waiting, key=lambda index: queues[index].held / queues[index].weight)


scenario = fairlane.Scenario.load(Path(__file__).with_name("late-joiners.toml"))
reports = {
    "wlbvt": scenario.set("policy.compute", "wlbvt").simulate(),
    "FewestHeld": scenario.simulate(scheduler=FewestHeld()),
}

figure = Figure(figsize=(9, 3), layout="constrained")
for column, (name, report) in enumerate(reports.items(), start=1):
    print(f"{name}: Jain's index is {report.json['fairness']['compute']:.3f}")
    cycles = report.timeline.pivot(index="time_ns", columns="tenant", values="core_cycles")
    cores = cycles.rename(index=lambda ns: ns / 1000) / report.json["timeline"]["window_ns"]
    cores.plot(ax=figure.add_subplot(1, len(reports), column), title=name, xlabel="time, µs", ylabel="cores")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "own-scheduler.svg")
