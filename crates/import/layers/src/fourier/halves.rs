//! Between the spectrum of `2n` reals and that of the `n` complex numbers that their pairs are.
//!
//! In both directions, bins `k` and `n - k` of one come from the same two bins of the other.

use std::f64::consts::PI;

use super::arithmetic::{Arithmetic, Direction, product_factor};
use crate::{Compare, Dtype, Result, Tensor, Value};

/// Forward from `[2, rows, n]` to `[2, rows, n + 1]`, or else back.
pub fn combine<'b>(arithmetic: Arithmetic<'b>, x: Tensor<'b>) -> Result<Tensor<'b>> {
    let (builder, [_, rows, given]) = (arithmetic.builder, x.dimensions()?);
    let is_forward = arithmetic.direction == Direction::Forward;
    let (n, bins) = if is_forward { (given, given + 1) } else { (given - 1, given - 1) };
    let root = |bin: usize| arithmetic.phasor(PI * (bin.min(n - bin) as f64 / n as f64 + 0.5));
    let factors = [0, 1].map(|from| {
        arithmetic.table(&[2, bins], |[to, bin]| -product_factor(root(bin), [to, from])).along([0, 2])
    });
    let shrink = |it| arithmetic.shrink(it, 2);
    // C adds two int16 as int32.
    let wide = |it: Value<'b>| if it.is_float() { it } else { it.to(Dtype::I32) };
    Ok(builder.generate(&factors, &[2, rows, bins], |factors| {
        let [part, row, bin] = [0, 1, 2].map(|axis| builder.position(axis));
        let (near, far) = (bin.min(-bin + n as i64), bin.max(-bin + n as i64));
        let (is_real, is_lower) = (part.is(Compare::Equal, 0), bin.is(Compare::Less, far));
        let read = |bin| [0, 1].map(|part| x.at(&[row.constant(part), row, bin]));
        let (first, second) = (read(near), read(far.min(given as i64 - 1)));
        let (a, b) = (first.map(shrink), [second[0], -second[1]].map(shrink));

        let even = wide(is_real.select(a[0] + b[0], a[1] + b[1]));
        let odd = wide(arithmetic.dot(&[[a[0] - b[0], factors[0]], [a[1] - b[1], factors[1]]]));
        let sum = is_lower.select(even + odd, is_real.select(even - odd, odd - even));
        // The bins at both ends of a real spectrum are real, and share the first of the other.
        let (inside, end) = match is_forward {
            true => (
                if sum.is_float() { sum * 0.5 } else { sum >> 1 },
                is_real.select(is_lower.select(a[0] + a[1], a[0] - a[1]), 0),
            ),
            false => (sum, shrink(is_real.select(first[0] + second[0], first[0] - second[0]))),
        };
        near.is(Compare::Equal, 0).select(end, inside.to(arithmetic.element))
    }))
}
