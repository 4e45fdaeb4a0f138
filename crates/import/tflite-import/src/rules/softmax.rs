//! The softmaxes that the importer lacks. Its int16 one wraps around where an input is 10 below the largest.

use std::convert::identity;

use crate::fixed::{self, Multiplier, exact_log2};
use crate::ir::{Builder, Compare, Indexed, Scalar, Subscript, Value};
use crate::layer::{Layer, Result, mismatch};

/// The intervals of a table over int16.
const STEPS: usize = 512;

/// The host keeps a fused row's exponentials on its stack of 32 KiB, twice.
const MAX_FUSED_DEPTH: usize = 4000;

/// The input's shape as a matrix, whose rows are its last dimension.
fn matrix_shape(layer: &Layer) -> Result<[usize; 2]> {
    let (&depth, others) = layer.input(0)?.shape.split_last().ok_or_else(mismatch)?;
    Ok([others.iter().product(), depth])
}

fn elements(matrix: Value) -> Indexed {
    (matrix, Subscript::loops([0, 1]))
}

/// A vector with an element for each row.
fn rows(vector: Value) -> Indexed {
    (vector, Subscript::loops([0]))
}

/// The largest element of each row.
fn largest<'b>(builder: &'b Builder, matrix: Value<'b>, least: Value<'b>) -> Value<'b> {
    builder.reduce(&[elements(matrix)], builder.filled(&matrix.shape()[..1], least), 1, |it| it[1].max(it[0]))
}

/// Whether a row's exponentials can add up to 512. The importer's int8 softmax then shifts by 32 bits or more, and
/// can give 1 for every class. TFLite's reference kernel aborts.
pub fn has_long_rows(layer: &Layer) -> bool {
    matrix_shape(layer).is_ok_and(|[_, depth]| depth >= 512)
}

/// The sum of a `term` for each element of each row.
fn total<'b>(
    builder: &'b Builder,
    matrix: Value<'b>,
    ty: Scalar,
    term: impl FnOnce(Value<'b>) -> Value<'b>,
) -> Value<'b> {
    builder.sum(&[elements(matrix)], (&matrix.shape()[..1], ty), 1, |it| term(it[0]))
}

/// The same for terms from 0 to `most`, saturating at 32 bits.
fn saturated_total<'b>(
    builder: &'b Builder,
    matrix: Value<'b>,
    most: usize,
    term: impl Fn(Value<'b>) -> Value<'b>,
) -> Value<'b> {
    let (shape, exact) = (matrix.shape(), total(builder, matrix, Scalar::I32, &term));
    if shape[1] * most <= i32::MAX as usize {
        return exact;
    }
    // A sum that has wrapped around is negative until it reaches 2^32, which a sum of floats shows well before.
    let rough = total(builder, matrix, Scalar::F32, |power| term(power).to(Scalar::F32));
    builder.map(&[exact, rough], &shape[..1], |it| {
        let limit = i64::from(i32::MAX);
        let below_zero = it[0].is(Compare::Less, 0).select(it[0].constant(limit), it[0]);
        it[1].is(Compare::Less, builder.float(3e9)).select(below_zero, limit)
    })
}

/// The three passes over each row: `exponential` of an element less the largest, the `sums` of those, and each one's
/// `share` of its sum.
fn softmax<'b>(
    layer: &Layer<'b>,
    least: Value<'b>,
    exponential: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    sums: impl FnOnce(Value<'b>) -> Value<'b>,
    share: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
) -> Result<Value<'b>> {
    let (builder, shape) = (layer.builder, matrix_shape(layer)?);
    let x = layer.value(0)?.reshape(&shape);
    let largest = largest(builder, x, least);
    let powers = builder.generate(&[elements(x), rows(largest)], &shape, |it| exponential(it[0], it[1]));
    let powers = if shape[1] < MAX_FUSED_DEPTH { powers } else { powers.stored() };
    let sums = sums(powers);
    Ok(builder
        .generate(&[elements(powers), rows(sums)], &shape, |it| share(it[0], it[1]))
        .reshape(layer.result.shape))
}

pub fn float<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let exponential = |x: Value<'b>, largest| ((x - largest) * layer.options.factor).apply("math.exp");
    let sums = |powers| total(layer.builder, powers, Scalar::F32, identity);
    softmax(layer, layer.builder.float(f32::MIN), exponential, sums, |power, sum| power / sum)
}

/// The importer takes the logarithm of a softmax, which has underflowed where an input is far below the largest.
pub fn logarithm<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, shape) = (layer.builder, matrix_shape(layer)?);
    let x = layer.value(0)?.reshape(&shape);
    let largest = largest(builder, x, builder.float(f32::MIN));
    let powers =
        builder.generate(&[elements(x), rows(largest)], &shape, |it| (it[0] - it[1]).apply("math.exp"));
    let sums = total(builder, powers, Scalar::F32, identity);
    let logarithms = builder.map(&[sums], &shape[..1], |it| it[0].apply("math.log"));
    let result =
        builder.generate(&[elements(x), rows(largest), rows(logarithms)], &shape, |it| it[0] - it[1] - it[2]);
    Ok(result.reshape(layer.result.shape))
}

pub fn int8<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    /// The whole bits of a row's sum.
    const SUM_BITS: i64 = 12;
    let (builder, x, y) = (layer.builder, layer.input(0)?.affine()?, layer.result.affine()?);
    if (exact_log2(y.scale), y.zero_point, y.stored) != (Some(-8), -128, Scalar::I8) {
        return Err("its result does not cover 0 to 1 in 256 steps".into());
    }
    let step = f64::from(layer.options.factor) * f64::from(x.scale);
    let powers = fixed::falling_exponentials(step).ok_or("its beta or its scale is out of range")?;
    let powers = builder.integers(&[powers.len()], Scalar::I32, &powers);
    let exponential =
        |x: Value<'b>, largest: Value<'b>| powers.at(&[largest.to(Scalar::I32) - x.to(Scalar::I32)]);
    let term = |power: Value<'b>| ((power >> (SUM_BITS - 1)) + 1) >> 1;
    let sums = |powers| saturated_total(builder, powers, 1 << (31 - SUM_BITS), term);
    softmax(layer, builder.integer(Scalar::I8, -128), exponential, sums, |power, sum| {
        let [inverse, shift] = fixed::inverse(sum);
        let halves = fixed::product(power, inverse) >> (shift + (SUM_BITS - 9)).min(31);
        y.store((halves + 1) >> 1)
    })
}

pub fn int16<'b>(layer: &Layer<'b>) -> Result<Value<'b>> {
    let (builder, x, y) = (layer.builder, layer.input(0)?.affine()?, layer.result.affine()?);
    if exact_log2(y.scale) != Some(-15) {
        return Err("its result does not have the scale 2^-15".into());
    }
    // The table of exp covers -10 to 0, and that of the reciprocal 1 to 2.
    let factor = Multiplier::new(f64::from(x.scale) * f64::from(layer.options.factor) / (10.0 / 65535.0))?;
    let (exp, inverse) =
        (table(builder, 10.0, i16::MAX, f32::exp), table(builder, 1.0, i16::MIN, |x| 1.0 / (1.0 + x)));
    let exponential = |x: Value<'b>, largest: Value<'b>| {
        look_up(exp, factor.apply(x.to(Scalar::I32) - largest.to(Scalar::I32)) + 65535)
    };
    let sums = |powers| saturated_total(builder, powers, i16::MAX as usize, identity);
    softmax(layer, builder.integer(Scalar::I16, i16::MIN.into()), exponential, sums, |power, sum| {
        let zeros = sum.apply("math.ctlz");
        let normal = (((sum << (zeros - 1)) >> 13) + 1) >> 1;
        let product = power * look_up(inverse, normal - (1 << 16));
        (((product >> (-zeros + 30)) + 1) >> 1).min(32767).to(Scalar::I16)
    })
}

/// `function` with 15 fractional bits, over 2^16 inputs that span `width` and have `zero` for zero. Each entry is
/// moved by half of the error that interpolation has in the middle of its interval, and is packed with its slope.
fn table(builder: &Builder, width: f32, zero: i16, function: fn(f32) -> f32) -> Value<'_> {
    let span =
        |scale: f32, zero: i16| [i16::MIN, i16::MAX].map(|end| scale * (f32::from(end) - f32::from(zero)));
    let ([first, last], [low, high]) = (span(width / 65535.0, zero), span(2.0 / 65535.0, 0));
    let (step, at) = ((last - first) / STEPS as f32, |x: f32| function(x) * (65536.0 / (high - low)));
    let entry = |index: usize| {
        let [start, end] = [index, index + 1].map(|index| first + index as f32 * step);
        let error = ((at(end) + at(start).round()) / 2.0).round() - at(start + step / 2.0).round();
        at(start).round() - (error / 2.0).round()
    };
    let entries: Vec<_> =
        (0..STEPS).map(entry).chain([at(last).round()]).map(|it| i64::from(it as i16)).collect();
    let packed: Vec<_> = entries.windows(2).map(|pair| pair[0] | ((pair[1] - pair[0]) << 16)).collect();
    builder.integers(&[STEPS], Scalar::I32, &packed)
}

/// `position` counts from the first input of the table.
fn look_up<'b>(table: Value<'b>, position: Value<'b>) -> Value<'b> {
    let position = position.clamp([0, 65535]);
    let entry = table.at(&[position >> 7]);
    (entry & 0xffff) + (((entry >> 16) * (position & 127) + 64) >> 7)
}
