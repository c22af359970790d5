//! Generated code does what the interpreter does.
#![no_main]

#[path = "../../crates/kernel/tests/support/mod.rs"]
mod support;

use fairlane_kernel::layout::Region;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&budget, body)) = bytes.split_first() else { return };
    // Points x8 to x13 at memories and loads x14 and x15 from the packet, so that most accesses succeed.
    let regions =
        [Region::Packet, Region::Stack, Region::Handler, Region::Scratchpad(0), Region::Scratchpad(1), Region::Code];
    let pointers = regions.into_iter().zip(8..).map(|(region, rd)| region.start() | rd << 7 | 0x37);
    let loads = [14, 15].map(|rd| (4 * rd) << 20 | 8 << 15 | 2 << 12 | rd << 7 | 0x03);
    let code: Vec<_> = pointers.chain(loads).flat_map(u32::to_le_bytes).chain(body.iter().copied()).collect();
    let packet = |len: usize| body.iter().rev().chain(&[0]).copied().cycle().skip(len).take(len).collect();
    support::compare_engines(&code, &[128, 128, 127, 66].map(packet), budget.into());
});
