//! The SDK and the stock kernels.

use crate::support::*;

/// What a kernel prints for one packet, under each compiler.
fn printed(prelude: &str, body: &str) -> [String; 2] {
    ["riscv64-unknown-elf-gcc", "clang"].map(|compiler| {
        let folder = Folder::new();
        let output = folder
            .kernel("k.c", prelude, body)
            .command(&["cc", "k.c", "-o", "k.elf"])
            .env("FAIRLANE_CC", compiler)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        let report = folder.sim("tenants.a = { kernel = 'k.elf', cycle_limit = 1e9 }\n[[traffic]]\npackets = 1");
        assert_eq!(field(&report, "a.events"), &serde_json::json!([]));
        field(&report, "a.log.text").as_str().unwrap().into()
    })
}

#[test]
fn printf_formats_as_c_does() {
    let body = r#"printf("%d %i %u %x %X %o %c %s %%|", -1, 2, -1, 255, 255, 8, 'z', "text");
        printf("%lu %lld %llx %zu %hhd %p|", 7ul, -5000000000ll, 0x123456789abull, size, 255, (void *)16);
        printf("%#x %#x [%5d] [%-5d] [%05d] [%+d] [%.3d] [%.2s] [%*s]", 0, 26, 42, 42, -42, 42, 7, "abc", 3, "a");
        putchar('!'); puts("");"#;
    let expected = "-1 2 4294967295 ff FF 10 z text %|7 -5000000000 123456789ab 64 -1 0x10|0 0x1a [   42] [42   ] [-0042] [+42] [007] [ab] [  a]!\n";
    assert_eq!(printed("", body), [expected; 2]);
}

#[test]
fn the_library_atomics_and_layouts_are_as_documented() {
    let prelude = r#"#include <packets.h>
        #include <spin_dma.h>
        #include <stdlib.h>
        _Static_assert(sizeof(task_t) == 72 && offsetof(task_t, l2_pkt_mem) == 60 && sizeof(pkt_hdr_t) == 28, "layout");
        __attribute__((section(".l2_handler_data"))) uint32_t preset[] = {40};
        inline int twice(int x) { return 2 * x; }
        void init_handlers(handler_fn *hh, handler_fn *ph, handler_fn *th, void **memory) { __builtin_trap(); }"#;
    let body = r#"char text[12]; memset(text, 0, size / 6); memcpy(text, "abcdef", size / 10); memmove(text + 1, text, size / 16);
        printf("%s %d %d %d %d|", text, strlen(text), strcmp(text, "ab") < 0, strncmp(text, "aax", 2), memcmp(text, "b", 1) < 0);
        int (*volatile call)(int) = twice; volatile int32_t *word = (int32_t *)memory;
        amo_add(word, call(1)); amo_min(word, -3); amo_max(word, -2); amo_minu(memory, 9); amo_maxu(memory, 12);
        amo_or(memory, 3); amo_and(memory, 6); amo_xor(memory, 1); printf("%d|", amo_swap(memory, 4));
        printf("%d ", compare_and_swap(memory, 5, 6)); printf("%d ", compare_and_swap(memory, 4, 6)); printf("%d|", *word);
        spin_lock_init(memory); printf("%d", spin_lock_try_lock(memory)); printf("%d|", spin_lock_try_lock(memory));
        bool done; spin_write_to_host(host + 3, 0x21216b6f, &command); do spin_cmd_test(command, &done); while (!done);
        spin_dma_from_host(host + 3, task->l2_pkt_mem, 5, false, &command); spin_cmd_wait(command);
        uint32_t copied; spin_dma(packet, text, 5, 0, 0, &command); do spin_dma_test(command, &copied); while (!copied);
        printf("%s %d %d", text, spin_dma(packet, text, 0, 0, 0, &command), ALIGN_UP(5, 4) + FAST_MOD(9, 4) + DIV_CEIL(7, 2));"#;
    assert_eq!(printed(prelude, body), ["aabcdf 6 1 0 1|7|-1 0 6|10|ok!! 1 13"; 2]);
}

#[test]
fn our_soft_arithmetic_for_clang_agrees_with_gcc_s() {
    let prelude = "static uint64_t state = 1, digests[8];
        static uint64_t next(void) { state ^= state << 13; state ^= state >> 7; return state ^= state << 17; }
        static void fold(int at, uint64_t value) { digests[at] = (digests[at] ^ value ^ value >> 32) * 0x100000001b3; }
        #define TRY(real, bits, at, top) { union { real f; bits u; } a = {.u = next()}, b = {.u = next()}, r; \\
            if (i % 4 == 1) b.u = a.u ^ b.u >> (9 + i % 23); if (i % 16 == 2) a.u >>= i % 31, b.u >>= 2; if (i % 64 == 3) b.u &= top; if (i % 32 == 7) a.u = -a.u & top, b.u = i & 64 ? 0 : a.u; \\
            real results[] = {a.f + b.f, a.f - b.f, a.f * b.f, a.f / b.f, (float)a.f, (int64_t)b.u >> i % 31, (uint64_t)a.u, (int32_t)a.u}; \\
            for (int k = 0; k < 8; k++) r.f = results[k], fold(at + k / 4, r.f != r.f ? 0 : r.u); \\
            fold(at + 2, (a.f < b.f) + 2 * (a.f >= b.f) + 4 * (a.f == b.f) + (a.f > -1e18f && a.f < 1e18f ? (int64_t)a.f : 0)); }";
    let body = "for (int i = 0; i < 3000; i++) {
            TRY(float, uint32_t, 0, 0xff800000) TRY(double, uint64_t, 3, 0xfff0000000000000)
            int64_t a = next(), b = (int64_t)next() >> i % 60 | 1;
            fold(6, a / b); fold(6, a % (b + 2)); fold(7, (uint64_t)a / b); fold(7, (uint64_t)a % (b + 2));
        }
        for (int at = 0; at < 8; at++) printf(\"%llx\\n\", digests[at]);";
    let [gcc, clang] = printed(prelude, body);
    assert!(gcc.len() > 100);
    assert_eq!(gcc, clang);
}

#[test]
fn the_pspin_view_is_converted_on_the_way_in_and_out() {
    let folder = Folder::new();
    let body = "pkt_hdr_t *header = (void *)packet; uint8_t *payload; uint32_t length; GET_IP_UDP_PLD(packet, payload, length);
        printf(\"%d %d %d %x %d %d %c\", header->ip_hdr.version, header->ip_hdr.ihl, header->ip_hdr.length, header->ip_hdr.dest_id, header->udp_hdr.dst_port, length, *payload);
        *payload = 'j'; header->ip_hdr.length--; header->udp_hdr.length--; spin_send_packet(packet, size - 1, 0);";
    folder.kernel("k.c", "#include <packets.h>", body).write("in", pcap([(0, udp(9, 10_000, b"hello"))]));
    let (report, frames) = folder.egress("tenants.a = { kernel = 'k.c', view = 'pspin' }\n[[traffic]]\npcap = 'in'");
    assert_eq!(field(&report, "a.log.text"), "4 5 33 a000002 10000 5 h");
    assert_eq!(frames[0].1[12..], udp(9, 10_000, b"jell")[12..]);
}

#[test]
fn echo_reverses_a_packet_in_every_view() {
    for view in ["ip", "ethernet", "pspin"] {
        for address in ["10.9.9.9", "fd09::9"] {
            let tenant = format!(
                "tenants.a = {{ kernel = 'builtin:echo', view = '{view}', match = {{ dst = '{address}', dst_port = 7, vlan = 3 }} }}"
            );
            let frame = Folder::new().egress(&format!("{tenant}\n[[traffic]]\npackets = 1\nsize = 99")).1.remove(0).1;
            assert_eq!(
                (valid_udp(&frame).0, frame.len()),
                ((address.parse().unwrap(), 7), if view == "ethernet" { 99 } else { 117 })
            );
            assert_eq!(frame[..16], [2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x81, 0, 0, 3]);
        }
    }
}

#[test]
fn stock_kernels_compute_what_they_say() {
    let run = |name: &str, more: &str| {
        let folder = Folder::new();
        let tenant = format!("[tenants.a]\nkernel = 'builtin:{name}'\nsave = {{ l1 = 'l1', host = 'host' }}\n{more}");
        let (report, frames) = folder
            .write("data", [9; 40])
            .egress(&format!("{tenant}\n[[traffic]]\npackets = 200\nsize = 40\npayload.words = [1, 1026, 1]"));
        assert_eq!(number(&report, "a.packets.completed"), 200.0, "{name}");
        let l1 = folder.words("l1");
        ([0, 1, 2].map(|word| l1.iter().skip(word).step_by(l1.len() / 4).sum::<u32>()), folder.words("host"), frames)
    };
    assert_eq!(run("aggregate", "").0, [200 * 1028, 0, 0]);
    assert_eq!(run("reduce", "").0, [200, 200 * 1026, 200]);
    assert_eq!(run("histogram", "").0, [0, 400, 200]);
    assert_eq!(run("host-write", "").1[7..11], [1, 1026, 1, 0]);
    assert_eq!(run("filter", "memory.l2 = 4\nparams = [400]").1[107..111], [1, 1026, 1, 0]);
    assert_eq!(run("host-read", "load.host = 'data'").2[199].1[14..], [9; 40]);
    for cycles in [50, 1000, 100_000] {
        let report =
            Folder::new().sim(&format!("run.warm_caches = true\n{}[[traffic]]\npackets = 1", spinner("a", cycles, "")));
        assert_near(number(&report, "a.handler_cycles.mean"), cycles.into(), 3.0);
    }
}

#[test]
fn memory_is_loaded_then_given_its_params_and_saved() {
    let folder = Folder::new();
    folder.kernel(
        "k.c",
        "",
        "memory[2] = memory[0] + memory[1] + *(uint32_t *)task->scratchpad[3]; *(uint32_t *)task->scratchpad[3] += 1;",
    );
    folder.write("l2", [1u32, 20].map(u32::to_le_bytes).as_flattened()).write("l1", 300u32.to_le_bytes());
    let tenant = "[tenants.a]\nkernel = 'k.c'\nparams = [4]\nmemory = { l1 = 4, l2 = 12 }\nload = { l1 = 'l1', l2 = 'l2' }\nsave = { l1 = 'l1', l2 = 'l2' }";
    for round in [0, 1] {
        folder.sim(&format!("{tenant}\n[[traffic]]\npackets = 1"));
        assert_eq!(
            (folder.words("l2"), folder.words("l1")),
            (vec![4, 20, 324 + round], vec![300, 300, 300, 301 + round])
        );
    }
}

#[test]
fn the_prebuilt_stock_kernels_are_what_their_sources_compile_to() {
    let (kernels, folder) = (repository().join("kernels"), Folder::new());
    let sources = std::fs::read_dir(&kernels).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in sources.filter_map(|name| name.strip_suffix(".c").map(String::from)) {
        let built =
            folder.command(&["cc", &format!("{name}.c"), "-o", "-"]).current_dir(&kernels).output().unwrap().stdout;
        let prebuilt = std::fs::read(kernels.join(format!("prebuilt/{name}.elf"))).unwrap();
        let compiler =
            |binary: &[u8]| text(binary).split("GNU C17 ").nth(1).map(|rest| rest.split(' ').next().map(String::from));
        assert!(!built.is_empty(), "{name}.c does not compile");
        if compiler(&built) != compiler(&prebuilt) {
            return eprintln!("skipped: the stock kernels were built with GCC {:?}", compiler(&prebuilt));
        }
        let [built, prebuilt] = [built, prebuilt].map(|binary| fairlane_kernel::Kernel::load(binary).unwrap());
        assert!(
            built.code() == prebuilt.code() && built.constants() == prebuilt.constants(),
            "{name} is out of date: run kernels/build"
        );
    }
}

#[test]
fn a_kernel_is_compiled_again_only_when_it_or_a_header_has_changed() {
    let folder = Folder::new();
    folder.kernel("my kernel.c", "#include \"the value.h\"\n#warning compiling", "printf(\"%d\", VALUE);");
    folder.write("s.toml", "tenants.a.kernel = 'my kernel.c'\n[[traffic]]\npackets = 1");
    for (value, compiles) in [(1, true), (1, false), (2, true)] {
        let output = folder.write("the value.h", format!("#define VALUE {value}")).run(&["sim", "s.toml"]);
        assert!(text(&output.stdout).contains(&format!("| {value}\n")));
        assert_eq!(text(&output.stderr).contains("compiling"), compiles);
    }
}
