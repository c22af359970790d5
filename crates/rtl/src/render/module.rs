//! The register file in SystemVerilog, and a package with its widths.

use super::ORIGIN;
use crate::map::{ADDRESS_BITS, BLOCKS, Block, Kind, QUEUE, Register};

/// Those whose widths the top is built from.
const WIDTHS: [&str; 10] = [
    "cores",
    "queue_weight",
    "queue_stride",
    "queue_most_descriptors",
    "queue_cycle_limit",
    "queue_quantum",
    "queue_fragment",
    "rule_queue",
    "limiter_period",
    "limiter_burst",
];

fn all() -> impl Iterator<Item = (&'static Block, &'static Register)> {
    BLOCKS.into_iter().flat_map(|block| block.registers.iter().map(move |register| (block, register)))
}

pub(super) fn package() -> String {
    let mut text =
        format!("// {ORIGIN}\npackage fairlane_map_pkg;\n\n  localparam int unsigned AddressBits = {ADDRESS_BITS};\n");
    for (block, register) in all().filter(|(block, register)| WIDTHS.contains(&&*block.full_name(register))) {
        let name = block.full_name(register);
        let name: String = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        text += &format!("  localparam int unsigned {name}Bits = {};\n", register.bits);
    }
    text + "\nendpackage\n"
}

/// Its ports; and its logic, which is the `number`th to answer reads and writes.
fn register(number: usize, block: &Block, register: &Register) -> (String, String) {
    let (name, Block { count, spacing, .. }, bits) = (block.full_name(register), block, register.bits);
    let range = if block.most == 1 { format!("[{}:0]", bits - 1) } else { format!("[{count}*{bits}-1:0]") };
    let window = format!(
        ".AddressBits({ADDRESS_BITS}), .Address('h{:x}), .Spacing('h{spacing:x}), .Count({count}), .Bits({bits})",
        block.address(0, register)
    );
    let (mut ports, mut logic) = (String::new(), format!("  assign write_hits[{number}] = 1'b0;\n"));
    let values = match register.kind {
        Kind::Constant(value) => format!("{bits}'d{value}"),
        Kind::Built => {
            ports += &format!(",\n    input logic {range} {name}_i");
            format!("{name}_i")
        }
        Kind::Setting(first) => {
            ports += &format!(",\n    output logic {range} {name}_o");
            logic = format!(
                "  fairlane_writable #(\n      {window}, .Reset({bits}'d{first})\n  ) u_{name} \
                 (.*, .hits_o(write_hits[{number}]), .values_o({name}_o));\n"
            );
            format!("{name}_o")
        }
        Kind::Counter(amount_bits) => {
            ports += &format!(",\n    input logic {name}_add_i");
            let mut port = |is_there: bool, role: &str, top: String, otherwise: &str| {
                ports.extend(is_there.then(|| format!(",\n    input logic [{top}:0] {name}_{role}_i")));
                if is_there { format!("{name}_{role}_i") } else { otherwise.into() }
            };
            let index = port(block.most > 1, "index", format!("$clog2({count})-1"), "1'b0");
            let amount = port(amount_bits.is_some(), "amount", (amount_bits.unwrap_or(1) - 1).to_string(), "1'b1");
            logic += &format!(
                "  logic {range} {name};\n  fairlane_counter #(.Count({count}), .Bits({bits}), .AmountBits({})) u_{name} (\n      \
                 .*,\n      .add_i({name}_add_i),\n      .index_i({index}),\n      .amount_i({amount}),\n      \
                 .values_o({name})\n  );\n",
                amount_bits.unwrap_or(1)
            );
            name.clone()
        }
    };
    logic += &format!(
        "  fairlane_readable #(\n      {window}\n  ) u_read_{name} (.*, .values_i({values}), .answer_o(answers[{}+:33]));\n\n",
        33 * number
    );
    (ports, logic)
}

fn check(Block { name, count, most, .. }: &Block) -> String {
    format!(
        "  if ({count} < 1 || {count} > {most}) begin : g_bad_{name}s\n    \
         $error(\"The map has room for 1 to {most} {count}\");\n  end\n"
    )
}

pub(super) fn text() -> String {
    let (ports, logic): (String, String) =
        all().enumerate().map(|(number, (block, it))| register(number, block, it)).unzip();
    format!(
        include_str!("registers.sv.in"),
        origin = ORIGIN,
        top = ADDRESS_BITS - 1,
        count = all().count(),
        checks = String::from_iter(BLOCKS.into_iter().filter(|block| block.most > 1).map(check)),
        weight = all().position(|(block, it)| block.full_name(it) == "queue_weight").expect("the map has it"),
        queue_spacing = QUEUE.spacing,
        ports = ports,
        logic = logic,
    )
}
