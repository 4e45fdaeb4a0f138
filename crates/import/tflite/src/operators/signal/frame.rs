//! What is done to one frame before its FFT and after it.

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Run, Tensor, reduce};

use crate::Element;
use crate::import::Call;
use crate::operators::custom::Attributes;

pub fn window<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, weights) = (call.typed(0, &[Element::I16])?, call.typed(1, &[Element::I16])?);
    let ([length], shift) = (weights.dimensions()?, Attributes::of(call).within("shift", 0..=31)?);
    let frames = x.reshape(&[x.count() / length.max(1), length]);
    let weighted = call.builder.map([frames, weights], |[x, weight]| {
        ((x.to(Dtype::I32) * weight.to(Dtype::I32)) >> shift).clamp(Dtype::I16.limits()).to(Dtype::I16)
    });
    Ok(weighted.reshape(&x.shape()))
}

/// Shifts a frame left as far as its peak allows, and tells how far.
pub fn auto_scale<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let x = call.typed(0, &[Element::I16])?;
    let bits = peak(x)?.map(|it| it.is(Compare::Equal, 0).select(it, it.apply(Function::LeadingZeros) - 17));
    let scaled = call.builder.map([x, bits], |[x, bits]| (x.to(Dtype::I32) << bits).to(Dtype::I16));
    Ok(vec![scaled, bits])
}

/// The largest magnitude, as tflite-micro finds it. Its running int16 wraps at -32768. So it forgets all up to the
/// last of those, and the samples after it for as long as they are negative and rise.
fn peak(x: Tensor) -> Result<Tensor> {
    let (builder, [length]) = (x.builder(), x.dimensions()?);
    let (zero, steps) = (builder.integer(Dtype::I32, 0), length.saturating_sub(1));
    let after_wrap = builder.reduce(&[x.along([0])], [&[], &[length]], zero, |after, it| {
        after.max(it[0].is(Compare::Equal, Dtype::I16.limits()[0]).select(builder.position(0) + 1, 0))
    });
    let [earlier, later] = [0, 1].map(|first| x.slice_along(0, Run::new(first, steps)).along([0]));
    let (inputs, end) = ([earlier, later, after_wrap.along([])], zero.constant(length as i64));
    let after_rise = builder.reduce(&inputs, [&[], &[steps]], end, |first, it| {
        let (index, stops) = (
            builder.position(0) + 1,
            it[1].is(Compare::LessOrEqual, it[0]) | it[1].is(Compare::GreaterOrEqual, 0),
        );
        first.min((stops & index.is(Compare::GreaterOrEqual, it[2])).select(index, end))
    });
    let inputs = [x.along([0]), after_wrap.along([]), after_rise.along([])];
    Ok(builder.reduce(&inputs, [&[], &[length]], zero, |peak, it| {
        let first = it[1].is(Compare::Equal, 0).select(zero, it[2]);
        peak.max(builder.position(0).is(Compare::GreaterOrEqual, first).select(it[0].to(Dtype::I32).abs(), 0))
    }))
}

/// The squared magnitudes of some bins.
pub fn energy<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, options) = (call.typed(0, &[Element::I16])?, Attributes::of(call));
    let ([length], &[bins]) = (x.dimensions()?, &call.result()?.shape[..]) else { return Err(Fault::Shapes) };
    let end = options.size("end_index", 0..=bins.min(length / 2))?;
    let start = options.size("start_index", 0..=end)?;
    let pairs = x.fitted(0, bins.saturating_mul(2)).reshape(&[bins, 2]);
    Ok(reduce::sum(pairs, &[1], |it| it.to(Dtype::I32) * it.to(Dtype::I32))?.map(|energy| {
        let bin = call.builder.position(0);
        (bin.is(Compare::GreaterOrEqual, start as i64) & bin.is(Compare::Less, end as i64)).select(energy, 0)
    }))
}
