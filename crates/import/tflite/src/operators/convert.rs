//! Operators that change the type of elements.

use coralnpu_layers::fixed::Multiplier;
use coralnpu_layers::{Dtype, Fault, Function, Result, Tensor};

use crate::Element;
use crate::import::{Call, widened};

pub fn quantize<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (input, y) = (call.input(0)?, call.result()?.affine()?);
    if input.value.is_float() {
        return Ok(input.value.map(|x| y.store_rounded(x / y.scale)));
    }
    let x = input.tensor.affine()?;
    let factor = Multiplier::between(&[x.scale], &[y.scale])?;
    Ok(if x == y { input.value } else { input.value.map(|it| y.store(factor.apply(x.load(it)))) })
}

pub fn cast<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (from, to) = (call.declared(0)?, call.result()?);
    let x = match from.element {
        _ if from.element == to.element => return call.held(0),
        Element::COMPLEX => part(call, 0)?,
        // The lower word is all that a narrower integer keeps.
        Element::I64 if ![Dtype::F32, Dtype::I1].contains(&to.scalar()?) => match call.value(0)? {
            wide if wide.element() == Dtype::I64 => {
                wide.bitcast(&[wide.count(), 2], Dtype::I32).pick(1, 0).reshape(&wide.shape())
            }
            narrow => narrow,
        },
        _ => call.value(0)?,
    };
    let is_narrow = x.element().bits() <= 32 && !x.is_float() && !from.is(Element::U32);
    let scalar = match to.element {
        Element::U64 | Element::BF16 | Element::I4 | Element::I2 => return Err(to.no_type()),
        Element::I64 if is_narrow => Dtype::I32,
        _ => to.scalar()?,
    };
    let cast = x.map(|held| {
        let number = match from.element {
            Element::U32 => {
                held.unsigned_to(if scalar.bits() > 32 || scalar == Dtype::F32 { scalar } else { Dtype::I32 })
            }
            Element::I64 => held,
            _ => from.number(held),
        };
        // A float goes to a narrow integer by way of a wide one, as on the processors that TFLite runs on.
        let by_way_of = if to.is(Element::U32) { Dtype::I64 } else { Dtype::I32 };
        let truncates = number.is_float() && ![Dtype::F32, Dtype::I1, Dtype::I64].contains(&scalar);
        to.holding(if truncates { number.to(by_way_of) } else { number }, scalar)
    });
    Ok(if to.is_paired() {
        call.builder.stack(&[cast, call.builder.zeros(&x.shape(), scalar)], 0)
    } else {
        cast
    })
}

pub fn bitcast<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (from, to) = (call.declared(0)?, call.result()?);
    let x = from.release(if from.is(Element::I64) { widened(call.value(0)?) } else { call.held(0)? })?;
    let (scalar, mut shape) = (to.outer()?, x.shape());
    if [x.element(), scalar].contains(&Dtype::I1) {
        return Err(Fault::Types);
    }
    match x.element().bytes().cmp(&scalar.bytes()) {
        std::cmp::Ordering::Less => _ = shape.pop(),
        std::cmp::Ordering::Equal => {}
        std::cmp::Ordering::Greater => shape.push(x.element().bytes() / scalar.bytes()),
    }
    to.hold(x.bitcast(&shape, scalar))
}

/// The real part, or with an `index` of 1 the imaginary one.
pub fn part<'b>(call: &Call<'b>, index: usize) -> Result<Tensor<'b>> {
    Ok(call.typed(0, &[Element::COMPLEX])?.pick(0, index))
}

pub fn magnitude<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    Ok(call.builder.map([part(call, 0)?, part(call, 1)?], |[a, b]| (a * a + b * b).apply(Function::Sqrt)))
}

/// Rounds floats to the steps of a range, which is first moved so that one of them is 0.
pub fn fake_quantize<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let ([low, high], [bits, _]) = ([0, 1].map(|index| call.options.real(index)), call.options.numbers);
    if !((2..=16).contains(&bits) && (low..=high).contains(&0.0) && low < high) {
        return Err(Fault::invalid(format!("it has {bits} bits for the range from {low} to {high}")));
    }
    let (first, last) = (f32::from(u8::from(call.options.flags[0])), ((1 << bits) - 1) as f32);
    let scale = (high - low) / (last - first);
    let zero = (first - low / scale).max(first).min(last).round();
    let [low, high] = [first, last].map(|end| (end - zero) * scale);
    Ok(call
        .input(0)?
        .floats()?
        .map(|x| ((x.bound([low, high]) - low) * scale.recip()).apply(Function::Round) * scale + low))
}
