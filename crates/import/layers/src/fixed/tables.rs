//! Functions of 8-bit and 16-bit values as tables.

use super::Affine;
use crate::{Builder, Compare, Dtype, Tensor, Value};

/// Applies `function` to each int8 element by a table of its 256 results.
pub fn tabulated<'b>(x: Tensor<'b>, function: impl Fn(Value<'b>) -> Value<'b>) -> Tensor<'b> {
    let table = x.builder().integers(&[256], Dtype::I8, &Vec::from_iter(-128..128)).map(function);
    x.map(|element| table.at(&[element.to(Dtype::I32) + 128]))
}

/// The logistic function and tanh of int16, whose results have 15 fractional bits.
///
/// Both interpolate in tflite-micro's table of `sigmoid(i / 24)`. They take their argument in units of
/// 1 / (3 * 4096).
pub struct Sigmoid<'b>(Tensor<'b>);

impl<'b> Sigmoid<'b> {
    pub fn new(builder: &'b Builder) -> Self {
        let lines = include_str!("sigmoid.txt").lines().filter(|line| !line.starts_with('#'));
        let table: Vec<i64> = lines.flat_map(str::split_whitespace).flat_map(str::parse).collect();
        // An entry and the step to the next are packed, so that one look-up gives both.
        Self(builder.words(table.windows(2).map(|pair| pair[0] | (pair[1] - pair[0]) << 16).chain([0])))
    }

    pub fn logistic(&self, x: Value<'b>) -> Value<'b> {
        let y = self.interpolate(x, 9, 0x7fff << 10);
        (x.is(Compare::Less, 0).select(-y + ((1 << 25) - 1), y) + (1 << 9)) >> 10
    }

    pub fn tanh(&self, x: Value<'b>) -> Value<'b> {
        let y = self.interpolate(x, 8, 0xffff << 8) - (1 << 23);
        (x.is(Compare::Less, 0).select(-y - 1, y) + (1 << 7)) >> 8
    }

    /// The table at `|x|`, which has `bits` fractional bits. The result has as many more than the table.
    fn interpolate(&self, x: Value<'b>, bits: i64, beyond: i64) -> Value<'b> {
        let size = x.abs();
        let index = (size >> bits).clamp([0, 255]);
        let entry = self.0.at(&[index]);
        let between = ((entry & 0xffff) << bits) + (size & ((1 << bits) - 1)) * (entry >> 16);
        index.is(Compare::Less, 255).select(between, beyond)
    }
}

/// Any function from int16 to int16, as TFLite tabulates it: linear over each of 512 intervals.
pub struct Interpolated<'b>(Tensor<'b>);

impl<'b> Interpolated<'b> {
    const STEPS: usize = 512;

    /// Each entry is moved by half of the error in the middle of its interval, and is packed with its slope.
    pub fn new(builder: &'b Builder, [x, y]: [Affine; 2], function: impl Fn(Value<'b>) -> Value<'b>) -> Self {
        let span = |it: Affine| Dtype::I16.limits().map(|end| it.scale * (end - it.zero_point) as f32);
        let ([first, last], [low, high]) = (span(x), span(y));
        let step = (last - first) / Self::STEPS as f32;
        let starts = (0..Self::STEPS).map(|index| first + index as f32 * step);
        let points = starts.flat_map(|start| [start, start + step / 2.0, start + step]).chain([last]);
        let results = builder.floats(&[3 * Self::STEPS + 1], &points.collect::<Vec<_>>());
        let results = results.map(|it| function(it) * (65536.0 / (high - low))).floats().unwrap_or_default();
        let entry = |results: &[f32]| match *results {
            [start, middle, end] => {
                let error = ((end + start.round()) / 2.0).round() - middle.round();
                start.round() - (error / 2.0).round()
            }
            _ => results[0].round(),
        };
        let entries: Vec<_> = results.chunks(3).map(|it| i64::from(entry(it) as i16)).collect();
        Self(builder.words(entries.windows(2).map(|pair| pair[0] & 0xffff | (pair[1] - pair[0]) << 16)))
    }

    /// `position` counts from the least input.
    pub fn at(&self, position: Value<'b>) -> Value<'b> {
        let position = position.clamp([0, 65535]);
        let entry = self.0.at(&[position >> 7]);
        (entry << 16 >> 16) + (((entry >> 16) * (position & 127) + 64) >> 7)
    }
}
