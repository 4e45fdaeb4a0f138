//! Softmaxes along the last dimension.

use std::convert::identity;

use crate::fixed::{self, Affine, Interpolated, Multiplier, saturated_product, shifter};
use crate::reduce::{extreme, sum};
use crate::{Compare, Dtype, Fault, Function, Result, Tensor, Value, count};

/// IREE keeps a fused row's exponentials on the host's stack of 32 KiB, twice.
const MAX_FUSED_DEPTH: usize = 4000;

/// The whole bits of an 8-bit softmax's exponents, and of the sum of a row.
const EXPONENT_BITS: i64 = 5;
const SUM_BITS: i64 = 12;

/// The input as a matrix, and the largest element of each row, as a column.
struct Rows<'b> {
    x: Tensor<'b>,
    largest: Tensor<'b>,
    shape: Vec<usize>,
}

impl<'b> Rows<'b> {
    fn new(x: Tensor<'b>) -> Result<Self> {
        let shape = x.shape();
        let (&depth, others) = shape.split_last().ok_or(Fault::Shapes)?;
        let x = x.reshape(&[count(others), depth]);
        Ok(Self { x, largest: extreme(x, &[1], true)?, shape })
    }

    /// Computes each element from those of a matrix and of vectors that have one for each row.
    fn map(
        &self,
        matrix: Tensor<'b>,
        vectors: &[Tensor<'b>],
        body: impl Fn(&[Value<'b>]) -> Value<'b>,
    ) -> Tensor<'b> {
        let inputs: Vec<_> =
            [matrix.along([0, 1])].into_iter().chain(vectors.iter().map(|it| it.along([0]))).collect();
        matrix.builder().generate(&inputs, &matrix.shape(), body)
    }

    /// `exponential` of each element and its row's largest.
    fn powers(&self, exponential: impl Fn(Value<'b>, Value<'b>) -> Value<'b>) -> Tensor<'b> {
        let powers = self.map(self.x, &[self.largest], |it| exponential(it[0], it[1]));
        if self.shape.last() < Some(&MAX_FUSED_DEPTH) { powers } else { powers.stored() }
    }
}

/// The sum of a `term` from 0 to `most` over each row, saturating at 32 bits.
fn saturated_sum<'b>(
    matrix: Tensor<'b>,
    most: usize,
    term: impl Fn(Value<'b>) -> Value<'b>,
) -> Result<Tensor<'b>> {
    let (builder, [_, depth], exact) = (matrix.builder(), matrix.dimensions()?, sum(matrix, &[1], &term)?);
    if depth * most <= i32::MAX as usize {
        return Ok(exact);
    }
    // A sum that has wrapped around is negative until it reaches 2^32, which a sum of floats shows well before.
    let rough = sum(matrix.map(|power| term(power).to(Dtype::F32)), &[1], identity)?;
    Ok(builder.map([exact, rough], |[exact, rough]| {
        let limit = i64::from(i32::MAX);
        rough
            .is(Compare::Less, 3e9)
            .select(exact.is(Compare::Less, 0).select(exact.constant(limit), exact), limit)
    }))
}

/// In floats, of `beta` times floats or int8. Of int8, `beta` is positive, and each power is one of 256.
pub fn float(x: Tensor, beta: f32) -> Result<Tensor> {
    let rows = Rows::new(x)?;
    let powers = rows.powers(|x, largest| {
        let below = match x.is_float() {
            true => x - largest,
            false => (x.to(Dtype::I32) - largest.to(Dtype::I32)).min(0).to(Dtype::F32),
        };
        if beta == 1.0 { below } else { below * beta }.apply(Function::Exp)
    });
    let inverses = sum(powers, &[1], identity)?.map(|sum| sum.constant(1) / sum);
    Ok(rows.map(powers, &[inverses], |it| it[0] * it[1]).reshape(&rows.shape))
}

/// The logarithm of a softmax, which does not underflow where an input is far below the largest.
pub fn float_logarithm(x: Tensor) -> Result<Tensor> {
    let rows = Rows::new(x)?;
    // The powers that are 1 are counted apart, so that the others are not lost beside them.
    let powers = rows.powers(|x, largest| {
        x.is(Compare::Equal, largest).select(x - largest, (x - largest).apply(Function::Exp))
    });
    let ones = rows.map(rows.x, &[rows.largest], |it| it[0].is(Compare::Equal, it[1]).to(Dtype::F32));
    let sums = [sum(powers, &[1], identity)?, sum(ones, &[1], identity)?];
    let logarithms = x.builder().map(sums, |[rest, ones]| (ones - 1 + rest).apply(Function::Log1p));
    Ok(rows.map(rows.x, &[rows.largest, logarithms], |it| it[0] - it[1] - it[2]).reshape(&rows.shape))
}

/// How the distance of an 8-bit element below its row's largest becomes an exponent.
struct Exponents {
    factor: Multiplier,
    /// The greatest distance that counts.
    radius: i64,
}

impl Exponents {
    /// `step` is the real exponent of a distance of 1.
    fn new(step: f64) -> Result<Self> {
        let fraction_bits = 31 - EXPONENT_BITS;
        // A quarter of the true factor is within a multiplier's range.
        let quarter = Multiplier::new((step * 2f64.powi(fraction_bits as i32)).min(i32::MAX.into()) / 4.0)?;
        let factor = Multiplier { shift: quarter.shift - 2, ..quarter };
        match factor.shift <= 31 && factor.fraction > 0 {
            true => Ok(Self { factor, radius: (31 << fraction_bits) >> (31 - factor.shift) }),
            false => Err(Fault::invalid("its beta or its scale is out of range")),
        }
    }

    fn of<'b>(&self, distance: Value<'b>) -> Value<'b> {
        fixed::product(
            -distance.min(self.radius) << (31 - self.factor.shift),
            distance.constant(self.factor.fraction),
        )
    }

    /// The exponentials, with no whole bits, and the sum of each row.
    fn powers<'b>(&self, rows: &Rows<'b>) -> Result<[Tensor<'b>; 2]> {
        let table = rows.x.builder().words(0..256).map(|distance| {
            distance
                .is(Compare::LessOrEqual, self.radius)
                .select(fixed::exponential(self.of(distance), EXPONENT_BITS), 0)
        });
        let powers = rows.powers(|x, largest| table.at(&[largest.to(Dtype::I32) - x.to(Dtype::I32)]));
        Ok([
            powers,
            saturated_sum(powers, 1 << (31 - SUM_BITS), |power| ((power >> (SUM_BITS - 1)) + 1) >> 1)?,
        ])
    }
}

/// Of int8, to a result of the type `stored` that covers 0 to 1.
pub fn int8(x: Tensor, step: f64, stored: Dtype) -> Result<Tensor> {
    let (rows, y) = (Rows::new(x)?, Affine { scale: 1.0, zero_point: stored.limits()[0], stored });
    let [powers, sums] = Exponents::new(step)?.powers(&rows)?;
    let inverses = sums.map(|sum| fixed::inverse(sum)[0]);
    let shifters = sums
        .map(|sum| shifter(-sum.apply(Function::LeadingZeros) + (31 + SUM_BITS - i64::from(stored.bits()))));
    let shares = rows.map(powers, &[inverses, shifters], |it| {
        y.store(saturated_product(saturated_product(it[0], it[1]), it[2]))
    });
    Ok(shares.reshape(&rows.shape))
}

/// The logarithm of a softmax of int8, as int8 that covers -16 to 0.
pub fn int8_logarithm(x: Tensor, step: f64) -> Result<Tensor> {
    let (rows, exponents) = (Rows::new(x)?, Exponents::new(step)?);
    let Multiplier { fraction, shift } = exponents.factor;
    let backwards = Multiplier::new(2f64.powi(shift as i32) / fraction as f64)?;
    let logarithms = exponents.powers(&rows)?[1].map(fixed::logarithm);
    let y = Affine { scale: 1.0 / 16.0, zero_point: 127, stored: Dtype::I8 };
    let reaches = logarithms.map(|it| (-backwards.apply(it + i64::from(i32::MIN))).min(exponents.radius + 1));
    let results = rows.map(rows.x, &[rows.largest, logarithms, reaches], |it| {
        let distance = it[1].to(Dtype::I32) - it[0].to(Dtype::I32);
        let exact = exponents.of(distance) - it[2];
        distance.is(Compare::Less, it[3]).select(y.store((((exact + (exact >> 31)) >> 21) + 1) >> 1), -128)
    });
    Ok(results.reshape(&rows.shape))
}

/// Of int16, to int16 with 15 fractional bits.
pub fn int16(x: Tensor, step: f64) -> Result<Tensor> {
    let (builder, rows) = (x.builder(), Rows::new(x)?);
    let covering = |width: f32, zero: i16| Affine {
        scale: width / 65535.0,
        zero_point: zero.into(),
        stored: Dtype::I16,
    };
    // The table of exp covers -10 to 0, and that of the reciprocal 1 to 2.
    let exp =
        Interpolated::new(builder, [covering(10.0, i16::MAX), covering(2.0, 0)], |x| x.apply(Function::Exp));
    let inverse =
        Interpolated::new(builder, [covering(1.0, i16::MIN), covering(2.0, 0)], |x| x.constant(1) / (x + 1));
    let factor = Multiplier::new(step / (10.0 / 65535.0))?;
    let powers = rows.powers(|x, largest| {
        exp.at(factor.apply(x.to(Dtype::I32) - largest.to(Dtype::I32)) + 65535).to(Dtype::I16)
    });
    let sums = saturated_sum(powers, i16::MAX as usize, |it| it.to(Dtype::I32))?;
    let inverses = sums.map(|sum| {
        let normal = (((sum << (sum.apply(Function::LeadingZeros) - 1)) >> 13) + 1) >> 1;
        inverse.at(normal - (1 << 16))
    });
    let shifters = sums.map(|sum| shifter(-sum.apply(Function::LeadingZeros) + 31));
    let shares = rows.map(powers, &[inverses, shifters], |it| {
        saturated_product(it[0].to(Dtype::I32) * it[1], it[2]).clamp(Dtype::I16.limits()).to(Dtype::I16)
    });
    Ok(shares.reshape(&rows.shape))
}
