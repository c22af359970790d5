//! The C header.

use super::ORIGIN;
use crate::map::{BLOCKS, Kind, POLICIES};

pub(super) fn text() -> String {
    let mut text = format!(
        "/* The registers of fairlane_top, as byte addresses of 32-bit words. docs/registers.md explains them.\n * \
         {ORIGIN} */\n#ifndef FAIRLANE_REGISTERS_H\n#define FAIRLANE_REGISTERS_H\n"
    );
    text += "\n/* What FAIRLANE_REG_BUILT_POLICY reads as. */\n";
    for (number, (_, name)) in POLICIES.iter().enumerate() {
        text += &format!("#define FAIRLANE_POLICY_{} {number}u\n", name.to_uppercase());
    }
    for block in BLOCKS {
        for register in block.registers {
            let (name, address) = (block.full_name(register).to_uppercase(), block.address(0, register));
            text += &format!("\n/* {}. */\n#define FAIRLANE_REG_{name}", register.meaning);
            text += &match block.most {
                1 => format!(" {address:#07x}u\n"),
                _ => format!("(index) ({address:#07x}u + {:#x}u * (index))\n", block.spacing),
            };
            text += &format!("#define FAIRLANE_REG_{name}_BITS {}\n", register.bits);
            if let Kind::Constant(value) = register.kind {
                text += &format!("#define FAIRLANE_REG_{name}_VALUE {value}u\n");
            }
            for (bit, flag) in register.flags.iter().enumerate() {
                text += &format!("#define FAIRLANE_REG_{name}_{} (1u << {bit})\n", flag.to_uppercase());
            }
        }
    }
    text + "\n#endif\n"
}
