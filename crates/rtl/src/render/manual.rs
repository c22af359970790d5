//! The manual's page.

use super::ORIGIN;
use crate::map::{ADDRESS_BITS, BLOCKS, Kind};

pub(super) fn text() -> String {
    let mut text = format!(
        "<!-- {ORIGIN} -->
# Registers

[The RTL's top](rtl.md#the-top) has these behind AXI4-Lite, in {ADDRESS_BITS} bits of address.
[`fairlane_registers.h`](../sdk/rtl/fairlane_registers.h) has them for C.

- A register of over 32 bits takes several words, the lowest first. Each word is read or written by itself, so read a
  counter's upper word before and after the lower, and again if it has changed.
- Counters start at 0 and wrap. They, and the registers without a first value, cannot be written.
- An access that reaches no register, is not aligned or lacks a strobe gets `SLVERR`, and changes nothing.
- The bits of a write beyond a register's width are dropped.
- A write is in force when it is answered, also under traffic.
"
    );
    for block in BLOCKS {
        text += &match block.most {
            1 => "\n## The device\n\n".into(),
            most => format!(
                "\n## Each {}\n\nAdd `{:#x}` for each, up to `{}`. The map has room for {most}.\n\n",
                block.name, block.spacing, block.count
            ),
        };
        text += "| Address | Name | Bits | First value | Meaning |\n|---|---|--:|--:|---|\n";
        for register in block.registers {
            let (first, meaning) = match register.kind {
                Kind::Setting(first) => (first.to_string(), register.meaning.into()),
                Kind::Constant(value) => (String::new(), format!("{}: {value}", register.meaning)),
                Kind::Counter(_) => (String::new(), format!("Counter. {}", register.meaning)),
                Kind::Built => (String::new(), register.meaning.into()),
            };
            let flags = match register.flags {
                [] => String::new(),
                flags => format!(". From bit 0: `{}`", flags.join("`, `")),
            };
            let (address, name, bits) = (block.address(0, register), register.name, register.bits);
            text += &format!("| `{address:#07x}` | `{name}` | {bits} | {first} | {meaning}{flags} |\n");
        }
    }
    text
}
