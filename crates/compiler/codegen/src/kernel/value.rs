//! Arithmetic on values that may be vectors, scalars or constants, in the cheapest instruction form.

use coralnpu_graph::{Binary, Element, FloatPredicate, IntPredicate};
use coralnpu_isa::{AluOp, Sew, Shape, VOp};

use super::copy::stride_of;
use crate::asm::{Arg, Asm, Config, File, Op, Opcode, Reg, Width};

/// The RTL returns garbage from a gather of one or two lanes.
const FEWEST_GATHERED: usize = 3;

/// A value in every lane. Of a scalar, only as many low bits count as the lanes are wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Reg(Reg),
    Const(i32),
}

impl Value {
    fn in_file(self, file: File) -> Option<Reg> {
        match self {
            Self::Reg(reg) if reg.file == file => Some(reg),
            _ => None,
        }
    }

    pub fn is_vector(self) -> bool {
        self.in_file(File::V).is_some()
    }
}

/// An `i1` is a byte of all zeros or all ones.
pub fn sew_of(element: Element) -> Sew {
    match element.bytes() {
        1 => Sew::E8,
        2 => Sew::E16,
        _ => Sew::E32,
    }
}

pub fn narrower(sew: Sew) -> Option<Sew> {
    Sew::from_log2(sew as i32 - 1)
}

/// The instruction for `op`; none for those that must keep a NaN, or that legalisation expands.
pub fn instruction(op: Binary) -> Option<VOp> {
    Some(match op {
        Binary::AddI => VOp::Add,
        Binary::SubI => VOp::Sub,
        Binary::MulI => VOp::Mul,
        Binary::DivSI => VOp::Div,
        Binary::DivUI => VOp::Divu,
        Binary::RemSI => VOp::Rem,
        Binary::RemUI => VOp::Remu,
        Binary::AndI => VOp::And,
        Binary::OrI => VOp::Or,
        Binary::XorI => VOp::Xor,
        Binary::ShlI => VOp::Sll,
        Binary::ShrSI => VOp::Sra,
        Binary::ShrUI => VOp::Srl,
        Binary::MinSI => VOp::Min,
        Binary::MaxSI => VOp::Max,
        Binary::MinUI => VOp::Minu,
        Binary::MaxUI => VOp::Maxu,
        Binary::AddF => VOp::Fadd,
        Binary::SubF => VOp::Fsub,
        Binary::MulF => VOp::Fmul,
        Binary::DivF => VOp::Fdiv,
        Binary::MinNumF => VOp::Fmin,
        Binary::MaxNumF => VOp::Fmax,
        Binary::CopySign => VOp::Fsgnj,
        Binary::MinimumF | Binary::MaximumF | Binary::Pow => return None,
    })
}

/// The instruction that gives the same result with its operands exchanged, the second a scalar.
fn mirrored(op: VOp) -> Option<VOp> {
    use VOp::*;
    Some(match op {
        Add | Mul | And | Or | Xor | Min | Max | Minu | Maxu | Mulh | Mulhu | Smul | Wadd | Wmul | Macc
        | Wmacc => op,
        Fadd | Fmul | Fmin | Fmax | Fmacc | Mseq | Msne | Mfeq | Mfne => op,
        Sub => Rsub,
        Fsub => Frsub,
        Fdiv => Frdiv,
        Mslt => Msgt,
        Msltu => Msgtu,
        Mflt => Mfgt,
        Mfle => Mfge,
        _ => return None,
    })
}

fn takes_immediate(op: VOp, value: i32) -> bool {
    use VOp::*;
    match op {
        Add | Rsub | And | Or | Xor | Merge | Mv | Sadd | Mseq | Msne | Msle | Msleu | Msgt | Msgtu => {
            (-16..16).contains(&value)
        }
        Sll | Srl | Sra | Ssra | Nsra | Nclip | Slidedown => (0..32).contains(&value),
        _ => false,
    }
}

/// Emits vector instructions of one width.
pub struct Vectors<'a> {
    pub asm: &'a mut Asm,
    pub width: Width,
}

impl Vectors<'_> {
    /// `value` in vector registers.
    pub fn splat(&mut self, value: Value, sew: Sew) -> Reg {
        value.in_file(File::V).unwrap_or_else(|| {
            let op = self.moving(value, sew);
            self.asm.value(File::V, self.width.registers(sew), op)
        })
    }

    /// A new group that holds `value` and may be changed.
    pub fn variable(&mut self, value: Value, sew: Sew) -> Reg {
        let (op, reg) = (self.moving(value, sew), self.asm.variable(File::V, self.width.registers(sew)));
        self.asm.emit(op.to(reg));
        reg
    }

    pub fn moving(&mut self, value: Value, sew: Sew) -> Op {
        let op = if value.in_file(File::F).is_some() { VOp::Fmv } else { VOp::Mv };
        Op::new(
            Opcode::Vector(op, Config { width: self.width, sew }),
            Arg::None,
            self.last_operand(op, value, sew),
        )
    }

    fn last_operand(&mut self, op: VOp, value: Value, sew: Sew) -> Arg {
        let reg = match value {
            Value::Const(small) if takes_immediate(op, small) => return Arg::Imm(small),
            Value::Const(bits) => self.asm.constant(bits),
            Value::Reg(reg) => reg,
        };
        Arg::Reg(match (reg.file, op.is_float()) {
            (File::X, true) => self.asm.value(File::F, 1, Op::new(Opcode::MoveToFloat, reg, Arg::None)),
            (File::F, false) => self.splat(value, sew),
            _ => reg,
        })
    }

    /// The operation `a op b`, with no destination yet.
    pub fn operation(&mut self, op: VOp, sew: Sew, a: Value, b: Value) -> Op {
        let has_scalar_form = a.in_file(File::F).is_none() || op.is_float();
        let (op, a, b) = match mirrored(op) {
            Some(mirror) if !a.is_vector() && b.is_vector() && has_scalar_form => (mirror, b, a),
            _ => (op, a, b),
        };
        let first_sew =
            if matches!(op.shape(), Shape::Wide | Shape::Narrow) { sew.wider() } else { Some(sew) };
        let first = self.splat(a, first_sew.unwrap_or(sew));
        Op::new(Opcode::Vector(op, Config { width: self.width, sew }), first, self.last_operand(op, b, sew))
    }

    pub fn apply(&mut self, op: VOp, sew: Sew, a: Value, b: Value) -> Value {
        let operation = self.operation(op, sew, a, b);
        let result = if matches!(op.shape(), Shape::Widen | Shape::Wide) { sew.wider() } else { Some(sew) };
        Value::Reg(self.asm.value(File::V, self.width.registers(result.unwrap_or(sew)), operation))
    }

    /// `sew` is the result's.
    pub fn unary(&mut self, op: VOp, sew: Sew, a: Reg) -> Value {
        let operation = Op::new(Opcode::Vector(op, Config { width: self.width, sew }), a, Arg::None);
        Value::Reg(self.asm.value(File::V, self.width.registers(sew), operation))
    }

    pub fn binary(&mut self, op: Binary, sew: Sew, a: Value, b: Value) -> Value {
        if let (Binary::AddI, Some(scalar), Value::Const(constant)) = (op, a.in_file(File::X), b) {
            return Value::Reg(self.asm.alu(AluOp::Add, scalar, constant));
        }
        if let Some(op) = instruction(op) {
            return self.apply(op, sew, a, b);
        }
        let is_minimum = op == Binary::MinimumF;
        if let Value::Const(bits) = b
            && !f32::from_bits(bits as u32).is_nan()
        {
            // A NaN fails the comparison and stays. Zeros compare equal, so the bound's sign settles a tie.
            let wins_ties = bits.is_negative() == is_minimum;
            let (low, high) = if is_minimum { (b, a) } else { (a, b) };
            self.set_mask(if wins_ties { VOp::Mfle } else { VOp::Mflt }, sew, low, high);
            return self.merge(sew, b, a);
        }
        let of_numbers = self.apply(if is_minimum { VOp::Fmin } else { VOp::Fmax }, sew, a, b);
        [a, b].into_iter().fold(of_numbers, |result, operand| {
            self.set_mask(VOp::Mfne, sew, operand, operand);
            self.merge(sew, operand, result)
        })
    }

    /// Truncates or extends a value whose low `from` bits are valid.
    pub fn convert(&mut self, value: Value, from: Sew, to: Sew, signed: bool) -> Value {
        let spare = 32 - from.bits() as i32;
        match value {
            _ if from == to => value,
            Value::Const(bits) if signed || to < from => Value::Const(bits << spare >> spare),
            Value::Const(bits) => Value::Const(((bits << spare) as u32 >> spare) as i32),
            Value::Reg(reg) if reg.file == File::X && to < from => value,
            Value::Reg(reg) if reg.file == File::X => {
                let top = self.asm.alu(AluOp::Sll, reg, spare);
                Value::Reg(self.asm.alu(if signed { AluOp::Sra } else { AluOp::Srl }, top, spare))
            }
            Value::Reg(reg) if to > from => {
                let by_four = to as u32 - from as u32 == 2;
                let ops = if signed { [VOp::Sext2, VOp::Sext4] } else { [VOp::Zext2, VOp::Zext4] };
                self.unary(ops[usize::from(by_four)], to, reg)
            }
            Value::Reg(_) => {
                let half = narrower(from).unwrap_or(to);
                let value = self.apply(VOp::Nsra, half, value, Value::Const(0));
                self.convert(value, half, to, signed)
            }
        }
    }

    /// The elements from `address` on, `step` bytes apart.
    pub fn load(&mut self, address: Reg, step: i64, sew: Sew) -> Value {
        let (config, stride) = (Config { width: self.width, sew }, stride_of(self.asm, step, sew));
        Value::Reg(self.asm.value(
            File::V,
            self.width.registers(sew),
            Op::new(Opcode::LoadVector(config), address, stride),
        ))
    }

    /// The elements at byte `offsets` after `base`.
    pub fn gather(&mut self, base: Reg, offsets: Value, sew: Sew) -> Value {
        // Spare lanes read offset 0.
        let width = Width { lanes: self.width.lanes.max(FEWEST_GATHERED), ..self.width };
        let offsets = if width.lanes == self.width.lanes {
            self.splat(offsets, Sew::E32)
        } else {
            let padded = Vectors { asm: self.asm, width }.variable(Value::Const(0), Sew::E32);
            let op = Vectors { asm: self.asm, width: Width { keeps_tail: true, ..self.width } }
                .moving(offsets, Sew::E32);
            self.asm.emit(op.to(padded));
            padded
        };
        Value::Reg(self.asm.value(
            File::V,
            width.registers(sew),
            Op::new(Opcode::Gather(Config { width, sew }), base, offsets),
        ))
    }

    /// The f32 that a bf16 stands for.
    pub fn widen_bf16(&mut self, half: Value) -> Value {
        if let Some(scalar) = half.in_file(File::X) {
            return Value::Reg(self.asm.alu(AluOp::Sll, scalar, 16));
        }
        let word = self.convert(half, Sew::E16, Sew::E32, true);
        self.apply(VOp::Sll, Sew::E32, word, Value::Const(16))
    }

    pub fn set_mask(&mut self, op: VOp, sew: Sew, a: Value, b: Value) {
        let compare = self.operation(op, sew, a, b);
        self.asm.emit(compare.to(Reg::MASK));
    }

    pub fn compare_integers(&mut self, predicate: IntPredicate, sew: Sew, a: Value, b: Value) -> Mask {
        use IntPredicate::*;
        let op = match predicate {
            Eq | Ne => VOp::Mseq,
            Slt | Sge => VOp::Mslt,
            Sle | Sgt => VOp::Msle,
            Ult | Uge => VOp::Msltu,
            Ule | Ugt => VOp::Msleu,
        };
        self.set_mask(op, sew, a, b);
        if matches!(predicate, Eq | Slt | Sle | Ult | Ule) { Mask::Holds } else { Mask::Fails }
    }

    pub fn compare_floats(&mut self, predicate: FloatPredicate, a: Value, b: Value) -> Mask {
        // The instructions are false on NaN; a predicate that is true on it is the opposite of one of them.
        let FloatPredicate { less, equal, greater, unordered } = predicate;
        let sew = Sew::E32;
        match [less, equal, greater].map(|outcome| outcome != unordered) {
            [false, true, false] => self.set_mask(VOp::Mfeq, sew, a, b),
            [true, equal, false] => self.set_mask(if equal { VOp::Mfle } else { VOp::Mflt }, sew, a, b),
            [false, equal, true] => self.set_mask(if equal { VOp::Mfle } else { VOp::Mflt }, sew, b, a),
            [false, false, false] => self.set_mask(VOp::Mflt, sew, a, a),
            [true, true, true] if a == b => self.set_mask(VOp::Mfeq, sew, a, a),
            [true, equal, true] => {
                let low = self.binary(Binary::MinimumF, sew, a, b);
                let high = self.apply(VOp::Fmax, sew, a, b);
                self.set_mask(if equal { VOp::Mfle } else { VOp::Mflt }, sew, low, high);
            }
        }
        if unordered { Mask::Fails } else { Mask::Holds }
    }

    /// `set` where the mask is, else `clear`.
    pub fn merge(&mut self, sew: Sew, set: Value, clear: Value) -> Value {
        self.apply(if set.in_file(File::F).is_some() { VOp::Fmerge } else { VOp::Merge }, sew, clear, set)
    }
}

/// What a set bit of the mask says of a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mask {
    Holds,
    Fails,
}
