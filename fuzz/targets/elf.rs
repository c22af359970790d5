//! Any bytes are a kernel or are refused, and a kernel's symbols and source lines can be looked up.
#![no_main]

use fairlane_kernel::layout::{MAX_CODE_BYTES, Region};
use fairlane_kernel::{Kernel, SourceLines};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(kernel) = Kernel::load(bytes.into()) else { return };
    assert!(
        kernel.code().len() <= MAX_CODE_BYTES as usize && kernel.globals().len() <= kernel.globals_bytes() as usize
    );
    let lines = SourceLines::new(&kernel);
    for pc in kernel.symbols().map(|symbol| symbol.1).take(8) {
        assert!(pc >= Region::Code.start() && kernel.disassemble(pc).is_some());
        assert!(kernel.function_at(pc).is_some_and(|function| function.1 <= pc));
        lines.at(pc);
    }
});
