//! Resizes of `[batch, height, width, channels]`.

use crate::reduce::index_by_keys;
use crate::{Dtype, Fault, Indexed, Result, Tensor, Value};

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

/// For each position along one side of the result: the pixels before and after it, and the weight of the latter.
struct Taps<T> {
    pixels: Vec<[i64; 2]>,
    weights: Vec<T>,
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

    pub fn bilinear<'b>(self, x: Tensor<'b>) -> Result<Tensor<'b>> {
        self.in_floats(x, |x| x, |y| y)
    }

    /// Of uint8 that is held as int8. The arithmetic is that of floats, and halves go up.
    pub fn bilinear_unsigned<'b>(self, x: Tensor<'b>) -> Result<Tensor<'b>> {
        let finish = |y: Value<'b>| ((y + 0.5).to(Dtype::I32) - 128).to(Dtype::I8);
        self.in_floats(x, |x| (x ^ -128).unsigned_to(Dtype::F32), finish)
    }

    /// The same in integers, if that is exact.
    pub fn blend_unsigned<'b>(self, x: Tensor<'b>) -> Result<Option<Blend<'b>>> {
        /// With weights of no more fractional bits, no float is rounded.
        const EXACT_BITS: i64 = 7;
        let scaled = |taps: Taps<f32>| {
            let whole = |weight: f32| Some(weight * (1 << EXACT_BITS) as f32).filter(|it| it.fract() == 0.0);
            let weights =
                taps.weights.into_iter().map(|it| Some(whole(it)? as i64)).collect::<Option<_>>()?;
            Some(Taps { pixels: taps.pixels, weights })
        };
        let [down, across] = self.float_taps(x)?.map(scaled);
        Ok(down.zip(across).map(|taps| Blend::new(x, taps.into(), EXACT_BITS, false)))
    }

    /// In integers, with positions of ten fractional bits. Halves go away from zero.
    pub fn blend<'b>(self, x: Tensor<'b>) -> Result<Blend<'b>> {
        let (_, axes) = self.over(x)?;
        let taps = [0, 1].map(|axis| {
            let Axis { size, spans: [distance, steps] } = axes[axis];
            let step = ((distance << BITS) + steps / 2) / steps.max(1);
            let start = if self.half_pixel_centers { step / 2 - (1 << (BITS - 1)) } else { 0 };
            let pixel = |place: i64| (place / (1 << BITS)).clamp(0, size - 1);
            let places = || (0..self.sides[axis] as i64).map(|index| start + index * step);
            let pixels: Vec<_> =
                places().map(|place| [pixel(place), pixel(place + (1 << BITS) - 1)]).collect();
            Taps { weights: places().map(|place| place - (pixel(place) << BITS)).collect(), pixels }
        });
        Ok(Blend::new(x, taps, BITS, true))
    }

    /// `load` converts each pixel to a float, and `finish` gets each result.
    fn in_floats<'b>(
        self,
        x: Tensor<'b>,
        load: impl Fn(Value<'b>) -> Value<'b>,
        finish: impl Fn(Value<'b>) -> Value<'b>,
    ) -> Result<Tensor<'b>> {
        let taps = self.float_taps(x)?;
        let weights = taps.each_ref().map(|it| x.builder().floats(&[it.weights.len()], &it.weights));
        let stays = |axis: usize| {
            taps[axis].pixels.iter().copied().eq((0..x.shape()[axis + 1] as i64).map(|it| [it; 2]))
        };
        if stays(0) && stays(1) {
            return Ok(x);
        }
        Ok(x.builder().generate(&tables(&taps, weights), &shape(x, &taps), |entries| {
            let ([[a, b], [c, d]], [down, across]) = corners(entries, |row, column| pixel(x, row, column));
            let [up, back] = [down, across].map(|weight| -weight + 1);
            finish(
                load(a) * up * back + load(c) * down * back + load(b) * up * across + load(d) * down * across,
            )
        }))
    }

    fn float_taps(self, x: Tensor) -> Result<[Taps<f32>; 2]> {
        let (_, axes) = self.over(x)?;
        Ok([0, 1].map(|axis| {
            let Axis { size, spans: [distance, steps] } = axes[axis];
            let (step, half) =
                (distance as f32 / steps as f32, if self.half_pixel_centers { 0.5 } else { 0.0 });
            let places = || (0..self.sides[axis]).map(|index| (index as f32 + half) * step - half);
            let pixel = |place: f32| (place as i64).clamp(0, size - 1);
            Taps {
                pixels: places().map(|place| [place.floor(), place.ceil()].map(pixel)).collect(),
                weights: places().map(|place| place - pixel(place.floor()) as f32).collect(),
            }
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

/// A bilinear resize in integers.
pub struct Blend<'b> {
    x: Tensor<'b>,
    taps: [Taps<i64>; 2],
    /// The fractional bits of the weights along each side.
    bits: [i64; 2],
    /// Whether halves go away from zero, rather than up.
    is_symmetric: bool,
}

impl<'b> Blend<'b> {
    fn new(x: Tensor<'b>, mut taps: [Taps<i64>; 2], bits: i64, is_symmetric: bool) -> Self {
        let bits = [0, 1].map(|axis| {
            let (Taps { pixels, weights }, last) = (&mut taps[axis], x.shape()[axis + 1] as i64 - 1);
            // A pixel with no weight may be any, and tuned code is fastest if it is always the next.
            for ([before, after], weight) in pixels.iter_mut().zip(&mut *weights) {
                (*weight, *after) = (if before == after { 0 } else { *weight }, last.min(*before + 1));
            }
            // The weights of the usual factors have few bits, and then all the arithmetic is in narrow lanes.
            let spare = weights.iter().fold(1 << bits, |all, it| all | it).trailing_zeros();
            weights.iter_mut().for_each(|it| *it >>= spare);
            bits - i64::from(spare)
        });
        Self { x, taps, bits, is_symmetric }
    }

    pub fn pixels(&self) -> Tensor<'b> {
        let stays = |axis: usize| {
            self.taps[axis].pixels.iter().map(|it| it[0]).eq(0..self.x.shape()[axis + 1] as i64)
        };
        if self.bits == [0; 2] && stays(0) && stays(1) {
            return self.x;
        }
        self.x.builder().generate(&self.tables(), &shape(self.x, &self.taps), |it| {
            self.element(corners(it, |row, column| pixel(self.x, row, column)))
        })
    }

    /// For each of the [`Self::pixels`], which are never stored, its first largest channel or its first least.
    ///
    /// `None` unless it enlarges by whole factors, since any other is faster in two passes.
    pub fn extreme_channels(&self, largest: bool) -> Option<Tensor<'b>> {
        let is_even = |taps: &Taps<i64>| {
            let lengths: Vec<usize> = taps.pixels.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
            matches!(lengths[..], [_, ref inner @ .., _] if inner.first().is_some_and(|&first| first > 1 && inner.iter().all(|&it| it == first)))
        };
        let [ref pixels @ .., channels] =
            Some(shape(self.x, &self.taps)).filter(|_| self.taps.iter().all(is_even))?;
        // With its columns last, vectors run along those.
        let (builder, turned) = (self.x.builder(), self.x.transpose(&[0, 1, 3, 2]).stored());
        index_by_keys(&self.tables(), (pixels, channels), turned.element(), largest, |it| {
            self.element(corners(it, |row, column| {
                turned.at(&[builder.position(0), row, builder.position(3), column])
            }))
        })
    }

    fn tables(&self) -> Vec<Indexed<'b>> {
        tables(&self.taps, self.taps.each_ref().map(|it| self.x.builder().words(it.weights.iter().copied())))
    }

    fn element(&self, ([[a, b], [c, d]], [down, across]): Corners<'b>) -> Value<'b> {
        let (element, [down_bits, across_bits]) = (self.x.element(), self.bits);
        let between = |pair: [Value<'b>; 2], weight: Value<'b>, own_bits: i64, bits: i64| {
            let holds = |it: &Dtype| i64::from(element.bits()) + bits <= it.bits().into();
            let wide = [Dtype::I16, Dtype::I32].into_iter().find(holds).unwrap_or(Dtype::I64);
            pair[0].to(wide) * (-weight + (1 << own_bits)).to(wide) + pair[1].to(wide) * weight.to(wide)
        };
        let (columns, bits) =
            ([[a, c], [b, d]].map(|it| between(it, down, down_bits, down_bits)), down_bits + across_bits);
        let sum = between(columns, across, across_bits, bits);
        let nudged = if self.is_symmetric { sum + (sum >> i64::from(sum.element().bits() - 1)) } else { sum };
        if bits == 0 { sum } else { (nudged + (1 << (bits - 1))) >> bits }.to(element)
    }
}

fn shape<T>(x: Tensor, [down, across]: &[Taps<T>; 2]) -> [usize; 4] {
    [x.shape()[0], down.pixels.len(), across.pixels.len(), x.shape()[3]]
}

/// For each side: the pixel before, the pixel after and the weight of the latter.
fn tables<'b, T>(taps: &[Taps<T>; 2], weights: [Tensor<'b>; 2]) -> Vec<Indexed<'b>> {
    let along = |axis: usize| {
        let [before, after] =
            [0, 1].map(|side| weights[0].builder().words(taps[axis].pixels.iter().map(|it| it[side])));
        [before, after, weights[axis]].map(|table| table.along([axis + 1]))
    };
    (0..2).flat_map(along).collect()
}

/// The four pixels by rows, and the two weights.
type Corners<'b> = ([[Value<'b>; 2]; 2], [Value<'b>; 2]);

/// From an entry of each of the [`tables`], and the `pixel` at a row and a column.
fn corners<'b>(entries: &[Value<'b>], pixel: impl Fn(Value<'b>, Value<'b>) -> Value<'b>) -> Corners<'b> {
    ([0, 1].map(|row| [3, 4].map(|column| pixel(entries[row], entries[column]))), [entries[2], entries[5]])
}
