//! Random programs over the whole instruction set but Zvt, which Spike does not have.

use coralnpu_isa::*;
use coralnpu_oracle::State;
use coralnpu_target::{DDR, MemoryMap, Region};
use fastrand::Rng;

const PAGE: u32 = 4096;
pub const MAP: MemoryMap =
    MemoryMap { itcm: Region { base: 0, size: PAGE }, dtcm: Region { base: 0x1_0000, size: PAGE } };

// Offsets in DTCM. The registers are loaded from the first three, and stored back at the end.
const X_FILE: i32 = 0;
const F_FILE: i32 = 128;
const V_FILE: i32 = 256;
const CSR_FILE: i32 = 768;
/// Small numbers, to serve as the offsets of an indexed access.
const OFFSETS: i32 = 896;
const DATA: u32 = 1024;

/// Carries addresses in the prologue and the epilogue.
const POINTER: XReg = XReg::T6;
const CSRS: [u16; 9] =
    [csr::FFLAGS, csr::FRM, csr::FCSR, csr::VXSAT, csr::VXRM, csr::VSTART, csr::VL, csr::VTYPE, csr::VLENB];

/// One word of each mnemonic.
pub fn templates() -> Vec<u32> {
    let lines =
        include_str!("../../../isa/tests/llvm_words.txt").lines().filter(|line| !line.starts_with('#'));
    let words = lines.map(|line| u32::from_str_radix(&line[..8], 16).unwrap());
    words
        .filter(|&word| !matches!(Inst::decode(word), Some(Inst::System(op)) if op != SystemOp::FenceI))
        .collect()
}

pub fn mnemonic(inst: Inst) -> String {
    inst.to_string().split(' ').next().unwrap().to_owned()
}

pub struct Generator {
    pub random: Rng,
    pub words: Vec<u32>,
}

impl Generator {
    /// Starts a program by loading every register, and by choosing the rounding modes.
    pub fn new(seed: u64) -> Self {
        let mut generator = Self { random: Rng::with_seed(seed), words: Vec::new() };
        let (frm, vxrm) = (generator.random.u32(..5), generator.random.u32(..4));
        generator.emit([Inst::csrwi(csr::FRM, frm as u8), Inst::csrwi(csr::VXRM, vxrm as u8)]);
        generator.transfer_registers(false);
        generator
    }

    /// Ends the program by storing every register, and puts it in memory with random data.
    pub fn finish(mut self) -> State {
        self.point_at(CSR_FILE);
        self.emit([Inst::Store { op: StoreOp::Sw, src: XReg::T5, base: POINTER, offset: 0 }]);
        for (csr, offset) in CSRS.into_iter().zip((4..).step_by(4)) {
            self.emit([
                Inst::Csr { op: CsrOp::Set, rd: XReg::T5, csr, src: CsrSource::X(XReg::ZERO) },
                Inst::Store { op: StoreOp::Sw, src: XReg::T5, base: POINTER, offset },
            ]);
        }
        self.transfer_registers(true);
        self.emit([Inst::MPAUSE]);
        let mut state = State::dirty(MAP, PAGE);
        state
            .write(MAP.itcm.base, &self.words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
        for base in [MAP.dtcm.base, DDR.base] {
            state.write(base, &(0..PAGE / 4).flat_map(|_| self.value().to_le_bytes()).collect::<Vec<_>>());
        }
        let offsets: Vec<u8> = (0..32).flat_map(|_| self.random.u32(..256).to_le_bytes()).collect();
        state.write(MAP.dtcm.base + OFFSETS as u32, &offsets);
        state
    }

    pub fn emit(&mut self, code: impl IntoIterator<Item = Inst>) {
        self.words.extend(code.into_iter().map(|inst| inst.encode().unwrap()));
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn point_at(&mut self, offset: i32) {
        self.emit(Inst::li(POINTER, MAP.dtcm.base as i32 + offset));
    }

    fn transfer_registers(&mut self, store: bool) {
        self.emit([Inst::vsetivli(XReg::ZERO, 1, VType::new(Sew::E8, Lmul::M1))]);
        for first in [0, 8, 16, 24] {
            self.point_at(V_FILE + 16 * i32::from(first));
            self.emit([if store { Inst::store_whole } else { Inst::load_whole }(
                8,
                VReg::new(first),
                POINTER,
            )]);
        }
        self.point_at(0);
        for number in 0..32 {
            let (x, f, base, width) = (XReg::new(number), FReg::new(number), POINTER, FloatWidth::Word);
            let [x_offset, f_offset] = [X_FILE, F_FILE].map(|file| file + 4 * i32::from(number));
            self.emit(if store {
                [
                    Inst::FloatStore { width, src: f, base, offset: f_offset },
                    Inst::Store { op: StoreOp::Sw, src: x, base, offset: x_offset },
                ]
            } else {
                [
                    Inst::FloatLoad { width, rd: f, base, offset: f_offset },
                    Inst::Load { op: LoadOp::Lw, rd: x, base, offset: x_offset },
                ]
            });
        }
    }

    /// A word that is often at an edge, as an integer of any width, an f32 or a boxed bf16.
    fn value(&mut self) -> u32 {
        let word = self.random.u32(..);
        let fraction = self.pick(&[word, word, 0, 1, 0x7f_ffff, 0x40_0000, word << 15]) & 0x7f_ffff;
        let exponent =
            self.pick(&[0, 0, 1, 2, 63, 64, 103, 126, 127, 127, 128, 142, 150, 158, 191, 253, 254, 255]);
        match self.random.u32(..8) {
            0 => word,
            1 => self.random.u32(..40),
            2 => self.pick(&[
                0,
                u32::MAX,
                1 << 31,
                0x7fff_ffff,
                0x8000_8000,
                0x7fff_7fff,
                0x8080_8080,
                0x7f7f_7f7f,
            ]),
            3 => word | 0xffff_0000,
            4 => (word & 0x83ff_ffff) | 0x3e00_0000,
            _ => (word & 1 << 31) | exponent << 23 | fraction,
        }
    }

    /// Sets a random configuration.
    pub fn configure(&mut self, vtype: VType) {
        let vlmax = vtype.vlmax();
        let any = self.random.u32(..vlmax + 2);
        let length = self.pick(&[vlmax, any, any]);
        self.emit(Inst::li(POINTER, length as i32));
        self.emit([Inst::vsetvli(XReg::ZERO, POINTER, vtype)]);
    }

    pub fn vtype(&mut self) -> VType {
        std::iter::repeat_with(|| self.random.u32(..256)).find_map(VType::from_bits).unwrap()
    }

    /// `template` with random bits in each field that is an operand, so that the mnemonic stays.
    pub fn vary(&mut self, template: u32) -> Inst {
        let name = mnemonic(Inst::decode(template).unwrap());
        let mut word = template;
        for field in [31 << 7, 7 << 12, 31 << 15, 31 << 20, 1 << 25, 63 << 26] {
            // Register numbers are often multiples of 2, 4 or 8, or few groups would be legal.
            let alignment = self.pick(&[0, 0, 1, 3, 7]) * (1 << 7 | 1 << 15 | 1 << 20);
            let varied = (word & !field) | (self.random.u32(..) & field & !alignment);
            if Inst::decode(varied).is_some_and(|inst| mnemonic(inst) == name) {
                word = varied;
            }
        }
        Inst::decode(word).unwrap()
    }

    /// Emits `inst`, after what it needs to stay inside the program and, mostly, inside memory.
    pub fn emit_tamed(&mut self, inst: Inst) {
        let skipped = Inst::addi(XReg::A0, XReg::A0, 1);
        match inst {
            Inst::Branch { condition, rs1, rs2, .. } => {
                self.emit([Inst::Branch { condition, rs1, rs2, offset: 8 }, skipped])
            }
            Inst::Jal { rd, .. } => self.emit([Inst::Jal { rd, offset: 8 }, skipped]),
            Inst::Jalr { rd, .. } => {
                let offset = self.pick(&[12, 12, 13, 14]);
                self.emit([
                    Inst::Auipc { rd: POINTER, upper: 0 },
                    Inst::Jalr { rd, base: POINTER, offset },
                    skipped,
                ]);
            }
            Inst::Csr { op, rd, src, .. } => {
                let csr = self.pick(&CSRS);
                self.emit([Inst::Csr { op, rd, csr, src }]);
            }
            Inst::Vsetvli { rd, avl, vtype } => self.emit([Inst::Vsetvli { rd, avl, vtype: vtype % 0x108 }]),
            Inst::Vsetivli { rd, avl, vtype } => {
                self.emit([Inst::Vsetivli { rd, avl, vtype: vtype % 0x108 }])
            }
            Inst::Load { base, offset, .. }
            | Inst::Store { base, offset, .. }
            | Inst::FloatLoad { base, offset, .. }
            | Inst::FloatStore { base, offset, .. } => self.emit_access(inst, base, offset),
            Inst::VectorLoad(access) | Inst::VectorStore(access) => {
                match access.addressing {
                    Addressing::Strided(stride) => {
                        let bytes = self.random.u32(..24) as i32 - 6;
                        self.emit(Inst::li(stride, bytes));
                    }
                    Addressing::Indexed { offsets, .. } if access.width != Sew::E8 => {
                        self.point_at(OFFSETS);
                        self.emit([Inst::load_whole(8, VReg::new(offsets.index() as u8 & 24), POINTER)]);
                    }
                    _ => {}
                }
                self.emit_access(inst, access.base, 0);
            }
            _ => self.emit([inst]),
        }
    }

    fn emit_access(&mut self, inst: Inst, base: XReg, offset: i32) {
        if base != XReg::ZERO {
            let memory = self.pick(&[MAP.dtcm.base, DDR.base]);
            let near_the_end = PAGE - 1 - self.random.u32(..32);
            let anywhere = DATA + self.random.u32(..PAGE - DATA);
            let address = memory + if self.random.u32(..16) == 0 { near_the_end } else { anywhere };
            self.emit(Inst::li(base, (address as i32).wrapping_sub(offset)));
            self.emit([inst]);
        }
    }
}
