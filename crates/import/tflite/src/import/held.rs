//! How each of TFLite's types is held between operators, and how it crosses the function's boundary.
//!
//! | In the file | Held as |
//! |---|---|
//! | uint8 | int8, less 128, so that all 8-bit arithmetic is one |
//! | float16 | float32 |
//! | uint16, uint32 | Their bits |
//! | int64 | i32 where that surely holds it, as it does an index, since the NPU has no i64 tensors |
//! | complex64, uint64 | Two parts along a first dimension: real and imaginary, or low and high word |

use coralnpu_layers::fixed::Affine;
use coralnpu_layers::{Builder, Dtype, Fault, Result, Seen, Tensor, Value};

use crate::Element;

/// A tensor as the file declares it.
#[derive(Clone, Copy)]
pub struct Declared<'b>(pub &'b crate::Tensor<'b>);

impl<'b> std::ops::Deref for Declared<'b> {
    type Target = crate::Tensor<'b>;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl<'b> Declared<'b> {
    pub fn is(self, element: Element) -> bool {
        self.element == element
    }

    pub fn is_paired(self) -> bool {
        self.is(Element::COMPLEX) || self.is(Element::U64)
    }

    pub fn held_shape(self) -> Vec<usize> {
        [&[2][..usize::from(self.is_paired())], &self.shape].concat()
    }

    /// The type of what is held. For int64 it is the wide one.
    pub fn scalar(self) -> Result<Dtype> {
        Ok(match self.element {
            Element::F32 | Element::F16 | Element::BF16 | Element::COMPLEX => Dtype::F32,
            Element::BOOL => Dtype::I1,
            Element::I2 | Element::I4 | Element::I8 | Element::U8 => Dtype::I8,
            Element::I16 | Element::U16 => Dtype::I16,
            Element::I32 | Element::U32 | Element::U64 => Dtype::I32,
            Element::I64 => Dtype::I64,
            _ => return Err(self.no_type()),
        })
    }

    pub fn no_type(self) -> Fault {
        let kind = if self.is_quantized() { "quantised " } else { "" };
        Fault::unsupported(format!("it has no lowering for {kind}{}", self.element))
    }

    pub fn is_quantized(self) -> bool {
        self.quantization.as_ref().is_some_and(|it| it.scales.iter().any(|&scale| scale != 0.0))
            && self.scalar_bits().is_some_and(|bits| bits <= 16)
    }

    fn scalar_bits(self) -> Option<usize> {
        let integers = [Element::I2, Element::I4, Element::I8, Element::U8, Element::I16];
        self.element.bits().filter(|_| integers.contains(&self.element))
    }

    /// What is taken off a stored value to hold it.
    pub fn offset(self) -> i64 {
        if self.is(Element::U8) { 128 } else { 0 }
    }

    /// The quantisation of what is held.
    pub fn affine(self) -> Result<Affine> {
        let (stored, name) = (self.scalar()?, self.short_name());
        let parameters = self.quantization.as_ref().filter(|_| stored != Dtype::F32 && stored != Dtype::I1);
        let parameters = parameters
            .ok_or_else(|| Fault::unsupported(format!("{name:?} is {} with no scale", self.element)))?;
        let (scale, zero_point) =
            (parameters.scales[0], parameters.zero_points[0].saturating_sub(self.offset()));
        if parameters.scales.iter().any(|&other| other != scale) {
            return Err(Fault::unsupported(format!("{name:?} has a scale for each channel")));
        }
        // Some converters let a zero point lie a little outside the type.
        if !(scale > 0.0 && scale.is_finite() && zero_point.unsigned_abs() <= 1 << stored.bits().min(31)) {
            return Err(Fault::invalid(format!(
                "{name:?} has the scale {scale} and the zero point {zero_point}"
            )));
        }
        Ok(Affine { scale, zero_point, stored })
    }

    /// What is held for the real value 0.
    pub fn zero(self, builder: &'b Builder) -> Result<Value<'b>> {
        let zero = if self.is_quantized() { self.affine()?.zero_point } else { -self.offset() };
        Ok(builder.integer(self.scalar()?, zero))
    }

    /// A held integer as the number that it stands for, in an i32 or an i64. A float stays as it is.
    pub fn number(self, held: Value<'b>) -> Value<'b> {
        match self.element {
            Element::I64 => held.to(Dtype::I64),
            Element::U32 => held.unsigned_to(Dtype::I64),
            Element::U16 => held.unsigned_to(Dtype::I32),
            _ if held.is_float() => held,
            _ => held.to(Dtype::I32) + self.offset(),
        }
    }

    /// The reverse, into the type `scalar`. It wraps.
    pub fn holding(self, number: Value<'b>, scalar: Dtype) -> Value<'b> {
        match self.element {
            Element::F16 => number.to(Dtype::F16).to(scalar),
            Element::U8 => (number - self.offset()).to(scalar),
            _ => number.to(scalar),
        }
    }

    /// The type that the caller sees.
    pub fn outer(self) -> Result<Dtype> {
        match self.element {
            Element::I2 | Element::I4 | Element::BF16 => Err(self.no_type()),
            Element::F16 => Ok(Dtype::F16),
            Element::U64 | Element::COMPLEX => Ok(Dtype::I64),
            _ => self.scalar(),
        }
    }

    /// What the caller is told beyond [`Self::outer`]. An argument has no sign, so that it takes either.
    pub fn seen(self, is_result: bool) -> Seen {
        match self.element {
            Element::COMPLEX => Seen::Complex,
            element if is_result && element.is_unsigned() => Seen::Unsigned,
            _ => Seen::Plain,
        }
    }

    /// An argument of the function, and what is held of it.
    pub fn argument(self, builder: &'b Builder, shape: &[usize]) -> Result<[Tensor<'b>; 2]> {
        let argument = builder.argument(shape, self.outer()?);
        Ok([argument, self.hold(argument)?])
    }

    /// What is held of elements as the file and the caller have them.
    pub fn hold(self, outer: Tensor<'b>) -> Result<Tensor<'b>> {
        Ok(match self.element {
            Element::U8 => outer.map(|x| x ^ -128),
            Element::U64 | Element::COMPLEX => {
                let pairs = outer.bitcast(&[outer.count(), 2], self.scalar()?);
                pairs.transpose(&[1, 0]).reshape(&[&[2], &outer.shape()[..]].concat())
            }
            Element::I64 => narrowed(outer),
            _ => outer.to(self.scalar()?),
        })
    }

    /// The reverse, for a result of the function.
    pub fn release(self, held: Tensor<'b>) -> Result<Tensor<'b>> {
        let (outer, shape) = (self.outer()?, held.shape());
        Ok(match self.element {
            Element::U8 => held.map(|x| x ^ -128),
            Element::U64 | Element::COMPLEX => {
                held.reshape(&[2, held.count() / 2]).transpose(&[1, 0]).bitcast(&shape[1..], outer)
            }
            Element::I64 => widened(held),
            _ => held.to(outer),
        })
    }
}

/// A constant of i64 as i32, if that holds it.
pub fn narrowed(x: Tensor) -> Tensor {
    let fits = |values: Vec<i64>| values.into_iter().all(|it| i32::try_from(it).is_ok());
    if x.element() == Dtype::I64 && x.integers().is_some_and(fits) { x.to(Dtype::I32) } else { x }
}

/// An int64 as i64. The NPU writes the two words of each.
pub fn widened(x: Tensor) -> Tensor {
    if x.element() != Dtype::I32 || x.is_known() {
        return x.to(Dtype::I64);
    }
    let builder = x.builder();
    let pairs =
        builder.map([x.reshape(&[x.count(), 1]), builder.words([0, 31])], |[word, shift]| word >> shift);
    pairs.bitcast(&x.shape(), Dtype::I64)
}

/// Indices as i32, with no work on i64 tensors. One that is too large stays past any end.
pub fn as_indices(x: Tensor) -> Tensor {
    if x.element() != Dtype::I64 || x.is_known() {
        return if x.element() == Dtype::I64 { x.map(|it| it.clamp(Dtype::I32.limits())) } else { x }
            .to(Dtype::I32);
    }
    let pairs = x.bitcast(&[x.count(), 2], Dtype::I32);
    let words = x.builder().map([0, 1].map(|word| pairs.pick(1, word)), |[low, high]| {
        high.is(coralnpu_layers::Compare::Equal, low >> 31).select(low, (high >> 31) ^ i64::from(i32::MAX))
    });
    words.reshape(&x.shape())
}
