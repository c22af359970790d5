import os
import signal
import threading
import time
from pathlib import Path

import fairlane
import pandas as pd
from distributed import Client, LocalCluster
from scapy.utils import wrpcap
from test_simulation import udp


def test_a_sweep_is_the_commands_and_records_what_fails(command, repository):
    path = repository / "examples/sizing.toml"
    results = fairlane.sweep(fairlane.Scenario.load(path), {"device.cores": [0, 8, 16]}, seeds=2)
    command("sweep", path, "--set=device.cores=0,8,16", "--seeds=2", "--csv=out.csv", status=1)
    written = pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(results.points[written.columns], written, check_dtype=False)
    assert len(results.runs) == 2 + 2 * 2 * 3 and "out of range" in results.runs.error[0]


def test_dask_gives_the_same_without_the_files_and_with_a_worker_killed_midway(command):
    command("init", "own")
    wrpcap("own/in.pcap", [udp(bytes(size)) for size in range(100, 600)])
    Path("own/slow.toml").write_text("clock = '800MHz'")
    keys = fairlane.Scenario.load("own/scenario.toml").to_dict()
    keys["traffic"].append({"pcap": "in.pcap", "start": "10us"})
    scenario = fairlane.Scenario(keys, folder="own").set("run.duration", "4ms")
    grid = {"device.preset": ["pspin", "slow.toml", "absent.toml"], "policy.compute": ["rr", "fair"]}
    local = fairlane.sweep(scenario, grid, seeds=10)

    def ended():
        return sum(path.read_text().count("\n") for path in Path("cache/fairlane/sweeps").iterdir())

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim, ended_by_then = min(client.run(os.getpid).values()), []

        def disturb():
            deadline = time.monotonic() + 60
            while ended() < 6 and time.monotonic() < deadline:
                time.sleep(0.002)
            Path("own").rename("gone")
            os.kill(victim, signal.SIGKILL)
            ended_by_then.append(ended())

        thread = threading.Thread(target=disturb)
        thread.start()
        remote = fairlane.sweep(scenario, grid, seeds=10, client=client)
        thread.join()
        assert 6 <= ended_by_then[0] < 30 and victim not in client.run(os.getpid).values()
    assert remote.json == local.json
    assert [point["seeds"] for point in remote.json["points"]] == [10, 10, 10, 10, 0, 0]
