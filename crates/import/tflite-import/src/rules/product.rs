//! Products of quantised activations with int8 weights, summed in the 32-bit lanes that the NPU has.

use coralnpu_tflite::Element;

use crate::fixed::Multiplier;
use crate::ir::{Builder, Indexed, Scalar, Subscript, Value};
use crate::layer::{Affine, Operand, Result, mismatch};

/// What turns the sum of each output channel into a stored result.
#[derive(Default)]
pub struct Channels {
    biases: Vec<i64>,
    /// The sum of each channel's weights.
    totals: Vec<i64>,
    zero_point: i64,
    multipliers: Vec<Multiplier>,
    /// Whether TFLite sums in 64 bits, and then rounds once with a short multiplier.
    wide: bool,
    /// Whether such a sum can really pass 32 bits.
    overflows: bool,
}

impl Channels {
    /// Adds the channels that `weights` has along `axis`.
    pub fn add(
        &mut self,
        [x, y]: [Affine; 2],
        (weights, axis): (Operand, usize),
        bias: Option<Operand>,
    ) -> Result<()> {
        let symmetric =
            weights.tensor.quantization.as_ref().filter(|it| it.zero_points.iter().all(|&zero| zero == 0));
        let scales = &symmetric
            .filter(|_| weights.is(Element::I8))
            .ok_or("its weights are not symmetric int8")?
            .scales;
        let count = *weights.shape.get(axis).ok_or_else(mismatch)?;
        let biases = bias.map_or(Ok(vec![0; count]), |bias| bias.integers())?;
        if biases.len() != count
            || ![1, count].contains(&scales.len())
            || biases.iter().any(|it| it.unsigned_abs() >> 47 > 0)
        {
            return Err(mismatch());
        }
        let stride: usize = weights.shape[axis + 1..].iter().product();
        let (mut totals, mut sizes) = (vec![0; count], vec![0; count]);
        for (index, weight) in weights.integers()?.into_iter().enumerate() {
            totals[index / stride % count] += weight;
            sizes[index / stride % count] += weight.abs();
        }
        self.totals.extend(totals);
        self.zero_point = x.zero_point;
        self.wide = x.stored == Scalar::I16 && bias.is_none_or(|bias| !bias.is(Element::I32));
        for (channel, (bias, size)) in biases.into_iter().zip(sizes).enumerate() {
            let product = f64::from(x.scale) * f64::from(scales[channel % scales.len()]);
            let multiplier = Multiplier::new(product / f64::from(y.scale))?;
            if self.wide && (x.zero_point != 0 || size >> 24 > 0 || multiplier.shift < 24) {
                return Err("its 16x8 arithmetic is out of range".into());
            }
            self.overflows |= self.wide && (size << 15) + bias.abs() > i32::MAX.into();
            self.multipliers.push(if self.wide { multiplier.shortened() } else { multiplier });
            self.biases.push(bias);
        }
        Ok(())
    }

    /// Requantises what `contract` makes of `x`: i32 sums, with the channels last. `finish` gets each result,
    /// as a count of steps from zero.
    pub fn apply<'b>(
        &self,
        builder: &'b Builder,
        x: Value<'b>,
        contract: impl Fn(Value<'b>) -> Value<'b>,
        finish: impl FnOnce(Value<'b>) -> Value<'b>,
    ) -> Value<'b> {
        let constant = |element, values: Vec<i64>| match values[..] {
            [first, ..] if values.iter().all(|&value| value == first) => {
                builder.integers(&[], element, &[first])
            }
            _ => builder.integers(&[values.len()], element, &values),
        };
        let fractions = constant(Scalar::I32, self.multipliers.iter().map(|it| it.fraction).collect());
        let shifts = constant(Scalar::I8, self.multipliers.iter().map(|it| it.shift).collect());
        if !self.overflows {
            let (sums, biases) = (contract(x), constant(Scalar::I32, self.biases_for(-self.zero_point)));
            let inputs = [sums, biases, fractions, shifts];
            return builder
                .map(&inputs, &sums.shape(), |it| finish((it[0] + it[1]).scale(it[2], it[3], !self.wide)));
        }
        // The input's two bytes are summed apart, and the lower one less 128, so that both are int8.
        let byte = |part: fn(Value<'b>) -> Value<'b>| {
            contract(builder.map(&[x], &x.shape(), |it| part(it[0]).to(Scalar::I8)))
        };
        let (high, low) = (byte(|it| it >> 8), byte(|it| (it & 255) - 128));
        let biases = self.biases_for(128);
        let [upper, lower] = [|it: &i64| it >> 24, |it: &i64| it & 0xff_ffff]
            .map(|part| constant(Scalar::I32, biases.iter().map(part).collect()));
        builder.map(&[high, low, upper, lower, fractions, shifts], &high.shape(), |it| {
            let [high, low, upper, lower, fraction, shift] =
                std::array::from_fn(|index| it[index].to(Scalar::I64));
            let (sum, shift) = ((high << 8) + low + (upper << 24) + lower, shift - 16);
            finish(((sum * (fraction >> 16) + (sum.constant(1) << (shift - 1))) >> shift).to(Scalar::I32))
        })
    }

    /// The biases, with what `offset` on every input would add to the sums.
    fn biases_for(&self, offset: i64) -> Vec<i64> {
        self.biases.iter().zip(&self.totals).map(|(bias, total)| bias + offset * total).collect()
    }
}

/// Sums the products of the elements of two tensors, in f32 or in i32.
pub fn contract<'b>(
    builder: &'b Builder,
    factors: [Indexed<'b>; 2],
    shape: &[usize],
    inner: usize,
) -> Value<'b> {
    let element = if factors[0].0.element() == Scalar::F32 { Scalar::F32 } else { Scalar::I32 };
    builder.sum(&factors, (shape, element), inner, |it| it[0].to(element) * it[1].to(element))
}

/// Each row of `x` with each row of `weights`.
pub fn by_rows<'b>(builder: &'b Builder, x: Value<'b>, weights: Value<'b>) -> Value<'b> {
    let factors = [(x, Subscript::loops([0, 2])), (weights, Subscript::loops([1, 2]))];
    contract(builder, factors, &[x.shape()[0], weights.shape()[0]], 1)
}
