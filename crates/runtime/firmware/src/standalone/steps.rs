//! Compiles an image's commands to steps of machine code, and its kernels to routines that the steps call.

use std::collections::HashMap;
use std::hash::Hash;
use std::iter::Peekable;
use std::slice::Iter;

use coralnpu_image::{Base, Command, Image, Kernel, Pointer, Segment};
use coralnpu_isa::{AluOp, CsrOp, Inst, SystemOp, XReg, csr};
use coralnpu_target::ROW_BYTES;

use super::Refusal;
use super::code::{Code, Label, NOP};
use super::frame::{Addresses, Field, RETURN_CSR, TURNS_CSR};

/// A page can end between steps, so none is long.
const MAX_POINTS_IN_STEP: usize = 8;

pub struct Sequence {
    pub steps: Vec<Step>,
    pub routines: Vec<Routine>,
    /// The kernels' segments for DTCM, which follow the constants.
    pub data: Vec<u8>,
    pub units: Units,
}

pub enum Step {
    /// The code, and then a call of the routine at that position.
    Do(Code, Option<usize>),
    Repeat(Turns, Vec<Step>),
}

/// The count of a repeat, and its lowest bit in [`TURNS_CSR`]. The limit on a launch's length keeps all in 30 bits.
#[derive(Clone, Copy)]
pub struct Turns {
    pub count: u32,
    pub shift: u32,
}

/// Whole rows of code that run at any row of ITCM, and return to `t0`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Routine {
    pub bytes: Vec<u8>,
    pub entry: usize,
}

/// What the kernels use, and so the core has.
#[derive(Clone, Copy)]
pub struct Units {
    pub floats: bool,
    pub vectors: bool,
}

impl Turns {
    fn bits(self) -> u32 {
        u32::BITS - (self.count - 1).leading_zeros()
    }
}

impl Units {
    fn of(image: &Image<&[u8]>) -> Self {
        let code = image.kernels.iter().flat_map(|it| &it.segments).filter(|it| is_code(it, image));
        let mut units = Self { floats: false, vectors: false };
        for inst in code.flat_map(|it| decode(&it.bytes)).flatten() {
            let registers = inst.scalar_registers();
            units.floats |= registers.reads.f | registers.writes.f != 0
                || matches!(inst, Inst::Csr { csr: csr::FFLAGS..=csr::FCSR, .. });
            units.vectors |= inst.is_vector();
        }
        units
    }
}

fn is_code(segment: &Segment, image: &Image<&[u8]>) -> bool {
    segment.address < image.memory.itcm_bytes
}

fn decode(code: &[u8]) -> impl Iterator<Item = Option<Inst>> {
    code.as_chunks().0.iter().map(|&word| Inst::decode(u32::from_le_bytes(word)))
}

pub fn compile(image: &Image<&[u8]>, addresses: Addresses) -> Result<Sequence, Refusal> {
    let sequence =
        Sequence { steps: Vec::new(), routines: Vec::new(), data: Vec::new(), units: Units::of(image) };
    let mut compiler = Compiler {
        image,
        addresses,
        sequence,
        routines: HashMap::new(),
        segments: HashMap::new(),
        open: Vec::new(),
    };
    let steps = compiler.body(&mut image.commands.iter().peekable())?;
    Ok(Sequence { steps, ..compiler.sequence })
}

struct Compiler<'a> {
    image: &'a Image<&'a [u8]>,
    addresses: Addresses,
    sequence: Sequence,
    routines: HashMap<Routine, usize>,
    /// The offset from the constants of each segment, by its place in a row and its bytes.
    segments: HashMap<(u32, &'a [u8]), usize>,
    open: Vec<Turns>,
}

impl<'a> Compiler<'a> {
    /// The steps up to the `End` of the innermost open repeat.
    fn body(&mut self, commands: &mut Peekable<Iter<'a, Command>>) -> Result<Vec<Step>, Refusal> {
        let (image, mut steps) = (self.image, Vec::new());
        while let Some(command) = commands.next() {
            match *command {
                Command::Point(ref first) => {
                    let mut pointers = vec![first];
                    while let (Some(Command::Point(next)), ..MAX_POINTS_IN_STEP) =
                        (commands.peek(), pointers.len())
                    {
                        pointers.push(next);
                        commands.next();
                    }
                    steps.push(Step::Do(self.point(&pointers), None));
                }
                // Its code goes on each page that runs it.
                Command::Load(kernel) => {
                    let data = image.kernels[kernel].segments.iter().filter(|it| !is_code(it, image));
                    steps.extend(data.map(|segment| self.copy(segment)));
                }
                Command::Run(kernel) => {
                    let routine = routine(&image.kernels[kernel], image)?;
                    steps.push(Step::Do(Code::default(), Some(self.intern(routine))));
                }
                Command::Repeat(count) => {
                    let turns = Turns { count, shift: self.open.last().map_or(0, |it| it.shift + it.bits()) };
                    self.open.push(turns);
                    steps.push(Step::Repeat(turns, self.body(commands)?));
                    self.open.pop();
                }
                Command::End => break,
            }
        }
        Ok(steps)
    }

    fn intern(&mut self, routine: Routine) -> usize {
        let all = &mut self.sequence.routines;
        intern(&mut self.routines, routine, |routine| {
            all.push(routine.clone());
            all.len() - 1
        })
    }

    fn point(&self, pointers: &[&Pointer]) -> Code {
        let (table, address, term) = (XReg::T0, XReg::T1, XReg::T2);
        let turns_of = |depth: usize| XReg::new((XReg::A0.index() + depth) as u8);
        let moves = |pointer: &Pointer, depth: usize| {
            pointer.strides.get(depth).copied().filter(|&stride| stride != 0 && self.open[depth].count > 1)
        };
        let mut code = Code::default();
        for (depth, turns) in self.open.iter().enumerate() {
            if pointers.iter().any(|it| moves(it, depth).is_some()) {
                let (rd, unused) = (turns_of(depth), u32::BITS - turns.bits());
                code.csrr(rd, TURNS_CSR).alu_imm(AluOp::Sll, rd, rd, unused - turns.shift);
                code.alu_imm(AluOp::Srl, rd, rd, unused);
            }
        }
        let (mut loaded, mut reached) = (Vec::new(), None);
        for pointer in pointers {
            let (field, start) = match pointer.base {
                Base::Constants => (Field::Constants, 0),
                Base::Arena => (Field::Arena, 0),
                Base::Binding(index) => {
                    self.image.bindings[index].arena_offset.map_or((Field::State, 0), |it| (Field::Arena, it))
                }
            };
            self.addresses.add(&mut code, address, field, start.wrapping_add(pointer.offset), &mut loaded);
            for (depth, stride) in (0..self.open.len()).filter_map(|it| Some((it, moves(pointer, it)?))) {
                code.li(term, stride as u32).alu(AluOp::Mul, term, term, turns_of(depth));
                code.alu(AluOp::Add, address, address, term);
            }
            // A store reaches 2 KiB.
            let near = pointer.slot & !0x7ff;
            if reached.replace(near) != Some(near) {
                code.li(table, self.image.memory.dtcm_base + near);
            }
            code.sw(address, table, pointer.slot - near);
        }
        code
    }

    fn copy(&mut self, segment: &'a Segment) -> Step {
        let (data, start) = (&mut self.sequence.data, self.image.constants.len());
        let offset =
            intern(&mut self.segments, (segment.address % ROW_BYTES, &segment.bytes), |&(skew, bytes)| {
                let offset = (start + data.len()).next_multiple_of(ROW_BYTES as usize) + skew as usize;
                data.resize(offset - start, 0);
                data.extend(bytes);
                offset
            });
        let mut code = Code::default();
        self.addresses.add(&mut code, XReg::A1, Field::Constants, offset as u32, &mut Vec::new());
        code.li(XReg::A0, segment.address).li(XReg::A2, segment.bytes.len() as u32);
        let mut copy = Code::default();
        copy.copy_routine(self.sequence.units.vectors);
        Step::Do(code, Some(self.intern(Routine { bytes: copy.fill_row().to_bytes(), entry: 0 })))
    }
}

fn intern<Key: Eq + Hash>(
    known: &mut HashMap<Key, usize>,
    key: Key,
    add: impl FnOnce(&Key) -> usize,
) -> usize {
    *known.entry(key).or_insert_with_key(add)
}

/// The kernel, changed so that it returns where it would halt, and traps to the sequencer where it would fault.
fn routine(kernel: &Kernel, image: &Image<&[u8]>) -> Result<Routine, Refusal> {
    let pieces: Vec<_> = kernel.segments.iter().filter(|it| is_code(it, image)).collect();
    let is_whole = |it: &Segment| {
        (it.address | it.bytes.len() as u32 | kernel.entry).is_multiple_of(4)
            && (it.address..it.address + it.bytes.len() as u32).contains(&kernel.entry)
    };
    let &[segment] = &pieces[..] else { return Err(Refusal::Scattered(kernel.name.clone())) };
    if !is_whole(segment) {
        return Err(Refusal::Scattered(kernel.name.clone()));
    }
    // Loops were scheduled for their place in a row.
    let skew = (segment.address % ROW_BYTES / 4) as usize;
    let end = Label(skew + segment.bytes.len() / 4);
    let mut code = Code(vec![NOP; end.0]);
    code.csrr(XReg::T0, RETURN_CSR).jr(XReg::T0, 0);
    let entry = code.here().0;
    code.csrw(RETURN_CSR, XReg::T0)
        .jal(XReg::ZERO, Label(skew + (kernel.entry - segment.address) as usize / 4));

    let mut bytes = code.fill_row().to_bytes();
    bytes[4 * skew..4 * end.0].copy_from_slice(&segment.bytes);
    for (index, inst) in (skew..).zip(decode(&segment.bytes)) {
        let changed = match inst {
            Some(Inst::MPAUSE) if index + 1 == end.0 => NOP,
            Some(Inst::MPAUSE) => Inst::Jal { rd: XReg::ZERO, offset: 4 * (end.0 - index) as i32 },
            Some(Inst::System(SystemOp::Ebreak)) => Inst::System(SystemOp::Ecall),
            Some(Inst::Csr { op: CsrOp::Write, csr: csr::MTVEC, .. }) => NOP,
            _ => continue,
        };
        bytes[4 * index..][..4].copy_from_slice(&coralnpu_link::encode(&[changed]));
    }
    Ok(Routine { bytes, entry })
}
