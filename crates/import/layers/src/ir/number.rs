//! Scalars that are known, and what the scalar operations make of them.

use std::cmp::Ordering;

use coralnpu_mlir_text::Dtype;
use half::f16;

/// An integer is sign-extended, but for a truth value, which is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    ShrUnsigned,
    Min,
    Max,
    MinNumber,
    MaxNumber,
    Pow,
    Atan2,
    CopySign,
}

/// A function of one float, or [`Self::LeadingZeros`] of an integer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Ceil,
    Cos,
    Cosh,
    Erf,
    Exp,
    ExpM1,
    Floor,
    LeadingZeros,
    Log,
    Log1p,
    Negate,
    /// Halves go away from zero.
    Round,
    RoundEven,
    Rsqrt,
    Sin,
    Sinh,
    Sqrt,
    Tan,
    Tanh,
}

impl Number {
    /// `integer` as a number of the type `element`, into which it wraps.
    pub fn of(integer: i64, element: Dtype) -> Self {
        let spare = 64 - element.bits();
        match element {
            Dtype::I1 => Self::Integer(integer & 1),
            _ if element.is_float() => Self::Float(integer as f32).to(element),
            _ => Self::Integer(integer << spare >> spare),
        }
    }

    /// From the little-endian bytes of one element.
    pub fn read(bytes: &[u8], element: Dtype) -> Self {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match element {
            Dtype::F16 => Self::Float(f16::from_bits(bits as u16).to_f32()),
            Dtype::F32 => Self::Float(f32::from_bits(bits as u32)),
            _ => Self::of(bits as i64, element),
        }
    }

    pub fn bits(self, element: Dtype) -> u64 {
        match self {
            Self::Integer(integer) => integer as u64,
            Self::Float(real) if element == Dtype::F16 => f16::from_f32(real).to_bits().into(),
            Self::Float(real) => real.to_bits().into(),
        }
    }

    pub fn bytes(self, element: Dtype) -> impl Iterator<Item = u8> {
        self.bits(element).to_le_bytes().into_iter().take(element.bytes())
    }

    /// Converts as C does.
    pub fn to(self, element: Dtype) -> Self {
        match (self, element) {
            (Self::Integer(integer), _) => Self::of(integer, element),
            (Self::Float(real), Dtype::F16) => Self::Float(f16::from_f32(real).to_f32()),
            (Self::Float(_), Dtype::F32) => self,
            (Self::Float(real), _) => Self::of(real as i64, element),
        }
    }

    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(&b),
            _ => None,
        }
    }
}

impl Binary {
    /// The op for integers and that for floats. One that does not exist is empty.
    pub fn names(self) -> [&'static str; 2] {
        match self {
            Self::Add => ["arith.addi", "arith.addf"],
            Self::Sub => ["arith.subi", "arith.subf"],
            Self::Mul => ["arith.muli", "arith.mulf"],
            Self::Div => ["arith.divsi", "arith.divf"],
            Self::Rem => ["arith.remsi", "arith.remf"],
            Self::And => ["arith.andi", ""],
            Self::Or => ["arith.ori", ""],
            Self::Xor => ["arith.xori", ""],
            Self::Shl => ["arith.shli", ""],
            Self::Shr => ["arith.shrsi", ""],
            Self::ShrUnsigned => ["arith.shrui", ""],
            Self::Min => ["arith.minsi", "arith.minimumf"],
            Self::Max => ["arith.maxsi", "arith.maximumf"],
            Self::MinNumber => ["arith.minsi", "arith.minnumf"],
            Self::MaxNumber => ["arith.maxsi", "arith.maxnumf"],
            Self::Pow => ["", "math.powf"],
            Self::Atan2 => ["", "math.atan2"],
            Self::CopySign => ["", "math.copysign"],
        }
    }

    /// Where MLIR leaves the result undefined, it is some number.
    pub fn apply(self, a: Number, b: Number, element: Dtype) -> Number {
        match (a, b) {
            (Number::Integer(a), Number::Integer(b)) => Number::of(self.on_integers(a, b, element), element),
            (Number::Float(a), Number::Float(b)) => Number::Float(self.on_floats(a, b)).to(element),
            _ => a,
        }
    }

    fn on_integers(self, a: i64, b: i64, element: Dtype) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div(b).unwrap_or(a),
            Self::Rem => a.checked_rem(b).unwrap_or(0),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::Shr => a.wrapping_shr(b as u32),
            Self::ShrUnsigned => (a as u64 & u64::MAX >> (64 - element.bits())).wrapping_shr(b as u32) as i64,
            Self::Min | Self::MinNumber => a.min(b),
            Self::Max | Self::MaxNumber => a.max(b),
            Self::Pow | Self::Atan2 | Self::CopySign => a,
        }
    }

    fn on_floats(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f32::NAN,
            Self::Min | Self::MinNumber => a.min(b),
            Self::Max | Self::MaxNumber => a.max(b),
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::CopySign => a.copysign(b),
            Self::And | Self::Or | Self::Xor | Self::Shl | Self::Shr | Self::ShrUnsigned => a,
        }
    }
}

impl Function {
    /// Its op, and its value for a float.
    pub(super) fn row(self) -> (&'static str, fn(f32) -> f32) {
        match self {
            Self::Abs => ("math.absf", f32::abs),
            Self::Acos => ("math.acos", f32::acos),
            Self::Acosh => ("math.acosh", libm::acoshf),
            Self::Asin => ("math.asin", f32::asin),
            Self::Asinh => ("math.asinh", libm::asinhf),
            Self::Atan => ("math.atan", f32::atan),
            Self::Atanh => ("math.atanh", libm::atanhf),
            Self::Ceil => ("math.ceil", f32::ceil),
            Self::Cos => ("math.cos", f32::cos),
            Self::Cosh => ("math.cosh", f32::cosh),
            Self::Erf => ("math.erf", libm::erff),
            Self::Exp => ("math.exp", f32::exp),
            Self::ExpM1 => ("math.expm1", f32::exp_m1),
            Self::Floor => ("math.floor", f32::floor),
            Self::LeadingZeros => ("math.ctlz", |x| x),
            Self::Log => ("math.log", f32::ln),
            Self::Log1p => ("math.log1p", f32::ln_1p),
            Self::Negate => ("arith.negf", |x| -x),
            Self::Round => ("math.round", f32::round),
            Self::RoundEven => ("math.roundeven", f32::round_ties_even),
            Self::Rsqrt => ("math.rsqrt", |x| x.sqrt().recip()),
            Self::Sin => ("math.sin", f32::sin),
            Self::Sinh => ("math.sinh", f32::sinh),
            Self::Sqrt => ("math.sqrt", f32::sqrt),
            Self::Tan => ("math.tan", f32::tan),
            Self::Tanh => ("math.tanh", f32::tanh),
        }
    }

    pub(super) fn apply(self, x: Number, element: Dtype) -> Number {
        match x {
            Number::Float(real) => Number::Float(self.row().1(real)).to(element),
            Number::Integer(integer) => {
                Number::Integer((integer << (64 - element.bits())).leading_zeros().min(element.bits()).into())
            }
        }
    }
}
