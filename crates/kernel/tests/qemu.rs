//! The decoder and both engines against qemu-riscv32, on seeded random programs that GNU as encodes.

mod support;

use std::fmt::Write;
use std::process::Command;

use fairlane_kernel::layout::Region;
use fairlane_kernel::{Engine, Stop};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

/// Leaves every register in the last 128 bytes of its memory, then asks Linux to write all of that and exit.
fn program(random: &mut Random) -> String {
    let memory = Region::Handler.start();
    let mut text = format!(".globl _start\n_start:\nli sp,{}\nli s0,{}\n", memory + 512, memory + 1024);
    let value =
        |random: &mut Random| *[0, 1, -1, i32::MIN, i32::MAX, random.random(), random.random()].choose(random).unwrap();
    // Those that compress come often, so that both encodings of an instruction appear.
    let data: Vec<_> = [0, 1, 3, 4, 5, 6, 7].into_iter().chain(9..31).chain((9..16).cycle().take(60)).collect();
    data[..29].iter().for_each(|register| writeln!(text, "li x{register},{}", value(random)).unwrap());
    for _ in 0..1500 {
        let [rd, mut a, b] = [(); 3].map(|()| format!("x{}", data.choose(random).unwrap()));
        if random.random() {
            a.clone_from(&rd);
        }
        let imm = *[random.random_range(-32..32), random.random_range(-2048..2048)].choose(random).unwrap();
        let (shift, gap, bits) = (random.random_range(0..32), 2 << random.random_range(0..10), random.random::<u32>());
        let skipped = format!("xori {rd},{rd},1\nj 1f\n.skip {}\n1:", bits % gap * 2 % 700);
        let place = *[("sp", 4), ("s0", 4), ("s0", 1)].choose(random).unwrap();
        let place = format!("{}({})", bits % 64 * place.1, place.0);
        let mut one = |names: &'static str| *names.split(' ').collect::<Vec<_>>().choose(random).unwrap();
        let line = match (bits >> 8) % 20 {
            0..3 => format!("{} {rd},{a},{b}", one("add sub sll slt sltu xor srl sra or and")),
            3 | 4 => format!("{} {rd},{a},{b}", one("mul mulh mulhsu mulhu div divu rem remu")),
            5 => format!("{} {rd},{a},{imm}", one("addi slti sltiu xori ori andi")),
            6 => format!("{} {rd},{a},{shift}", one("slli srli srai")),
            7 => format!("{} {rd},{}", one("lui auipc"), imm & 0xf_ffff),
            8 | 9 => format!("{} {rd},{place}", one("lb lh lw lw lbu lhu")),
            10 | 11 => format!("{} {a},{place}", one("sb sh sw sw")),
            12 => format!("amo{}.w{} {rd},{a},(s0)", one("swap add xor and or min max minu maxu"), one(" .aq .aqrl")),
            13 => format!("lr.w {rd},(s0)\nsc.w {a},{b},({})\nsc.w {b},{rd},(s0)\nfence", one("s0 sp")),
            14 => format!("{} {a},{b},1f\n{skipped}", one("beq bne blt bge bltu bgeu")),
            15 => format!("{} {a},1f\n{skipped}", one("beqz bnez")),
            16 => format!(
                "{}\n{skipped}",
                one("jal\t1f la\tx31,1f;jalr\tx31 la\tx31,1f+8;jalr\tx5,-8(x31) la\tx31,1f;jr\tx31")
            ),
            17 => format!(
                "j 2f\n1: j 3f\n.skip {}\n2: li s1,3\n4: addi s1,s1,-1\nbnez s1,4b\nbeqz s1,1b\n3:",
                bits % 150 * 2
            ),
            18 => format!(
                "addi sp,sp,{0}\naddi {rd},sp,{1}\naddi sp,sp,-({0})\nmv {a},{b}",
                (shift - 16) * 32,
                bits % 256 * 4
            ),
            _ => format!("li {rd},{}", value(random)),
        };
        writeln!(text, "{line}").unwrap();
        // Folds results into memory, so that a wrong one is not simply overwritten.
        writeln!(text, "lw x31,1024(s0)\nadd x31,x31,{rd}\nslli gp,x31,5\nsub x31,x31,gp\nsw x31,1024(s0)").unwrap();
    }
    (0..32).for_each(|register| writeln!(text, "sw x{register},{}(s0)", 1536 + 4 * register).unwrap());
    write!(text, "li a0,1\nli a1,{memory}\nli a2,2688\nli a7,64\necall\nli a0,0\nli a7,93\necall\n.data\n.skip 4096\n")
        .unwrap();
    text
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn slow_random_programs_leave_the_same_registers_and_memory_as_under_qemu() {
    if ["qemu-riscv32", "riscv64-unknown-elf-gcc"]
        .iter()
        .any(|tool| Command::new(tool).arg("--version").output().is_err())
    {
        return eprintln!("skipped: needs qemu-riscv32 and riscv64-unknown-elf-gcc");
    }
    let folder = tempfile::tempdir().unwrap();
    let tool = |name: &str, arguments: &str| run(Command::new(name).args(arguments.split(' ')).current_dir(&folder));
    let sections = format!("-Wl,-Ttext={:#x},-Tdata={:#x}", Region::Code.start(), Region::Handler.start());
    for seed in support::seeds(4) {
        std::fs::write(folder.path().join("p.s"), program(&mut Random::seed_from_u64(seed))).unwrap();
        tool(
            "riscv64-unknown-elf-gcc",
            &format!("-march=rv32imac -mabi=ilp32 -mno-relax -nostdlib {sections} p.s -o p"),
        );
        tool("riscv64-unknown-elf-objcopy", "-O binary -j .text p code");
        let (expected, code) = (tool("qemu-riscv32", "./p"), std::fs::read(folder.path().join("code")).unwrap());
        for (engine, runs) in [(Engine::Interpreter, 1), (Engine::EagerJit, 2)] {
            let mut machine = support::Machine::new(&code, engine);
            for _ in 0..runs {
                machine.memory.write(Some(Region::Handler), 0, &[0; 4096]);
                machine.enter(0, &[]);
                let mut slices = std::iter::repeat_with(|| machine.program.run(&mut machine.harts[0], 4096).0);
                assert_eq!(slices.find(|&stop| stop != Stop::Yielded), Some(Stop::Call));
                assert!(machine.bytes(0, Region::Handler)[..2688] == expected, "seed {seed} differs under {engine:?}");
            }
        }
    }
}
