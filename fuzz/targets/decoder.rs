//! Any bytes decode, disassemble and are priced; and they run in the interpreter, taking time, or fault.
#![no_main]

#[path = "../../crates/kernel/tests/support/mod.rs"]
mod support;

use fairlane_kernel::layout::Region;
use fairlane_kernel::{Engine, Kernel, Stop};

libfuzzer_sys::fuzz_target!(|code: &[u8]| {
    let Ok(kernel) = Kernel::from_code(code) else { return };
    for offset in (0..code.len() as u32).step_by(2) {
        assert!(kernel.disassemble(Region::Code.start() + offset).is_some_and(|text| !text.is_empty()));
    }
    let mut machine = support::Machine::new(code, Engine::Interpreter);
    machine.enter(0, code.get(..64).unwrap_or_default());
    match machine.program.run(&mut machine.harts[0], 1000) {
        (Stop::Yielded, usage) => assert!(usage.cycles >= 1000),
        (Stop::Faulted, _) => assert!(!machine.harts[0].fault().explain(&machine.harts[0]).is_empty()),
        (_, usage) => assert!(u64::from(usage.cycles) + 1 >= usage.instructions),
    }
});
