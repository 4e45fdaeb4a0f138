//! The numbers of one transform: floats, or fractions with kissfft's roundings.

use std::f64::consts::PI;

use super::MAX_LENGTH;
use crate::{Builder, Dtype, Fault, Result, Tensor, Value, count};

/// What an entry takes while its table is made.
const BYTES_PER_ENTRY: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Inverse,
}

#[derive(Clone, Copy)]
pub struct Arithmetic<'b> {
    pub builder: &'b Builder,
    pub element: Dtype,
    pub direction: Direction,
}

impl<'b> Arithmetic<'b> {
    pub fn new(x: Tensor<'b>, direction: Direction, length: usize) -> Result<Self> {
        if !(1..=MAX_LENGTH).contains(&length) {
            let cause = format!("its FFT has the length {length}, which must be from 1 to {MAX_LENGTH}");
            return Err(Fault::unsupported(cause));
        }
        match x.element() {
            element @ (Dtype::F32 | Dtype::I16 | Dtype::I32) => {
                Ok(Self { builder: x.builder(), element, direction })
            }
            _ => Err(Fault::Types),
        }
    }

    pub fn is_float(self) -> bool {
        self.element == Dtype::F32
    }

    /// What stands for 1. No integer holds it, but one holds its negative, so factors are kept negated.
    pub fn one(self) -> f64 {
        if self.is_float() { 1.0 } else { self.largest() as f64 + 1.0 }
    }

    fn largest(self) -> i64 {
        self.element.limits()[1]
    }

    /// The point of the unit circle at `angle`, in the sense of an inverse transform.
    pub fn phasor(self, angle: f64) -> [f64; 2] {
        let angle = if self.direction == Direction::Forward { -angle } else { angle };
        let stored = |it: f64| if self.is_float() { it } else { (0.5 + self.largest() as f64 * it).floor() };
        [angle.cos(), angle.sin()].map(stored)
    }

    /// A power of the root of unity of this `order`.
    pub fn root(self, power: usize, order: usize) -> [f64; 2] {
        self.phasor(2.0 * PI * power as f64 / order as f64)
    }

    /// A constant with `entry` at each index.
    pub fn table<const N: usize>(self, shape: &[usize; N], entry: impl Fn([usize; N]) -> f64) -> Tensor<'b> {
        if !self.builder.spend(count(shape) * BYTES_PER_ENTRY) {
            return self.builder.zeros(shape, self.element);
        }
        let index =
            |place: usize| std::array::from_fn(|axis| place / count(&shape[axis + 1..]) % shape[axis]);
        let entries = (0..count(shape)).map(index).map(entry);
        match self.is_float() {
            true => self.builder.floats(shape, &entries.map(|it| it as f32).collect::<Vec<_>>()),
            false => {
                self.builder.integers(shape, self.element, &entries.map(|it| it as i64).collect::<Vec<_>>())
            }
        }
    }

    /// The sum of products of a number and a negated factor, rounded once.
    pub fn dot(self, terms: &[[Value<'b>; 2]]) -> Value<'b> {
        let wide = match self.element {
            Dtype::I16 => Dtype::I32,
            Dtype::I32 => Dtype::I64,
            float => float,
        };
        let half = self.builder.integer(wide, self.one() as i64 / 2);
        let sum = terms.iter().fold(half, |sum, [x, factor]| sum - x.to(wide) * factor.to(wide));
        if self.is_float() { sum } else { (sum >> i64::from(self.element.bits() - 1)).to(self.element) }
    }

    /// Makes room in an integer for a sum of this many `terms`.
    pub fn shrink(self, x: Value<'b>, terms: usize) -> Value<'b> {
        if self.is_float() { x } else { self.dot(&[[x, x.constant(-self.largest() / terms as i64)]]) }
    }
}

/// The factor of the part `from` of a number, in the part `to` of its product with `by`.
pub fn product_factor(by: [f64; 2], [to, from]: [usize; 2]) -> f64 {
    if to < from { -by[1] } else { by[to ^ from] }
}
