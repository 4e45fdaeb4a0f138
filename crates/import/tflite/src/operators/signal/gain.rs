//! What evens out the amplitudes of channels, which are uint32: noise subtraction, gain control and the logarithm.

use std::f64::consts::LN_2;

use coralnpu_layers::{Compare, Dtype, Fault, Result, Tensor, Value};

use super::{is_below, long, normalized};
use crate::Element;
use crate::import::Call;
use crate::operators::custom::Attributes;

/// Gains for noises of 0 and 1, and then four entries for each power of two, but for the very last.
const GAIN_ENTRIES: usize = 125;

/// The fractional bits of the ratio of signal to noise, and of what is made of it.
const RATIO_BITS: i64 = 12;
const SHRUNK_BITS: i64 = 6;

/// The fractional bits of a logarithm, and how many of those choose a segment of its table.
const LOG_BITS: i64 = 16;
const SEGMENT_BITS: i64 = 7;

/// Takes a running mean off each channel. The second result is that mean.
pub fn subtract_noise<'b>(call: &Call<'b>) -> Result<Vec<Tensor<'b>>> {
    let (builder, options, x) = (call.builder, Attributes::of(call), call.typed(0, &[Element::U32])?);
    let ([channels], clamps) = (x.dimensions()?, options.flag("clamping")?);
    options.size("num_channels", channels..=channels)?;
    let (extra_bits, fraction_bits) =
        (options.within("smoothing_bits", 0..=31)?, options.within("spectral_subtraction_bits", 0..=63)?);
    let factor = |name: &str| options.integer(name).map(|it| builder.integer(Dtype::I32, it));
    let both = |name| Ok::<_, Fault>([factor(name)?, factor(&format!("alternate_{name}"))?]);
    let (shares, least) =
        ([both("smoothing")?, both("one_minus_smoothing")?], factor("min_signal_remaining")?);
    let whole = |product: Value<'b>| product.shr_unsigned(fraction_bits).to(Dtype::I32);
    let lower = |a, b| is_below(a, b).select(a, b);

    let (key, first) = (call.own_state(0), builder.zeros(&[channels], Dtype::I32));
    let noise = builder.map([x, call.context.load(&key, first)?], |[x, noise]| {
        let is_even = (builder.position(0) & 1).is(Compare::Equal, 0);
        let [new, old] = shares.map(|[even, odd]| long(is_even.select(even, odd)));
        let noise = whole(long(x << extra_bits) * new + long(noise) * old);
        if clamps { lower(noise, x << extra_bits) } else { noise }
    });
    call.context.store(&key, first, noise)?;
    let signal = builder.map([x, noise], |[x, noise]| {
        let left = ((x << extra_bits) - lower(noise, x << extra_bits)).shr_unsigned(extra_bits);
        let floor = whole(long(x) * long(least));
        is_below(floor, left).select(left, floor)
    });
    Ok(vec![signal, noise])
}

/// Per-channel amplitude normalisation: a gain that follows the noise, and then a curve that flattens what is small.
pub fn normalize<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, noise) = (call.typed(0, &[Element::U32])?, call.typed(1, &[Element::U32])?);
    let (gains, shift) = (call.typed(2, &[Element::I16])?, Attributes::of(call).within("snr_shift", 0..=63)?);
    if gains.count() < GAIN_ENTRIES {
        let entries = gains.count();
        return Err(Fault::invalid(format!(
            "its table of gains has {entries} entries, and needs {GAIN_ENTRIES}"
        )));
    }
    Ok(call.builder.map([x, noise], |[x, noise]| {
        let ratio = (long(x) * long(gain(gains, noise))).shr_unsigned(shift).to(Dtype::I32);
        is_below(ratio, ratio.constant(2 << RATIO_BITS)).select(
            (ratio * ratio).shr_unsigned(2 + 2 * RATIO_BITS - SHRUNK_BITS),
            ratio.shr_unsigned(RATIO_BITS - SHRUNK_BITS) - (1 << SHRUNK_BITS),
        )
    }))
}

/// An int16, in an i32. From each power of two to the next, the table has the three coefficients of a parabola.
fn gain<'b>(table: Tensor<'b>, noise: Value<'b>) -> Value<'b> {
    let [power, fraction] = normalized(noise, 10);
    let is_listed = power.is(Compare::Equal, 0);
    let first = is_listed.select(noise & 1, power * 4 - 2);
    let [constant, linear, square] = [0, 1, 2].map(|step| table.at(&[first + step]).to(Dtype::I32));
    let change = ((((square * fraction) >> 5) + (linear << 5)) * fraction + (1 << 14)) >> 15;
    is_listed.select(constant, constant + change).to(Dtype::I16).to(Dtype::I32)
}

/// The natural logarithm, scaled, as an int16.
pub fn logarithm<'b>(call: &Call<'b>) -> Result<Tensor<'b>> {
    let (x, options) = (call.typed(0, &[Element::U32])?, Attributes::of(call));
    let (bits, scale) = (options.within("input_correction_bits", 0..=31)?, options.integer("output_scale")?);
    let fixed = |real: f64| (real * f64::from(1 << LOG_BITS)).round() as i64;
    // How far log2(1 + t) lies above t. An entry and the step to the next are packed, so one look-up gives both.
    let excess = |segment: i32| {
        let t = f64::from(segment) / f64::from(1 << SEGMENT_BITS);
        fixed((1.0 + t).log2() - t)
    };
    let table =
        call.builder.words((0..1 << SEGMENT_BITS).map(|it| excess(it) | (excess(it + 1) - excess(it)) << 16));
    let rounded = |it: Value<'b>| (it + (1 << (LOG_BITS - 1))).shr_unsigned(LOG_BITS);
    Ok(x.map(|x| {
        let ([power, fraction], offset_bits) = (normalized(x << bits, LOG_BITS), LOG_BITS - SEGMENT_BITS);
        let entry = table.at(&[fraction >> offset_bits]);
        // tflite-micro divides the step by 2^16, though a segment is only 2^9 wide.
        let between = ((entry >> 16) * (fraction & ((1 << offset_bits) - 1))) >> LOG_BITS;
        let natural = power * fixed(LN_2) + rounded((fraction + (entry & 0xffff) + between) * fixed(LN_2));
        rounded(natural * scale).min(Dtype::I16.limits()[1]).to(Dtype::I16)
    }))
}
