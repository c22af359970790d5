//! Generated code in memory. It is written first and made executable after, never both.

use std::sync::LazyLock;

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, control::ControlPlane};
use memmap2::{Mmap, MmapMut};

use super::{Exit, Shape, translate};
use crate::Hart;
use crate::interpret::History;
use crate::program::Code;

static HOST: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verify = if cfg!(debug_assertions) { "true" } else { "false" };
    for (name, value) in [("opt_level", "speed"), ("enable_verifier", verify), ("unwind_info", "false")] {
        flags.set(name, value).expect("Cranelift has this setting");
    }
    cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()
});

/// Host code for one entry. Dropping it frees the code.
pub(crate) struct Unit {
    function: unsafe extern "C" fn(*mut Hart) -> Exit,
    _code: Mmap,
}

impl Unit {
    pub(crate) fn compile(code: &Code, history: &History, shape: &Shape) -> Option<Self> {
        let isa = HOST.as_deref()?;
        let mut context = Context::for_function(translate::function(code, history, shape, isa));
        let compiled = context.compile(isa, &mut ControlPlane::default()).expect("the translation is valid");
        assert!(compiled.buffer.relocs().is_empty(), "a unit refers to nothing outside itself");
        // Units would all start in the same sets of the host's instruction caches if they all started a page.
        let offset = shape.entry * 5 % 32 * 64;
        let mut pages = MmapMut::map_anon(offset + compiled.code_buffer().len()).ok()?;
        pages[offset..].copy_from_slice(compiled.code_buffer());
        let pages = pages.make_exec().ok()?;
        // SAFETY: the bytes are a whole function with this signature, in the host's C calling convention, and
        // `_code` keeps them mapped for as long as `function` can be called.
        let function = unsafe {
            std::mem::transmute::<*const u8, unsafe extern "C" fn(*mut Hart) -> Exit>(pages[offset..].as_ptr())
        };
        Some(Self { function, _code: pages })
    }

    #[inline]
    pub(crate) fn run(&self, hart: &mut Hart) -> Exit {
        // SAFETY: generated code touches the hart's plain fields, and guest memory only after checking the address
        // against the hart's own table. It returns nothing but the values of `Exit`.
        unsafe { (self.function)(hart) }
    }
}
