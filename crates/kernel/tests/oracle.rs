//! Generated code against the interpreter, on seeded random programs.

mod support;

use fairlane_kernel::layout::Region;
use fairlane_kernel::{Cause, Engine, Stop};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use support::{Machine, compare_engines};

const RA: u32 = 1;
/// Holds the handler's return address, so that calls may use `ra`.
const SAVED_RA: u32 = 31;
const COUNTER: u32 = 30;
const POINTERS: [u32; 5] = [2, 26, 27, 28, 29];

fn immediate(opcode: u32, funct3: u32, rd: u32, rs1: u32, imm: i32) -> u32 {
    imm.cast_unsigned() << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode
}

fn register(opcode: u32, funct3: u32, funct7: u32, rd: u32, rs1: u32, rs2: u32) -> u32 {
    funct7 << 25 | rs2 << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode
}

fn addi(rd: u32, rs1: u32, imm: i32) -> u32 {
    immediate(0x13, 0, rd, rs1, imm)
}

fn store(funct3: u32, rs1: u32, rs2: u32, imm: i32) -> u32 {
    register(0x23, funct3, imm.cast_unsigned() >> 5 & 127, imm.cast_unsigned() & 31, rs1, rs2)
}

fn branch(funct3: u32, rs1: u32, rs2: u32, offset: i32) -> u32 {
    let offset = offset.cast_unsigned();
    register(0x63, funct3, offset >> 6 & 64 | offset >> 5 & 63, offset & 30 | offset >> 11 & 1, rs1, rs2)
}

fn jal(rd: u32, forward: usize) -> u32 {
    let offset = forward as u32;
    (offset >> 1 & 1023) << 21 | (offset >> 11 & 1) << 20 | offset & 0xf_f000 | rd << 7 | 0x6f
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

struct Generator {
    random: Random,
    /// One instruction in this many is random bits, or aims anywhere.
    wildness: u32,
}

impl Generator {
    fn pick(&mut self, choices: &[u32]) -> u32 {
        *choices.choose(&mut self.random).unwrap()
    }

    fn data(&mut self) -> u32 {
        self.pick(&[0, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23])
    }

    fn pointer(&mut self) -> u32 {
        self.pick(&POINTERS)
    }

    fn aim(&mut self, pointer: u32) -> Vec<u8> {
        use Region::*;
        let regions = [Packet, Packet, Stack, Handler, Scratchpad(0), Scratchpad(1), L2Packet];
        let start = regions.choose(&mut self.random).unwrap().start();
        words(&[start | pointer << 7 | 0x37, addi(pointer, pointer, 64 + 4 * self.random.random_range(0..32))])
    }

    fn offset(&mut self, bytes: u32) -> i32 {
        let misalignment = i32::from(self.random.random_ratio(1, 12));
        self.random.random_range(-8..16) * bytes.cast_signed() + misalignment
    }

    fn instruction(&mut self) -> Vec<u8> {
        let (rd, a, b, pointer) = (self.data(), self.data(), self.data(), self.pointer());
        let (funct3, size, bits) =
            (self.random.random_range(0..8), self.random.random_range(0..3), self.random.random::<u32>());
        if self.random.random_ratio(1, self.wildness) {
            let wild = [
                bits,
                bits | 3,
                addi(pointer, pointer, bits as i32 >> 20),
                immediate(0x03, 2, rd, a, 0),
                0x67 | a << 15,
            ];
            return words(&[self.pick(&wild)]);
        }
        words(&[match self.random.random_range(0..24) {
            0..4 => register(0x33, funct3, self.pick(&[0, 0, 1]), rd, a, b),
            4 => register(0x33, self.pick(&[0, 5]), 0x20, rd, a, b),
            5 | 6 => immediate(0x13, self.pick(&[0, 2, 3, 4, 6, 7]), rd, a, bits as i32 >> 20),
            7 => register(0x13, 5, self.pick(&[0, 0x20]), rd, a, bits & 31),
            8 => self.pick(&[bits & !0xfff, 1 << 31]) | rd << 7 | self.pick(&[0x37, 0x17]),
            9 => addi(rd, 0, self.random.random_range(-1..=1)),
            10..14 => {
                immediate(0x03, size | if size < 2 { funct3 & 4 } else { 0 }, rd, pointer, self.offset(1 << size))
            }
            14..17 => store(size, pointer, a, self.offset(1 << size)),
            17 => register(0x2f, 2, self.pick(&[0, 1, 3, 4, 8, 12, 16, 20, 24, 28]) << 2, rd, pointer, a),
            18 => return words(&[register(0x2f, 2, 8, rd, pointer, 0), register(0x2f, 2, 12, a, self.pointer(), b)]),
            19 => return self.aim(pointer),
            20 => self.pick(&[0x0f, 0x0f, 0x73]),
            // c.srli, c.srai, c.andi and the compressed register operations.
            _ => return (0x8001 | bits as u16 & 0x0ffc).to_le_bytes().into(),
        }])
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> Vec<u8> {
        let mut code = Vec::new();
        for _ in 0..self.random.random_range(1..12) {
            match if depth == 0 { 9 } else { self.random.random_range(0..10) } {
                0 | 1 => {
                    let body = self.block(depth - 1, in_loop);
                    let condition = self.pick(&[0, 1, 4, 5, 6, 7]);
                    code.extend(words(&[branch(condition, self.data(), self.data(), body.len() as i32 + 4)]));
                    code.extend(body);
                }
                2 if !in_loop => {
                    let body = self.block(depth - 1, true);
                    code.extend(words(&[addi(COUNTER, 0, self.random.random_range(1..12))]));
                    code.extend(&body);
                    code.extend(words(&[addi(COUNTER, COUNTER, -1), branch(1, COUNTER, 0, -4 - body.len() as i32)]));
                }
                3 => {
                    // A function that is called from two places.
                    let body = self.block(0, in_loop);
                    code.extend(words(&[jal(RA, 12), jal(RA, 8), jal(0, body.len() + 8)]));
                    code.extend(body);
                    code.extend(words(&[immediate(0x67, 0, 0, RA, 0)]));
                }
                5 if !in_loop => {
                    // A short loop that walks through memory, sometimes off its end.
                    let (pointer, stride) = (self.pointer(), self.pick(&[1, 2, 4, 4, 8, -4i32 as u32]).cast_signed());
                    let mut body = words(&[
                        immediate(0x03, 2, self.data(), pointer, self.offset(4)),
                        addi(pointer, pointer, stride),
                    ]);
                    (0..self.pick(&[0, 1, 4])).for_each(|_| body.extend(self.instruction()));
                    code.extend(words(&[addi(COUNTER, 0, self.random.random_range(6..30))]));
                    code.extend(&body);
                    code.extend(words(&[addi(COUNTER, COUNTER, -1), branch(1, COUNTER, 0, -4 - body.len() as i32)]));
                    code.extend(self.aim(pointer));
                }
                4 => {
                    // A computed jump to one of four instructions.
                    let rd = self.data();
                    let index = immediate(0x13, 7, 6, self.data(), 12);
                    code.extend(words(&[
                        index,
                        7 << 7 | 0x17,
                        register(0x33, 0, 0, 7, 7, 6),
                        immediate(0x67, 0, 6, 7, 12),
                    ]));
                    code.extend(words(&[addi(rd, rd, 1); 4]));
                }
                _ => code.extend(self.instruction()),
            }
        }
        code
    }

    fn program(&mut self, blocks: usize) -> Vec<u8> {
        let mut code = words(&[addi(SAVED_RA, RA, 0), Region::Packet.start() | 6 << 7 | 0x37]);
        code.extend((8..24).flat_map(|rd| immediate(0x03, 2, rd, 6, 4 * rd.cast_signed()).to_le_bytes()));
        POINTERS.iter().for_each(|&pointer| code.extend(self.aim(pointer)));
        (0..blocks).for_each(|_| code.extend(self.block(2, false)));
        code.extend(words(&[immediate(0x67, 0, 0, SAVED_RA, 0)]));
        code
    }

    /// Mostly long enough for every access, and last some that are not.
    fn packets(&mut self) -> Vec<Vec<u8>> {
        let lengths = [300, 300, 301, 300, 302, 300, 300, 300, 200, 151, 122];
        lengths.map(|len| (0..len).map(|_| self.random.random()).collect()).into()
    }
}

#[test]
fn slow_random_programs_give_the_same_registers_memory_faults_and_cycles() {
    let (mut instructions, mut interpreted, mut ends) = (0, 0, Vec::new());
    for seed in support::seeds(160) {
        println!("seed {seed}");
        let mut generator =
            Generator { random: Random::seed_from_u64(seed), wildness: [10_000, 40][seed as usize % 2] };
        let (code, packets) = (generator.program(2), generator.packets());
        let coverage = compare_engines(&code, &packets, generator.pick(&[1, 50, 4096]));
        instructions += coverage.instructions;
        interpreted += coverage.interpreted;
        ends.extend(coverage.ends);
    }
    assert!(interpreted < instructions / 2, "{interpreted} of {instructions} instructions never met the JIT");
    let met = |wanted: fn(&Cause) -> bool| ends.iter().flatten().any(wanted);
    assert!(met(|cause| matches!(cause, Cause::Illegal)));
    assert!(met(|cause| matches!(cause, Cause::Access { .. })));
    assert!(met(|cause| matches!(cause, Cause::Misaligned { .. })));
    assert!(met(|cause| matches!(cause, Cause::Jump { .. })));
    assert!(ends.iter().filter(|end| end.is_none()).count() > ends.len() / 3);
}

#[test]
fn code_larger_than_a_unit_runs_the_same() {
    let body: Vec<_> =
        (0..3500).map(|step| addi(8 + step % 16, 8 + (step + 5) % 16, step.cast_signed() % 100)).collect();
    let code = words(&[&body[..], &[immediate(0x67, 0, 0, RA, 0)]].concat());
    let coverage = compare_engines(&code, &vec![vec![]; 12], 100);
    assert!(coverage.interpreted < coverage.instructions / 3);
}

#[test]
fn the_default_engine_compiles_a_hot_loop() {
    let mut machine = Machine::new(&words(&[addi(8, 8, 1), branch(0, 0, 0, -4)]), Engine::Jit);
    machine.enter(0, &[]);
    for _ in 0..1000 {
        let (stop, usage) = machine.program.run(&mut machine.harts[0], 4000);
        assert_eq!((stop, usage.cycles, usage.instructions), (Stop::Yielded, 4000, 2000));
    }
    assert!(machine.program.interpreted_instructions() < 10_000);
}

#[test]
fn generated_code_stops_at_the_first_byte_outside_a_region() {
    for (size, bytes) in [(0, 1), (1, 2), (2, 4)] {
        for step in [-1, 1, -bytes, bytes] {
            for access in [immediate(0x03, size, 9, 8, 0), store(size, 8, 8, 0)] {
                let start = Region::Handler.start();
                let code =
                    words(&[start | 8 << 7 | 0x37, addi(8, 8, 2000), access, addi(8, 8, step), branch(0, 0, 0, -8)]);
                let end = compare_engines(&code, &[vec![]], 1 << 16).ends[0];
                let Some(Cause::Access { address, .. }) = end else { panic!("{end:?}") };
                let fits = |offset: i32| offset >= 0 && offset + bytes <= support::HANDLER_BYTES.cast_signed();
                let offset = address.wrapping_sub(start).cast_signed();
                assert!(!fits(offset) && fits(offset - step), "stopped at offset {offset}");
            }
        }
    }
}

#[test]
fn atomics_hold_among_threads_while_their_code_is_compiled_elsewhere() {
    use fairlane_kernel::{Compiler, Hart, Program, Timing};
    // lui a0, handler_mem; li a1, 1; amoadd.w zero, a1, (a0); addi a0, a0, 4
    // 1: lr.w a2, (a0); addi a2, a2, 1; sc.w a3, a2, (a0); bnez a3, 1b; ret
    let words = [
        0x2000_0537u32,
        0x0010_0593,
        0x00b5_202f,
        0x0045_0513,
        0x1005_262f,
        0x0016_0613,
        0x18c5_26af,
        0xfe06_9ae3,
        0x8067,
    ];
    let (code, timing) = (words.map(u32::to_le_bytes).concat(), Timing::of_node(true, 7));
    let (machine, compiler) = (Machine::timed(&code, Engine::Jit, &timing), Compiler::spawn().unwrap());
    let run = |memory: fairlane_kernel::Memory| {
        let kernel = fairlane_kernel::Kernel::from_code(&code).unwrap();
        let mut program = Program::new(&kernel, &timing, Engine::Jit).compiled_by(compiler.clone());
        let (memory, mut hart) = (std::rc::Rc::new(memory), Hart::new(&timing, 0, 64, 64, 0).unwrap());
        let (mut runs, mut compiled_runs) = (0u32, 0);
        while compiled_runs < 200_000 {
            let before = program.interpreted_instructions();
            hart.enter(&memory, Region::Code.start());
            while program.run(&mut hart, 1000).0 != Stop::Returned {}
            (runs, compiled_runs) = (runs + 1, compiled_runs + u32::from(program.interpreted_instructions() == before));
        }
        runs
    };
    let runs: u32 = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| (*machine.memory).clone()).map(|memory| scope.spawn(move || run(memory)));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    let mut counts = [0; 8];
    machine.memory.read(Some(Region::Handler), 0, &mut counts);
    assert_eq!(counts[..], [runs.to_le_bytes(); 2].concat());
}
