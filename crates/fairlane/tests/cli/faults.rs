//! A tenant that misbehaves harms only itself.

use crate::support::*;

const RECURSE: &str = "__attribute__((noinline)) int deep(volatile int *above) { volatile int here = *above; return deep(&here) + here; }";

#[test]
fn each_fault_is_named_and_the_neighbour_keeps_its_share() {
    let cases = [
        ("for (;;) {}", "cycle_limit", "`jal zero,.+0`"),
        ("rt_time_wait_cycles(-1);", "cycle_limit", "`ecall`"),
        ("spin_lock_lock(memory); spin_lock_lock(memory);", "cycle_limit", "`ecall`"),
        ("for (;;) spin_dma_to_host(host, (uint32_t)memory, 200000, 0, 0);", "cycle_limit", "`ecall`"),
        ("deep((int *)packet);", "memory_fault", "a stack overflow"),
        ("packet[size] = 1;", "memory_fault", "offset 64 of the packet, which has 64 bytes"),
        (
            "memory[0] = ((volatile uint8_t *)task->scratchpad[2])[-1];",
            "memory_fault",
            "1 before the start of scratchpad[2]",
        ),
        ("*(volatile uint32_t *)((uint8_t *)memory + task->handler_mem_size - 3) = 1;", "memory_fault", "4-byte store"),
        ("*(volatile uint16_t *)ph = 1;", "memory_fault", "in its code, which is read-only"),
        ("((void (*)(void))packet)();", "memory_fault", "outside its code"),
        ("amo_add((int32_t *)(packet + 1), 1);", "memory_fault", "not a multiple of 4"),
        ("printf(\"%s\", (char *)8);", "memory_fault", "a null pointer"),
        ("__asm__ volatile(\".word 0xffffffff\");", "illegal_instruction", "`.word 0xffffffff`"),
        ("__asm__ volatile(\"li a7, 99; ecall\" ::: \"a7\");", "illegal_instruction", "call 99 does not exist"),
        ("spin_dma_to_host(host + task->host_mem_size - 63, (uint32_t)packet, 64, 0, 0);", "dma_fault", "host address"),
        ("spin_dma_from_host(host, (uint32_t)ph, 4, 0, 0);", "dma_fault", "read-only"),
        ("spin_host_write(0xdeadbeef, 1, 0);", "dma_fault", "0xdeadbeef"),
        ("spin_dma(packet, (void *)memory, size + 1, 0, 0, &command);", "dma_fault", "of the packet"),
        ("spin_send_packet(packet, -1, 0);", "dma_fault", "spin_send_packet"),
        ("spin_send_packet((void *)memory, 9217, 0);", "dma_fault", "MTU"),
        (
            "packet[20] = 10001 >> 8; packet[21] = 10001 & 255; spin_send_packet(packet, size, 0);",
            "send_refused",
            ":10001 to",
        ),
    ];
    for (body, kind, words) in cases {
        let folder = Folder::new();
        folder.kernel("bad.c", RECURSE, body);
        let bad = "[tenants.bad]\nkernel = 'bad.c'\ncycle_limit = 5000\n";
        let report = folder.sim(&format!("run.duration = '200us'\n{bad}{}[[traffic]]", spinner("good", 1000, "")));
        let (event, faulted) = (field(&report, "bad.events.0"), number(&report, "bad.packets.faulted"));
        let message = event["message"].as_str().unwrap();
        assert!(
            event["kind"] == kind && faulted > 0.0 && event["count"].as_f64().unwrap() >= faulted,
            "{body}: {event}"
        );
        assert!(
            message.contains(words) && message.contains(" at 0x080") && message.contains(".c:"),
            "{body}: {message}"
        );
        assert!(
            [" in ph+0x", " in deep+0x", " in printf+0x"].iter().any(|function| message.contains(function)),
            "{message}"
        );
        assert!(event["delivered_ns"].as_u64() > event["first_ns"].as_u64());
        assert!(
            number(&report, "bad.packets.completed") == 0.0 && number(&report, "bad.handler_cycles.max") <= 5000.0,
            "{body}"
        );
        assert!(
            number(&report, "good.packets.completed") > 0.93 * 16.0 * 200.0,
            "{body}: {}",
            field(&report, "good.packets")
        );
    }
}

#[test]
fn floods_of_io_and_printf_leave_the_neighbour_its_share() {
    let floods = [
        "for (int i = 0; i < 4; i++) spin_dma_to_host(host, (uint32_t)memory, 100000, 0, 0);",
        "spin_send_packet((void *)memory, 9000, 0);",
        "printf(\"%999d\\n\", size);",
        "",
    ];
    for body in floods {
        let folder = Folder::new();
        folder.kernel("bad.c", "", body).kernel(
            "good.c",
            "",
            "rt_time_wait_cycles(900); spin_write_to_host(host, 1, &command); spin_cmd_wait(command);",
        );
        let report = folder
            .sim("run.duration = '200us'\ntenants.bad.kernel = 'bad.c'\ntenants.good.kernel = 'good.c'\n[[traffic]]");
        assert!(
            number(&report, "good.packets.completed") > 0.93 * 16.0 * 200.0,
            "{body}: {}",
            field(&report, "good.packets")
        );
        assert!(field(&report, "bad.log.text").as_str().unwrap().len() <= 65_536);
    }
}

#[test]
fn the_locks_of_a_run_that_dies_are_freed() {
    for [lock, unlock] in [["w_lock", "w_unlock"], ["r_lock", "r_unlock"]] {
        let folder = Folder::new();
        let body = format!(
            "spin_rw_lock_t *lock = (void *)memory;
             if (packet[5] % 10 == 3) {{ spin_rw_lock_{lock}(lock); __builtin_trap(); spin_rw_lock_{unlock}(lock); }}
             spin_rw_lock_w_lock(lock); uint32_t count = memory[2]; rt_time_wait_cycles(50); memory[2] = count + 1; spin_rw_lock_w_unlock(lock);"
        );
        let rate = if lock == "w_lock" { "400Gbit/s" } else { "1Mpps" };
        let report = folder.kernel("k.c", "", &body).sim(&format!(
            "tenants.a = {{ kernel = 'k.c', save.l2 = 'l2' }}\n[[traffic]]\npackets = 100\nrate = '{rate}'"
        ));
        assert_eq!((number(&report, "a.packets.faulted"), &folder.words("l2")[..3]), (10.0, &[0, 0, 90][..]));
    }
}

#[test]
fn nothing_of_one_tenant_is_left_for_another() {
    let folder = Folder::new();
    let registers = "gp,tp,t0,t1,t2,s0,s1,a1,a2,a3,a4,a5,a6,a7,s2,s3,s4,s5,s6,s7,s8,s9,s10,s11,t3,t4,t5,t6";
    let stack = "li t1,4096; sub t1,sp,t1; 1:";
    let litter = format!(
        "li t0,-1; {stack} sw t0,0(t1); addi t1,t1,4; bne t1,sp,1b; lw t1,0(a0); sw t0,16(t1); .irp r,{registers}\nli \\r,-1\n.endr"
    );
    let snoop = format!(
        ".irp r,{registers}\nbnez \\r,2f\n.endr\n{stack} lw t0,0(t1); bnez t0,2f; addi t1,t1,4; bne t1,sp,1b
         lw t1,0(a0); lw t2,16(t1); lw t0,0(t2); bnez t0,2f; lw t2,8(t1); lw t0,60(t2); bnez t0,2f; ret; 2: ebreak"
    );
    folder
        .write("litter.s", format!(".globl ph\nph: {litter}\nret\n"))
        .write("snoop.s", format!(".globl ph\nph: {snoop}\n"));
    let traffic = "traffic = [{ tenant = 'a', size = 256, packets = 300, rate = '1Mpps' }, { tenant = 'b', payload = 'zeros', packets = 300, rate = '1Mpps' }]";
    let report = folder.sim(&format!("tenants.a.kernel = 'litter.s'\ntenants.b.kernel = 'snoop.s'\n{traffic}"));
    assert_eq!([number(&report, "a.packets.completed"), number(&report, "b.packets.completed")], [300.0; 2]);
}

#[test]
fn tenants_of_one_binary_have_their_own_globals() {
    let folder = Folder::new();
    folder.kernel("k.c", "int32_t count = 5;", "amo_max((int32_t *)memory, amo_add(&count, 1) + 1);");
    let tenants = "tenants.a = { kernel = 'k.c', save.l2 = 'a' }\ntenants.b = { kernel = 'k.c', save.l2 = 'b' }";
    folder.sim(&format!("{tenants}\ntraffic = [{{ tenant = 'a', packets = 10 }}, {{ tenant = 'b', packets = 20 }}]"));
    assert_eq!([folder.words("a")[0], folder.words("b")[0]], [15, 25]);
}

#[test]
fn a_tenant_stops_for_good_at_its_total_limit() {
    let report = Folder::new()
        .sim(&(spinner("a", 1000, "total_cycle_limit = 10_500") + "[[traffic]]\npackets = 100\nrate = '100kpps'"));
    let counts = ["packets.completed", "packets.faulted", "drops.stopped", "core_cycles"]
        .map(|path| number(&report, &format!("a.{path}")));
    assert_eq!(
        (counts, field(&report, "a.events.0.kind").as_str()),
        ([10.0, 1.0, 89.0, 10_500.0], Some("total_cycle_limit"))
    );
}

#[test]
fn a_source_address_must_be_the_tenant_s_own_unless_the_scenario_allows_any() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "packet[12] = memory[0]; spin_send_packet(packet, size, 0);");
    for (first_byte, send_from, sent) in [(20, "own", 1), (30, "own", 0), (30, "any", 1)] {
        let tenant = format!(
            "[tenants.a]\nkernel = 'k.c'\nmatch = {{ dst = '20.0.0.0/8' }}\nparams = [{first_byte}]\nsend_from = '{send_from}'"
        );
        assert_eq!(folder.egress(&format!("{tenant}\n[[traffic]]\npackets = 1")).1.len(), sent);
    }
}

#[test]
fn a_runaway_borrows_no_core_that_a_light_neighbour_will_want_back() {
    let folder = Folder::new();
    folder.kernel("loop.c", "", "for (;;) {}");
    let traffic = "traffic = [{ tenant = 'v', rate = '40Mpps', start = '150us' }, { tenant = 'n', rate = '1Mpps' }]";
    let tenants = spinner("v", 200, "") + "[tenants.n]\nkernel = 'loop.c'\ncycle_limit = 100_000";
    let report = folder.sim(&format!("run.duration = '1ms'\n{traffic}\n{tenants}"));
    assert!(number(&report, "v.latency_ns.max") < 400.0 && number(&report, "n.packets.faulted") > 100.0);
}

#[test]
fn io_that_outlives_the_cycle_limit_is_cancelled_and_frees_its_slot() {
    let folder = Folder::new();
    folder.kernel("put.c", "", "for (int i = 0; i < 4; i++) spin_rdma_put(1, (void *)memory, 3 << 20, 0);");
    let traffic = "traffic = [{ tenant = 'v', rate = '40Mpps', start = '100us' }, { tenant = 'n', rate = '1Mpps' }]";
    let tenants = spinner("v", 200, "") + "[tenants.n]\nkernel = 'put.c'\ncycle_limit = 500\nmemory.l2 = '3MiB'";
    let (report, frames) = folder.egress(&format!("run.duration = '300us'\n{traffic}\n{tenants}"));
    assert!(number(&report, "v.latency_ns.max") < 400.0 && frames.len() > 1000);
    assert!(field(&report, "n.events").to_string().contains("cancelled"));
}

#[test]
fn a_source_port_cannot_hide_behind_long_headers() {
    let folder = Folder::new();
    let body =
        "uint32_t more = memory[0]; frame[0] = 0x60; frame[4] = (more + 8) >> 8; frame[5] = more + 8; frame[6] = 60;
        frame[40] = 17; frame[41] = more / 8 - 1; frame[40 + more] = 10001 >> 8; frame[41 + more] = 10001 & 255;
        spin_send_packet(frame, 48 + more, 0);";
    folder.kernel("k.c", "uint8_t frame[600];", body);
    for bytes in [8, 208, 216, 512] {
        let tenants = format!("[tenants.a]\nkernel = 'k.c'\nparams = [{bytes}]\n{}", spinner("b", 0, ""));
        let report = folder.sim(&format!("{tenants}[[traffic]]\npackets = 1"));
        assert_eq!(field(&report, "a.events.0.kind"), "send_refused");
    }
}

#[test]
fn a_fault_in_the_runtime_names_its_caller() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "memcpy(packet, (void *)memory, size + 9);\nmemory[0] = 1;");
    let report = folder.sim("tenants.a.kernel = 'k.c'\n[[traffic]]\npackets = 1");
    assert!(field(&report, "a.events.0.message").as_str().unwrap().ends_with("called from k.c:4"));
}

#[test]
fn the_width_of_the_timeline_changes_no_result() {
    let completed = |window| {
        let tenant = spinner("a", 3000, "total_cycle_limit = 100_000\n[[traffic]]\npackets = 200\nrate = '5Mpps'");
        number(&Folder::new().sim(&format!("run.window = '{window}'\n{tenant}")), "a.packets.completed")
    };
    assert_eq!(completed("100ns"), completed("10us"));
}
