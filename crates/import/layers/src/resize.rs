//! Resizes of `[batch, height, width, channels]`.

use crate::{Compare, Fault, Indexed, Result, Scalar, Tensor, Value};

/// A resize has a table as long as each side of its result.
const MAX_SIDE: usize = 1 << 16;

/// The fractional bits of a position between pixels, in integers.
const BITS: i64 = 10;

/// The sides of the result, and how its pixels lie on those of the input.
#[derive(Clone, Copy)]
pub struct Resize {
    pub sides: [usize; 2],
    pub align_corners: bool,
    pub half_pixel_centers: bool,
}

/// One dimension: the input's size, and the distances in the input and in the result that are mapped onto each other.
struct Axis {
    size: i64,
    spans: [i64; 2],
}

impl Resize {
    pub fn nearest<'b>(self, x: Tensor<'b>) -> Result<Tensor<'b>> {
        let (builder, (shape, axes)) = (x.builder(), self.over(x)?);
        let sources = [0, 1].map(|axis| {
            let Axis { size, spans: [distance, steps] } = axes[axis];
            let source = |index: usize| {
                let centre = index as f32 + if self.half_pixel_centers { 0.5 } else { 0.0 };
                let place = centre * (distance as f32 / steps as f32);
                (if self.align_corners { place.round() } else { place.floor() } as i64).min(size - 1)
            };
            (0..self.sides[axis]).map(source).collect::<Vec<_>>()
        });
        let [height, width] = axes.map(|axis| axis.size as usize);
        let repeats = |size: usize, sources: &[i64]| {
            let times = Some(sources.len() / size).filter(|times| times * size == sources.len())?;
            sources.iter().enumerate().all(|(index, &it)| it as usize == index / times).then_some(times)
        };
        if let Some((down, across)) = repeats(height, &sources[0]).zip(repeats(width, &sources[1])) {
            let blocks = [shape[0], height, down, width, across, shape[3]];
            return Ok(builder.generate(&[x.along([0, 1, 3, 5])], &blocks, |pixel| pixel[0]).reshape(&shape));
        }
        let tables = [0, 1].map(|axis| builder.words(sources[axis].iter().copied()).along([axis + 1]));
        Ok(builder.generate(&tables, &shape, |at| pixel(x, at[0], at[1])))
    }

    /// In floats, to which `load` converts each pixel. `finish` gets each result.
    pub fn bilinear<'b>(
        self,
        x: Tensor<'b>,
        load: impl Fn(Value<'b>) -> Value<'b>,
        finish: impl Fn(Value<'b>) -> Value<'b>,
    ) -> Result<Tensor<'b>> {
        let (builder, (shape, axes)) = (x.builder(), self.over(x)?);
        let tables = [0, 1].map(|axis| {
            let Axis { size, spans: [distance, steps] } = axes[axis];
            let (step, half) =
                (distance as f32 / steps as f32, if self.half_pixel_centers { 0.5 } else { 0.0 });
            let places = || (0..self.sides[axis]).map(|index| (index as f32 + half) * step - half);
            let pixel = |place: f32| (place as i64).clamp(0, size - 1);
            let weights: Vec<_> = places().map(|place| place - pixel(place.floor()) as f32).collect();
            let [before, after] =
                [f32::floor, f32::ceil].map(|round| builder.words(places().map(round).map(pixel)));
            [before, after, builder.floats(&[weights.len()], &weights)].map(|table| table.along([axis + 1]))
        });
        Ok(blend(x, tables, &shape, |[[a, b], [c, d]], [down, across]| {
            let [up, back] = [down, across].map(|weight| -weight + 1);
            finish(
                load(a) * up * back + load(c) * down * back + load(b) * up * across + load(d) * down * across,
            )
        }))
    }

    /// In integers, with positions of ten fractional bits. Halves go away from zero.
    pub fn bilinear_integers<'b>(self, x: Tensor<'b>) -> Result<Tensor<'b>> {
        let (builder, (shape, axes)) = (x.builder(), self.over(x)?);
        let tables = [0, 1].map(|axis| {
            let Axis { size, spans: [distance, steps] } = axes[axis];
            let step = ((distance << BITS) + steps / 2) / steps.max(1);
            let start = if self.half_pixel_centers { step / 2 - (1 << (BITS - 1)) } else { 0 };
            let pixel = |place: i64| (place / (1 << BITS)).clamp(0, size - 1);
            let columns: [&dyn Fn(i64) -> i64; 3] =
                [&pixel, &|place| pixel(place + (1 << BITS) - 1), &|place| place - (pixel(place) << BITS)];
            let places = || (0..self.sides[axis] as i64).map(|index| start + index * step);
            columns.map(|column| builder.words(places().map(column)).along([axis + 1]))
        });
        let wide = if x.element() == Scalar::I8 { Scalar::I32 } else { Scalar::I64 };
        Ok(blend(x, tables, &shape, |pixels, [down, across]| {
            let between =
                |[before, after]: [Value<'b>; 2], weight| (before << BITS) + (after - before) * weight;
            let lines = pixels.map(|line| between(line.map(|it| it.to(Scalar::I32)), across).to(wide));
            let sum = between(lines, down.to(wide));
            let size = ((sum.abs() + (1 << (2 * BITS - 1))) >> (2 * BITS)).to(Scalar::I32);
            sum.is(Compare::Less, 0).select(-size, size).to(x.element())
        }))
    }

    /// The shape of the result, and the two dimensions that change.
    fn over(self, x: Tensor) -> Result<([usize; 4], [Axis; 2])> {
        let [batch, height, width, channels] = x.dimensions()?;
        if height == 0 || width == 0 || self.sides.contains(&0) {
            return Err(Fault::Shapes);
        }
        if self.sides.iter().any(|&side| side > MAX_SIDE) {
            return Err(Fault::unsupported(format!("its result has a side of more than {MAX_SIDE}")));
        }
        let axis = |from: usize, to: usize| Axis {
            size: from as i64,
            spans: [from, to].map(|size| size as i64 - i64::from(self.align_corners && to > 1)),
        };
        Ok((
            [batch, self.sides[0], self.sides[1], channels],
            [axis(height, self.sides[0]), axis(width, self.sides[1])],
        ))
    }
}

fn pixel<'b>(x: Tensor<'b>, row: Value<'b>, column: Value<'b>) -> Value<'b> {
    x.at(&[x.builder().position(0), row, column, x.builder().position(3)])
}

/// `tables` have, for each dimension, the pixel before, the pixel after and the weight of the latter. `body` takes the
/// four pixels by rows, and the two weights.
fn blend<'b>(
    x: Tensor<'b>,
    tables: [[Indexed<'b>; 3]; 2],
    shape: &[usize],
    body: impl Fn([[Value<'b>; 2]; 2], [Value<'b>; 2]) -> Value<'b>,
) -> Tensor<'b> {
    x.builder().generate(tables.as_flattened(), shape, |it| {
        body([0, 1].map(|row| [3, 4].map(|column| pixel(x, it[row], it[column]))), [it[2], it[5]])
    })
}
