//! ONNX's types of elements, and how each is held between operators.
//!
//! | In the file | Held as |
//! |---|---|
//! | Any float | f32. A narrower one is rounded by `Cast` and as a result, and else keeps the spare bits |
//! | An unsigned integer | Its bits with the highest one flipped, so that it compares as a signed one does |
//! | int64 | i32 where that surely holds it, since the NPU has no i64 tensors |
//! | An integer of 4 or 2 bits | Its value, in an i8 |

use std::fmt;

use coralnpu_layers::{Compare, Dtype, Fault, Result, Seen, Tensor, Value, wide};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bool,
    Float(u32),
    Bfloat,
    Signed(u32),
    Unsigned(u32),
}

use Element::{Bfloat, Bool, Float, Signed, Unsigned};

impl Element {
    pub const F32: Self = Float(32);
    pub const I32: Self = Signed(32);
    pub const I64: Self = Signed(64);
    pub const U8: Self = Unsigned(8);

    /// From its number in the file.
    pub fn numbered(number: impl Into<i64>) -> Result<Self> {
        Ok(match number.into() {
            1 => Float(32),
            2 => Unsigned(8),
            3 => Signed(8),
            4 => Unsigned(16),
            5 => Signed(16),
            6 => Signed(32),
            7 => Signed(64),
            9 => Bool,
            10 => Float(16),
            11 => Float(64),
            12 => Unsigned(32),
            13 => Unsigned(64),
            16 => Bfloat,
            21 => Unsigned(4),
            22 => Signed(4),
            25 => Unsigned(2),
            26 => Signed(2),
            8 => return Err(Fault::unsupported("it has strings")),
            14 | 15 => return Err(Fault::unsupported("it has complex numbers")),
            17..=20 | 23 | 24 => return Err(Fault::unsupported("it has floats of 8 bits or fewer")),
            other => return Err(Fault::unsupported(format!("it has the element type number {other}"))),
        })
    }

    /// In the file.
    pub fn bits(self) -> u32 {
        match self {
            Bool => 8,
            Bfloat => 16,
            Float(bits) | Signed(bits) | Unsigned(bits) => bits,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Float(_) | Bfloat)
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, Unsigned(_))
    }

    /// The type of what is held. For int64 it is the wide one.
    pub fn scalar(self) -> Dtype {
        match (self, self.bits()) {
            (Bool, _) => Dtype::I1,
            (Float(_) | Bfloat, _) => Dtype::F32,
            (_, ..=8) => Dtype::I8,
            (_, 16) => Dtype::I16,
            (_, 32) => Dtype::I32,
            _ => Dtype::I64,
        }
    }

    /// The type of a [`Self::number`].
    pub fn wide(self) -> Dtype {
        if self.scalar().bits() < 32 { Dtype::I32 } else { self.scalar() }
    }

    /// What is held for 0.
    pub fn zero(self) -> i64 {
        if let Unsigned(8..) = self { self.scalar().limits()[0] } else { 0 }
    }

    /// The least and the greatest integer that is held.
    pub fn limits(self) -> [i64; 2] {
        match self {
            Unsigned(bits @ ..8) => [0, (1 << bits) - 1],
            Signed(bits @ ..8) => [-1 << (bits - 1), (1 << (bits - 1)) - 1],
            _ => self.scalar().limits(),
        }
    }

    /// Turns what is held into the bits of the number, and back.
    pub fn flip(self, x: Value) -> Value {
        if self.zero() == 0 { x } else { x ^ self.zero() }
    }

    /// What is held, as a number to compute with: a float, an i32 or an i64. uint32 and uint64 fill theirs.
    pub fn number(self, held: Value) -> Value {
        match self {
            Float(_) | Bfloat => held,
            Unsigned(32..) => self.flip(held),
            Signed(64) => held.to(Dtype::I64),
            _ => held.to(Dtype::I32) - self.zero(),
        }
    }

    /// The reverse, which wraps.
    pub fn holding(self, number: Value) -> Value {
        match self {
            Unsigned(bits @ ..8) => (number & ((1 << bits) - 1)).to(Dtype::I8),
            Signed(bits @ ..8) => {
                (number.to(Dtype::I32) << i64::from(32 - bits) >> i64::from(32 - bits)).to(Dtype::I8)
            }
            _ => self.flip(number.to(self.scalar())),
        }
    }

    /// What is held, as an f32.
    pub fn real(self, held: Value) -> Value {
        match self {
            Unsigned(32..) => self.flip(held).unsigned_to(Dtype::F32),
            Signed(_) | Bool => held.to(Dtype::F32),
            _ => self.number(held).to(Dtype::F32),
        }
    }

    /// The nearest float of this type.
    pub fn rounded(self, x: Value) -> Value {
        match self {
            Float(16) => x.to(Dtype::F16).to(Dtype::F32),
            Bfloat => {
                let bits = x.bits_as(Dtype::I32);
                let nearest = ((bits + ((bits >> 16) & 1) + 0x7fff) & -0x1_0000).bits_as(Dtype::F32);
                x.is(Compare::Equal, x).select(nearest, f32::NAN)
            }
            _ => x,
        }
    }

    /// The type of an argument or a result. IREE has no float64 there either.
    pub fn outer(self) -> Result<Dtype> {
        match self {
            Float(16) => Ok(Dtype::F16),
            Bfloat => Ok(Dtype::I16),
            _ if self.bits() < 8 => {
                Err(Fault::unsupported(format!("it is {self}, which only a model's inside can have")))
            }
            _ => Ok(self.scalar()),
        }
    }

    /// What the caller is told beyond [`Self::outer`]. An argument has no sign, so that it takes either.
    pub fn seen(self, is_result: bool) -> Seen {
        match self {
            Bfloat => Seen::Bfloat,
            Unsigned(_) if is_result => Seen::Unsigned,
            _ => Seen::Plain,
        }
    }

    /// What is held of elements of the type [`Self::outer`].
    pub fn hold(self, outer: Tensor) -> Tensor {
        match self {
            Bfloat => outer.map(|it| (it.to(Dtype::I32) << 16).bits_as(Dtype::F32)),
            Unsigned(8..) => outer.map(|it| self.flip(it)),
            _ => outer.to(self.scalar()),
        }
    }

    /// The reverse.
    pub fn release(self, held: Tensor) -> Result<Tensor> {
        let outer = self.outer()?;
        Ok(match self {
            Bfloat => held.map(|it| (self.rounded(it).bits_as(Dtype::I32) >> 16).to(outer)),
            Unsigned(_) => held.map(|it| self.flip(it)),
            Signed(64) => wide::widened(held),
            _ => held.to(outer),
        })
    }
}

/// As NumPy names it.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bool => f.write_str("bool"),
            Bfloat => f.write_str("bfloat16"),
            Float(bits) => write!(f, "float{bits}"),
            Signed(bits) => write!(f, "int{bits}"),
            Unsigned(bits) => write!(f, "uint{bits}"),
        }
    }
}
