//! The two BPF programs of an `xdp` port, assembled here so that no compiler is needed.
//!
//! The first sends frames to the node, but for those whose port no rule could match. The node hands back what turns
//! out to be nobody's by sending it with a mark, and the second program turns that round towards the host's stack.
//! Where the driver has no XDP of its own, such a frame meets the first program again. There it carries a secret
//! trailer, which that takes off.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, OwnedFd};

/// Bits in the table of destination ports.
pub(super) const WANTED_TCP: u8 = 1;
pub(super) const WANTED_UDP: u8 = 2;

const TRAILER_BYTES: i32 = 8;
const XDP_PASS: i32 = 2;

// Operations on 64-bit registers, and jumps. Each takes a constant, or with `REGISTER` a register.
const ADD: u8 = 0x07;
const AND: u8 = 0x57;
const MOVE: u8 = 0xb7;
const IF_EQUAL: u8 = 0x15;
const IF_ABOVE: u8 = 0x25;
const IF_UNEQUAL: u8 = 0x55;
const ALWAYS: u8 = 0x05;
const REGISTER: u8 = 0x08;
/// Takes a register's low bits, as many as the constant says, from network order.
const FROM_NETWORK: u8 = 0xdc;
// Widths of a load or a store.
const BYTE: u8 = 0x10;
const HALF: u8 = 0x08;
const WORD: u8 = 0x00;
const DOUBLE: u8 = 0x18;
// What a wide constant stands for.
const MAP: u8 = 1;
const MAP_VALUE: u8 = 2;
// Helpers.
const SKB_STORE_BYTES: i32 = 9;
const REDIRECT: i32 = 23;
const SKB_CHANGE_TAIL: i32 = 38;
const REDIRECT_MAP: i32 = 51;
const XDP_ADJUST_TAIL: i32 = 65;
const XDP_GET_LENGTH: i32 = 188;
const XDP_LOAD_BYTES: i32 = 189;
/// A call keeps this register, and the frame pointer.
const CONTEXT: u8 = 6;
const KEPT: u8 = 7;
const FRAME: u8 = 10;

#[derive(Default)]
struct Assembler {
    code: Vec<[u8; 8]>,
    labels: HashMap<&'static str, usize>,
    jumps: Vec<(usize, &'static str)>,
}

impl Assembler {
    fn emit(&mut self, operation: u8, (to, from): (u8, u8), offset: i16, constant: i32) -> &mut Self {
        let ([a, b], [c, d, e, f]) = (offset.to_le_bytes(), constant.to_le_bytes());
        self.code.push([operation, from << 4 | to, a, b, c, d, e, f]);
        self
    }

    fn constant(&mut self, operation: u8, to: u8, constant: i32) -> &mut Self {
        self.emit(operation, (to, 0), 0, constant)
    }

    fn register(&mut self, operation: u8, to: u8, from: u8) -> &mut Self {
        self.emit(operation | REGISTER, (to, from), 0, 0)
    }

    fn sum(&mut self, to: u8, from: u8, constant: i32) -> &mut Self {
        self.register(MOVE, to, from).constant(ADD, to, constant)
    }

    fn wide(&mut self, to: u8, meaning: u8, constant: u64) -> &mut Self {
        self.emit(0x18, (to, meaning), 0, constant as i32).emit(0, (0, 0), 0, (constant >> 32) as i32)
    }

    fn load(&mut self, width: u8, to: u8, base: u8, offset: i16) -> &mut Self {
        self.emit(0x61 | width, (to, base), offset, 0)
    }

    fn store(&mut self, width: u8, base: u8, offset: i16, from: u8) -> &mut Self {
        self.emit(0x63 | width, (base, from), offset, 0)
    }

    /// With `REGISTER`, `right` is one.
    fn jump(&mut self, condition: u8, left: u8, right: i32, label: &'static str) -> &mut Self {
        self.jumps.push((self.code.len(), label));
        if condition & REGISTER == 0 {
            self.constant(condition, left, right)
        } else {
            self.register(condition, left, right as u8)
        }
    }

    fn label(&mut self, label: &'static str) -> &mut Self {
        self.labels.insert(label, self.code.len());
        self
    }

    fn call(&mut self, helper: i32) -> &mut Self {
        self.constant(0x85, 0, helper)
    }

    fn exit(&mut self) -> &mut Self {
        self.constant(0x95, 0, 0)
    }

    fn finish(mut self) -> Vec<[u8; 8]> {
        for (at, label) in self.jumps {
            self.code[at][2..4].copy_from_slice(&((self.labels[label] - at - 1) as i16).to_le_bytes());
        }
        self.code
    }
}

/// The XDP program.
pub(super) fn steer(sockets: &OwnedFd, wanted: &OwnedFd, trailer: Option<u64>) -> Vec<[u8; 8]> {
    let (mut code, ethertype) = (Assembler::default(), |number: u16| i32::from(number.to_be()));
    code.register(MOVE, CONTEXT, 1);
    if let Some(trailer) = trailer {
        code.call(XDP_GET_LENGTH).sum(2, 0, -TRAILER_BYTES).register(MOVE, 1, CONTEXT);
        code.sum(3, FRAME, -TRAILER_BYTES).constant(MOVE, 4, TRAILER_BYTES).call(XDP_LOAD_BYTES);
        code.jump(IF_UNEQUAL, 0, 0, "from the wire").load(DOUBLE, 1, FRAME, -8).wide(2, 0, trailer);
        code.jump(IF_UNEQUAL | REGISTER, 1, 2, "from the wire");
        code.register(MOVE, 1, CONTEXT).constant(MOVE, 2, -TRAILER_BYTES).call(XDP_ADJUST_TAIL);
        code.jump(ALWAYS, 0, 0, "host").label("from the wire");
    }
    // r2 is the frame and r3 its end. r4 becomes its protocol, and r5 its destination port.
    code.load(WORD, 2, CONTEXT, 0).load(WORD, 3, CONTEXT, 4).sum(4, 2, 38).jump(IF_ABOVE | REGISTER, 4, 3, "node");
    code.load(HALF, 4, 2, 12).jump(IF_EQUAL, 4, ethertype(0x86dd), "ipv6").jump(
        IF_UNEQUAL,
        4,
        ethertype(0x0800),
        "node",
    );
    code.load(BYTE, 4, 2, 14).jump(IF_UNEQUAL, 4, 0x45, "node");
    code.load(HALF, 4, 2, 20).constant(AND, 4, 0x3fff_u16.to_be().into()).jump(IF_UNEQUAL, 4, 0, "node");
    code.load(BYTE, 4, 2, 23).load(HALF, 5, 2, 36).jump(ALWAYS, 0, 0, "protocol");
    code.label("ipv6").sum(4, 2, 58).jump(IF_ABOVE | REGISTER, 4, 3, "node").load(BYTE, 4, 2, 20).load(HALF, 5, 2, 56);
    code.label("protocol").constant(MOVE, 0, WANTED_TCP.into()).jump(IF_EQUAL, 4, 6, "port");
    code.constant(MOVE, 0, WANTED_UDP.into()).jump(IF_UNEQUAL, 4, 17, "node");
    code.label("port").constant(FROM_NETWORK, 5, 16).constant(AND, 5, 0xffff);
    code.wide(1, MAP_VALUE, wanted.as_raw_fd() as u64).register(ADD, 1, 5).load(BYTE, 1, 1, 0).register(AND, 1, 0);
    code.jump(IF_UNEQUAL, 1, 0, "node").label("host").constant(MOVE, 0, XDP_PASS).exit();
    // What comes on a queue that has no socket goes to the host too.
    code.label("node").wide(1, MAP, sockets.as_raw_fd() as u64).load(WORD, 2, CONTEXT, 16);
    code.constant(MOVE, 3, XDP_PASS).call(REDIRECT_MAP).exit();
    code.finish()
}

/// The program on the interface's way out.
pub(super) fn turn_round(interface: u32, mark: i32, trailer: Option<u64>) -> Vec<[u8; 8]> {
    const GO_ON: i32 = -1;
    const DROP: i32 = 2;
    const INWARDS: i32 = 1;
    let mut code = Assembler::default();
    code.register(MOVE, CONTEXT, 1).load(WORD, 2, CONTEXT, 8).jump(IF_UNEQUAL, 2, mark, "not ours");
    code.constant(MOVE, 2, 0).store(WORD, CONTEXT, 8, 2);
    if let Some(trailer) = trailer {
        code.load(WORD, KEPT, CONTEXT, 0).sum(2, KEPT, TRAILER_BYTES).constant(MOVE, 3, 0).call(SKB_CHANGE_TAIL);
        code.jump(IF_EQUAL, 0, 0, "longer").constant(MOVE, 0, DROP).exit();
        code.label("longer").wide(1, 0, trailer).store(DOUBLE, FRAME, -8, 1);
        code.register(MOVE, 1, CONTEXT).register(MOVE, 2, KEPT).sum(3, FRAME, -TRAILER_BYTES);
        code.constant(MOVE, 4, TRAILER_BYTES).constant(MOVE, 5, 0).call(SKB_STORE_BYTES);
    }
    code.constant(MOVE, 1, interface as i32).constant(MOVE, 2, INWARDS).call(REDIRECT).exit();
    code.label("not ours").constant(MOVE, 0, GO_ON).exit();
    code.finish()
}
