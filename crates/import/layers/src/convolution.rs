//! Convolutions of `[batch, ..spatial, channels]` with weights of `[units, ..taps, depth]`.
//!
//! There may be any number of spatial dimensions: with none, it is a dense layer. The channels are in as many groups
//! as the weights' depth goes into them, and so are the units: with a depth of 1, it is depthwise.

use crate::fixed::{Affine, Multiplier, Rounding, scale, scale_long};
use crate::matmul::contract;
use crate::window::{self, Slide};
use crate::{Dtype, Fault, Result, Run, Tensor, Value, count};

/// Weights, with what turns the sum of each unit into its result.
#[derive(Clone)]
pub struct Filter<'b> {
    pub weights: Tensor<'b>,
    /// One for each unit, or one for all.
    pub biases: Tensor<'b>,
    /// `None` for floats.
    pub quantized: Option<Quantized>,
}

#[derive(Clone)]
pub struct Quantized {
    /// Of the input and of the weights.
    pub zero_points: [i64; 2],
    /// One for each unit, or one for all.
    pub multipliers: Vec<Multiplier>,
    pub arithmetic: Arithmetic,
}

/// How the reference sums and requantises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    /// In 32 bits.
    Narrow(Rounding),
    /// In 64 bits, and then rounding once with a short multiplier.
    Wide,
    /// In 32 bits, with no multipliers: the results are the sums.
    Sums,
}

/// What becomes of each result: of a float, or of a count of steps from zero in an i32.
pub type Finish<'a, 'b> = &'a dyn Fn(Value<'b>) -> Value<'b>;

/// How a transposed convolution's result is made of its phases, down and across.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Phases {
    /// Those of the convolution from the result to the input.
    pub slides: [Slide; 2],
    pub sides: [usize; 2],
}

impl Phases {
    /// That of the result. `blocks` has the phases in its channels, and lacks rows if the result is a line.
    pub fn shape(self, blocks: &[usize]) -> Vec<usize> {
        let &[batch, ref sides @ .., channels] = blocks else { return blocks.to_vec() };
        let units = channels / count(&self.slides.map(|it| it.stride));
        [&[batch], &self.sides[2usize.saturating_sub(sides.len())..], &[units]].concat()
    }

    pub fn interleaved(self, blocks: Tensor<'_>) -> Tensor<'_> {
        let &[batch, height, width, channels] = &blocks.shape()[..] else {
            return if blocks.rank() == 3 { self.interleaved(blocks.expand(1)).pick(1, 0) } else { blocks };
        };
        let [down, across] = self.slides.map(|it| it.stride);
        let units = channels / count(&[down, across]);
        // IREE would move the requantisation behind the transposition, and so store the sums.
        let blocks = blocks.stored().reshape(&[batch, height, width, down, across, units]);
        let whole =
            blocks.transpose(&[0, 1, 3, 2, 4, 5]).reshape(&[batch, height * down, width * across, units]);
        (0..2).fold(whole, |it, axis| {
            it.slice_along(axis + 1, Run::new(self.slides[axis].before, self.sides[axis]))
        })
    }
}

/// The sums of products over a padded `x`, in f32 or in i32.
fn sums<'b>(
    x: Tensor<'b>,
    weights: Tensor<'b>,
    slides: &[Slide],
    zero_points: [i64; 2],
) -> Result<Tensor<'b>> {
    let ((batch, sides, channels), (units, taps, depth)) =
        (window::split(x, slides)?, window::split(weights, slides)?);
    let groups = channels.checked_div(depth).filter(|&it| it > 0 && units % it == 0).ok_or(Fault::Shapes)?;
    // The loops are the batch, the positions, the group and its unit; then the taps and the depth. One with no
    // part is left out, so that no reshape stands between the sums and what follows them.
    let (has_groups, has_units) = (groups > 1, groups == 1 || units > groups);
    let has_depth = groups == 1 || depth > 1;
    let present = |items: &[(bool, usize)]| items.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>();
    let outer = present(&[(has_groups, groups), (has_units, units / groups)]);
    let shape = window::result_shape(batch, slides, &outer);
    let (first_tap, depth_loop) = (shape.len(), shape.len() + taps.len());
    let grouped = [&[batch], &sides[..], &present(&[(has_groups, groups), (has_depth, depth)])].concat();
    let channel_loops = present(&[(has_groups, slides.len() + 1), (has_depth, depth_loop)]);
    let x = window::windows(x.reshape(&grouped), slides, first_tap, &channel_loops);

    let inner = [taps.clone(), present(&[(has_depth, depth)])].concat();
    let (outer_loops, inner_loops) = (slides.len() + 1..first_tap, first_tap..first_tap + inner.len());
    let weights = match count(&taps) > 1 && weights.is_known() {
        // IREE's own code is better with the units last.
        true => {
            let turned = weights.reshape(&[units, count(&inner)]).transpose(&[1, 0]);
            turned.reshape(&[&inner[..], &outer].concat()).along(inner_loops.chain(outer_loops))
        }
        false => weights.reshape(&[&outer[..], &inner].concat()).along(outer_loops.chain(inner_loops)),
    };
    let sums = contract(x.0.builder(), [x, weights], [&shape, &inner], zero_points);
    Ok(sums.reshape(&window::result_shape(batch, slides, &[units])))
}

/// The sum of all that each window of a padded `x` holds, in all channels.
fn window_totals<'b>(x: Tensor<'b>, slides: &[Slide]) -> Result<Tensor<'b>> {
    let (builder, (batch, ..)) = (x.builder(), window::split(x, slides)?);
    let (rank, shape) = (x.rank(), window::result_shape(batch, slides, &[1]));
    let pixels = crate::reduce::sum(x, &[rank - 1], |it| it.to(Dtype::I32))?.expand(rank - 1);
    let input = window::windows(pixels, slides, rank, &[rank - 1]);
    Ok(builder.sum(&[input], [&shape, &window::sizes(slides)], Dtype::I32, |it| it[0]))
}

impl<'b> Filter<'b> {
    pub fn convolve(&self, x: Tensor<'b>, slides: &[Slide], finish: Finish<'_, 'b>) -> Result<Tensor<'b>> {
        let padding = self.quantized.as_ref().map_or(0, |it| it.zero_points[0]);
        let x = window::padded(x, slides, x.builder().integer(x.element(), padding))?;
        match &self.quantized {
            None => {
                let sums = sums(x, self.weights, slides, [0; 2])?;
                Ok(x.builder().map([sums, self.biases], |[sum, bias]| finish(sum + bias)))
            }
            Some(quantized) => self.convolve_integers(x, slides, quantized, finish),
        }
    }

    /// The transposed convolution: each pixel of `x` adds its multiple of the weights to the result.
    ///
    /// The results that are a stride apart take the same few taps. So each of those phases is a set of units of one
    /// plain convolution, and no zeros are multiplied. They are left for [`Phases::interleaved`].
    pub fn convolve_transposed(
        &self,
        x: Tensor<'b>,
        Phases { slides, sides }: Phases,
        finish: Finish<'_, 'b>,
    ) -> Result<Tensor<'b>> {
        let (builder, [units, _, _, depth]) = (x.builder(), self.weights.dimensions()?);
        x.dimensions::<4>()?;
        let [down, across] = slides.map(|it| it.stride);
        let [rows, columns] = slides.map(|it| it.size.div_ceil(it.stride));
        let zero = builder
            .integer(self.weights.element(), self.quantized.as_ref().map_or(0, |it| it.zero_points[1]));
        let [below, beside] = slides.map(|it| [0, it.size.next_multiple_of(it.stride) - it.size]);
        let taps = self.weights.pad(&[[0; 2], below, beside, [0; 2]], zero);
        let taps = taps.reshape(&[units, rows, down, columns, across, depth]).transpose(&[2, 4, 0, 1, 3, 5]);
        let weights =
            taps.reverse(3).reverse(4).reshape(&[count(&[down, across, units]), rows, columns, depth]);
        builder.check()?;
        let mut phases = Self { weights, ..self.clone() };
        if self.biases.count() > 1 {
            phases.biases = self.biases.tile(&[down * across]);
        }
        if let Some(quantized) = phases.quantized.as_mut().filter(|it| it.multipliers.len() > 1) {
            quantized.multipliers = quantized.multipliers.repeat(down * across);
        }
        let plain = [0, 1].map(|axis| {
            let (size, count) =
                ([rows, columns][axis], (slides[axis].before + sides[axis]).div_ceil(slides[axis].stride));
            Slide { size, stride: 1, dilation: 1, before: size - 1, count }
        });
        phases.convolve(x, &plain, finish)
    }

    fn convolve_integers(
        &self,
        x: Tensor<'b>,
        slides: &[Slide],
        quantized: &Quantized,
        finish: Finish<'_, 'b>,
    ) -> Result<Tensor<'b>> {
        let (builder, &Quantized { zero_points: [x_zero, zero], ref multipliers, arithmetic }) =
            (x.builder(), quantized);
        let wide = arithmetic == Arithmetic::Wide;
        let multipliers = || multipliers.iter().map(|it| if wide { it.shortened() } else { *it });
        let fractions = builder.words(multipliers().map(|it| it.fraction));
        let shifts = builder.words(multipliers().map(|it| it.shift)).to(Dtype::I8);
        let rounding = if let Arithmetic::Narrow(rounding) = arithmetic { rounding } else { Rounding::Once };
        let requantized = |sums, biases, totals, zero: i64| {
            if arithmetic == Arithmetic::Sums {
                return builder
                    .map([sums, biases, totals], |[sum, bias, total]| finish(sum - total * zero + bias));
            }
            builder.map([sums, biases, totals, fractions, shifts], |[sum, bias, total, fraction, shift]| {
                let sum = if zero == 0 { sum } else { sum - total * zero };
                finish(scale(sum + bias, fraction, shift, rounding))
            })
        };
        let none = builder.zeros(&[], Dtype::I32);
        let Some(units) = Units::of(self.weights, zero) else {
            if wide {
                return Err(Fault::unsupported(
                    "its activations are int16, and its weights are not constant",
                ));
            }
            let sums = sums(x, self.weights, slides, quantized.zero_points)?;
            return Ok(requantized(sums, self.biases.to(Dtype::I32), none, 0));
        };
        // The biases, with what `offset` on every input would add to the sums.
        let biases = |offset: i64| {
            let totals = builder.integers(&[units.totals.len()], Dtype::I64, &units.totals);
            builder.map([self.biases, totals], |[bias, total]| bias.to(Dtype::I64) + total * offset)
        };
        if wide && self.could_overflow(&units, quantized)? {
            // The input's two bytes are summed apart, and the lower one less 128, so that both are int8.
            let byte = |part: fn(Value<'b>) -> Value<'b>| {
                sums(x.map(|it| part(it).to(Dtype::I8)), self.weights, slides, [0; 2])
            };
            let (high, low, biases) = (byte(|it| it >> 8)?, byte(|it| (it & 255) - 128)?, biases(128));
            let [upper, lower] =
                [biases.map(|it| it >> 24), biases.map(|it| it & 0xff_ffff)].map(|it| it.to(Dtype::I32));
            return Ok(builder.map([high, low, upper, lower, fractions, shifts], |all| {
                let [high, low, upper, lower, fraction, shift] = all.map(|it| it.to(Dtype::I64));
                finish(scale_long((high << 8) + low + (upper << 24) + lower, fraction, shift))
            }));
        }
        let biases = biases(-x_zero).to(Dtype::I32);
        let is_grouped = x.shape().last() != self.weights.shape().last();
        if zero != 0 && !is_grouped && !units.fit_a_byte {
            // The matrix unit takes bytes, so the weights' zero point is made up for afterwards.
            return Ok(requantized(
                sums(x, self.weights, slides, [0; 2])?,
                biases,
                window_totals(x, slides)?,
                zero,
            ));
        }
        let narrow = if units.fit_a_byte { Dtype::I8 } else { Dtype::I16 };
        let weights = if zero == 0 {
            self.weights
        } else {
            self.weights.map(|it| (it.to(Dtype::I32) - zero).to(narrow))
        };
        Ok(requantized(sums(x, weights, slides, [0; 2])?, biases, none, 0))
    }

    /// Whether a sum of int16 inputs can really pass 32 bits.
    fn could_overflow(&self, units: &Units, quantized: &Quantized) -> Result<bool> {
        let biases =
            self.biases.integers().ok_or_else(|| Fault::unsupported("its int64 bias is not constant"))?;
        let is_in_range = quantized.zero_points == [0; 2]
            && units.sizes.iter().all(|size| size >> 24 == 0)
            && biases.iter().all(|bias| bias.unsigned_abs() >> 47 == 0)
            && quantized.multipliers.iter().all(|it| it.shift >= 24);
        if !is_in_range {
            return Err(Fault::invalid("its 16x8 arithmetic has a zero point, or is out of range"));
        }
        Ok(units
            .sizes
            .iter()
            .zip(biases.iter().cycle())
            .any(|(size, bias)| (size << 15) + bias.abs() > i32::MAX.into()))
    }
}

/// What the known weights of each unit come to, without their zero point.
struct Units {
    totals: Vec<i64>,
    /// The sums of their magnitudes.
    sizes: Vec<i64>,
    fit_a_byte: bool,
}

impl Units {
    fn of(weights: Tensor, zero_point: i64) -> Option<Self> {
        let (all, units) = (weights.integers()?, *weights.shape().first()?);
        let rows =
            || all.chunks((all.len() / units.max(1)).max(1)).map(|row| row.iter().map(|it| it - zero_point));
        Some(Self {
            totals: rows().map(Iterator::sum).collect(),
            sizes: rows().map(|row| row.map(i64::abs).sum()).collect(),
            fit_a_byte: rows().flatten().all(|it| i8::try_from(it).is_ok()),
        })
    }
}

/// A [`Finish`] that stores steps as `y`, between two real bounds.
pub fn store_bounded<'b>(y: Affine, bounds: [f32; 2]) -> impl Fn(Value<'b>) -> Value<'b> {
    move |steps| y.store_within(steps, y.limits(bounds))
}
