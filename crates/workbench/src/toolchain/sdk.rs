//! The SDK's files, built in.

use std::{fs, io, path::Path};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../../sdk/", $name)))),*]
    };
}

pub(super) const FILES: &[(&str, &str)] = files![
    "kernel.ld",
    "include/handler.h",
    "include/packets.h",
    "include/spin_conf.h",
    "include/spin_dma.h",
    "include/stdio.h",
    "include/stdlib.h",
    "include/string.h",
    "include/fairlane/accelerator.h",
    "include/fairlane/call.h",
    "include/fairlane/io.h",
    "include/fairlane/memory.h",
    "include/fairlane/sync.h",
    "runtime/builtins.c",
    "runtime/libc.c",
    "runtime/runtime.h",
];

pub(super) fn write(folder: &Path) -> io::Result<()> {
    FILES.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    })
}
