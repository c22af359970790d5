//! The order of a message's handlers, and what ends a message.

use crate::support::*;

/// For each message: 1 once its header handler has ended, then its packets so far, then those that the completion
/// handler saw and the size of its packet.
const KERNEL: &str = "#include <handler.h>
#define STATE ((volatile int32_t *)args->task->handler_mem + 4 * args->task->flow_id)
__handler__ void m_hh(handler_args_t *args) { rt_time_wait_cycles(700); ((uint8_t *)args->task->pkt_mem)[0] = 0; STATE[0]++; }
__handler__ void m_ph(handler_args_t *args) {
    if (STATE[0] != 1 || STATE[2] || *(uint8_t *)args->task->pkt_mem != 0x45) __builtin_trap();
    rt_time_wait_cycles(args->hpu_id * 300);
    amo_add(&STATE[1], 1);
}
__handler__ void m_th(handler_args_t *args) { STATE[2] += STATE[1]; STATE[3] = args->task->pkt_mem_size; }";

/// Each message's packets and the size of its last.
fn messages(folder: &Folder, more: &str) -> Vec<(u32, u32)> {
    let report = folder
        .write("k.c", KERNEL)
        .sim(&format!("tenants.a = {{ kernel = 'k.c', match = {{}}, save.l2 = 'l2' }}\n{more}"));
    assert_eq!(number(&report, "a.packets.completed"), number(&report, "a.packets.offered"));
    folder.words("l2").chunks(4).take_while(|state| state[0] == 1).map(|state| (state[2], state[3])).collect()
}

#[test]
fn generated_messages_end_after_their_packets_or_with_their_source() {
    assert_eq!(messages(&Folder::new(), "[[traffic]]\npackets = 500"), [(500, 64)]);
    let expected = [[(40, 64); 6].as_slice(), &[(20, 64); 3]].concat();
    assert_eq!(messages(&Folder::new(), "[[traffic]]\npackets = 300\nflows = 3\nmessage_packets = 40"), expected);
}

#[test]
fn a_captured_message_ends_at_a_fin_an_idle_time_or_a_full_table() {
    let tcp = |port, fin: bool, payload: usize| {
        let (builder, mut frame) = (
            etherparse::PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4([1; 4], [2; 4], 9).tcp(port, 80, 0, 0),
            Vec::new(),
        );
        if fin { builder.fin() } else { builder }.write(&mut frame, &vec![0; payload]).unwrap();
        frame
    };
    let frames = [(0, 1, false), (10, 2, false), (20, 1, true), (30, 1, false), (90_000, 2, false), (90_010, 1, false)];
    let folder = Folder::new();
    folder.write(
        "in",
        pcap(frames.into_iter().zip(0..).map(|((time, port, fin), payload)| (time, tcp(port, fin, payload)))),
    );
    let run = |policy| messages(&folder, &format!("{policy}\n[[traffic]]\npcap = 'in'"));
    assert_eq!(run(""), [(2, 42), (2, 44), (2, 45)]);
    assert_eq!(run("policy.message_timeout = '50us'"), [(2, 42), (1, 41), (1, 43), (1, 44), (1, 45)]);
    assert_eq!(run("policy.open_messages = 1").len(), 6);
}

#[test]
fn named_handlers_are_the_only_ones() {
    let folder = Folder::new();
    let handler = |name: &str, word| {
        format!(
            "__handler__ void {name}(handler_args_t *args) {{ amo_add((int32_t *)args->task->handler_mem + {word}, 1); }}\n"
        )
    };
    folder.write(
        "k.c",
        format!("#include <handler.h>\n{}{}{}", handler("a_ph", 0), handler("b_ph", 1), handler("b_th", 2)),
    );
    assert!(folder.refused("tenants.a.kernel = 'k.c'").contains("`a_ph`, `b_ph`"));
    folder.sim("tenants.a = { kernel = 'k.c', handlers.payload = 'a_ph', save.l2 = 'l2' }\n[[traffic]]\npackets = 7");
    assert_eq!(folder.words("l2")[..3], [7, 0, 0]);
}
