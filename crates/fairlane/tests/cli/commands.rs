//! The commands' flags, outputs and exit statuses.

use std::process::{Command, Stdio};

use crate::support::*;

#[test]
fn the_readme_shows_what_its_first_command_prints() {
    let table = Folder::new().ok(&["sim", repository().join("examples/noisy-neighbour.toml").to_str().unwrap()]);
    assert!(
        std::fs::read_to_string(repository().join("README.md")).unwrap().contains(&table),
        "the README is out of date:\n{table}"
    );
}

#[test]
fn init_writes_a_scenario_that_runs_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.ok(&["init", "mine"]);
    let report: serde_json::Value = folder.ok(&["sim", "mine/scenario.toml", "--json", "-"]).parse().unwrap();
    assert!(number(&report, "mine.bytes.egress") > 0.0 && number(&report, "mine.packets.dropped") == 0.0);
    assert_eq!(folder.write("mine/kernel.c", "edited").run(&["init", "mine"]).status.code(), Some(2));
    assert_eq!(folder.read("mine/kernel.c"), b"edited");
}

#[test]
fn check_shows_each_tenant_s_budget() {
    let folder = Folder::new();
    let traffic = "traffic = [{ tenant = 'a', size = 500, rate = '100Gbit/s', packets = 1 }, { pcap = 'in' }]\n";
    folder.write("in", pcap([0, 100].map(|time| (time, udp(1, 10_001, &[])))));
    let table = folder
        .write("s.toml", traffic.to_string() + &spinner("a", 0, "weight = 3") + &spinner("b", 0, ""))
        .ok(&["check", "s.toml"]);
    let budgets = |name| {
        table.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace().rev().take(2).collect::<Vec<_>>()
    };
    assert_eq!([budgets("a "), budgets("b ")], [["1,280", "960"], ["3,200", "800"]]);
}

#[test]
fn cc_takes_several_sources_and_flags_and_says_what_to_install() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("inc")).unwrap();
    folder
        .kernel("a.c", "#include <v.h>", "printf(\"%d\", other() + EXTRA);")
        .write("inc/v.h", "int other(void);")
        .write("b.S", ".globl other\nother: li a0, EXTRA\nret\n");
    folder.ok(&["cc", "a.c", "b.S", "-Iinc", "-D", "EXTRA=21", "-O0", "-o", "k.elf"]);
    assert_eq!(field(&folder.sim("tenants.a.kernel = 'k.elf'\n[[traffic]]\npackets = 1"), "a.log.text"), "42");
    assert!(folder.command(&["sim", "s.toml"]).env("PATH", "").output().unwrap().status.success());
    let output =
        folder.command(&["cc", "a.c", "-o", "k.elf"]).env("PATH", "").env_remove("FAIRLANE_CC").output().unwrap();
    assert!(output.status.code() == Some(3) && text(&output.stderr).contains("apt install gcc-riscv64-unknown-elf"));
}

#[test]
fn settings_and_presets_lie_over_one_another() {
    let folder = Folder::new();
    folder.write("slow.toml", "clusters = 1\nlink = '10Gbit/s'\n[dispatch]\nrelease_cycles = 104");
    let scenario = "device = { preset = 'slow.toml', link = '400Gbit/s' }\ntenants.'a.b'.kernel = 'builtin:empty'\n[[traffic]]\npackets = 1";
    let report = folder.sim_with(
        scenario,
        &[
            "--set",
            "traffic.0.size=128",
            "--set",
            "policy.compute=rr",
            "--set",
            "run={ warm_caches = true }",
            "--set",
            "tenants.\"a.b\".weight=2",
        ],
    );
    assert_eq!(
        [
            &report["cores"],
            &report["tenants"]["a.b"]["latency_ns"]["max"],
            &report["scenario"]["tenants"]["a.b"]["weight"]
        ],
        [8, 134, 2]
    );
    for setting in ["traffic.1.size=1", "policy.computer=rr", "seed", "seed.x=1", "run={"] {
        assert_eq!(folder.run(&["sim", "s.toml", "--set", setting]).status.code(), Some(2), "{setting}");
    }
}

#[test]
fn the_resolved_scenario_runs_to_the_same_report() {
    let folder = Folder::new();
    folder.write("table.bin", [1]).kernel("other.c", "", "");
    let report = folder.sim_with(
        include_str!("../../../scenario/src/schema/every-key.toml"),
        &["--set", "tenants.cache.expect={}", "--set", "run.duration=40us"],
    );
    assert_eq!(folder.sim(&toml::to_string(&report["scenario"]).unwrap()), report);
}

#[test]
fn a_missed_expectation_exits_with_one_and_still_reports() {
    let folder = Folder::new();
    for (expect, status) in
        [("p99 = '2us', throughput = '1Mpps', loss = 0", 0), ("p99 = '1us'", 1), ("throughput = '1Gbit/s'", 1)]
    {
        let output = folder
            .write(
                "s.toml",
                spinner("a", 1000, &format!("expect = {{ {expect} }}\n[[traffic]]\npackets = 99\nrate = '1.1Mpps'")),
            )
            .run(&["sim", "s.toml"]);
        assert_eq!((output.status.code(), text(&output.stdout).contains("MISSED")), (Some(status), status == 1));
    }
}

#[test]
fn an_interrupted_run_reports_what_ran() {
    let folder = Folder::new();
    folder.write("s.toml", "run.duration = '100s'\ntenants.a.kernel = 'builtin:echo'\n[[traffic]]");
    let mut child = folder
        .command(&["sim", "s.toml", "--json", "r.json", "--packets", "-"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 100]).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert!(child.wait_with_output().unwrap().status.success());
    let report = text(&folder.read("r.json")).parse().unwrap();
    assert!(number(&report, "a.packets.completed") > 0.0 && report["interrupted"] == true);
}

#[test]
fn a_profile_accounts_for_every_cycle_by_line_and_changes_nothing() {
    let folder = Folder::new();
    let body = "for (int i = 0; i < 20; i++) memory[1];\nspin_lock_lock(memory); spin_lock_unlock(memory);\nspin_send_packet(packet, size, &command); spin_cmd_wait(command);\nwork();";
    folder.kernel(
        "k.c",
        "__attribute__((noinline)) void work(void) { for (volatile int i = 0; i < 99; i++) {} }",
        body,
    );
    let scenario = "tenants.a.kernel = 'k.c'\n[[traffic]]\npackets = 200";
    let mut report = folder.sim_with(scenario, &["--profile"]);
    let profile = report["tenants"]["a"].as_object_mut().unwrap().shift_remove("profile").unwrap();
    assert_eq!(report, folder.sim(scenario));
    let lines = profile["lines"].as_array().unwrap();
    assert_near(
        lines.iter().map(|line| line["cycles"].as_f64().unwrap()).sum(),
        200.0 * number(&report, "a.handler_cycles.mean"),
        0.01,
    );
    let top = |column: &str| &lines.iter().max_by_key(|line| line[column].as_u64()).unwrap()["line"];
    assert_eq!(
        ["instruction_cycles", "memory_cycles", "lock_cycles", "io_cycles"].map(top),
        ["k.c:2", "k.c:4", "k.c:5", "k.c:6"]
    );
    assert!(folder.ok(&["sim", "s.toml", "--profile"]).contains("k.c:2 in work"));
}

#[test]
fn packets_that_are_stuck_count_against_an_expected_latency() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "if (amo_add((int32_t *)memory, 1) > 9) rt_time_wait_cycles(900000);");
    let scenario =
        "run.duration = '100us'\ntenants.a = { kernel = 'k.c', expect.p99 = '2us' }\n[[traffic]]\nrate = '1Mpps'";
    assert_eq!(folder.write("s.toml", scenario).run(&["sim", "s.toml"]).status.code(), Some(1));
}

#[test]
fn what_is_allowed_and_useless_gets_a_warning() {
    let folder = Folder::new();
    folder.write("in", pcap([(0, udp(1, 53, &[]))]));
    for (tenant, rest, words) in [
        ("", "[[traffic]]\npcap = 'in'", "one is udp from 10.0.0.1:1 to 10.0.0.2:53"),
        ("expect.loss = 0", "[[traffic]]\npcap = 'in'", "not put to the test"),
        ("packet_buffer = 1024", "[[traffic]]\npackets = 1\nsize = 1500", "drops those above 1024"),
        ("ecn_threshold = '1GiB'", "[[traffic]]\npackets = 1", "nothing is marked"),
        ("", "[run]\nwarmup = '1ms'\n[[traffic]]\npackets = 1", "within `run.warmup`"),
    ] {
        let warnings = folder.sim(&(spinner("a", 0, tenant) + rest))["warnings"].to_string();
        assert!(warnings.contains(words), "{warnings}");
    }
}

#[test]
fn saved_scratchpads_load_as_they_were() {
    let folder = Folder::new();
    folder.sim("tenants.a = { kernel = 'builtin:aggregate', save.l1 = 'one' }\n[[traffic]]\npackets = 99");
    folder.sim("tenants.a = { kernel = 'builtin:empty', load.l1 = 'one', save.l1 = 'two' }");
    assert!(folder.read("one") == folder.read("two") && folder.words("one")[0] != 0);
}

#[test]
fn globals_work_whichever_kinds_a_kernel_has() {
    for compiler in ["riscv64-unknown-elf-gcc", "clang"] {
        for (prelude, expected) in
            [("int count;", "1"), ("int count = 4;", "5"), ("static int all[99];\n#define count all[size]", "1")]
        {
            let folder = Folder::new();
            folder.kernel("k.c", prelude, "printf(\"%d\", ++count);");
            assert!(
                folder.command(&["cc", "k.c", "-o", "k.elf"]).env("FAIRLANE_CC", compiler).status().unwrap().success()
            );
            assert_eq!(
                field(&folder.sim("tenants.a.kernel = 'k.elf'\n[[traffic]]\npackets = 1"), "a.log.text"),
                expected
            );
        }
    }
}

#[test]
fn the_manual_s_kernels_compile_without_a_warning() {
    let manual = std::fs::read_to_string(repository().join("docs/kernels.md")).unwrap();
    for source in manual.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let output = Folder::new().write("k.c", source).run(&["cc", "k.c", "-o", "k.elf"]);
        assert!(output.status.success() && output.stderr.is_empty(), "{}", text(&output.stderr));
    }
}
