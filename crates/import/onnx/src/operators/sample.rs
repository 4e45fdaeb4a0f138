//! `GridSample`, which reads its input at places that are data.

use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Value};

use super::resize::cubic;
use crate::import::{Call, NodeValue};

/// Each result has a term for each pixel that it takes.
const MAX_TAPS: usize = 64;

#[derive(Clone, Copy)]
struct Sampling {
    mode: &'static str,
    padding: &'static str,
    aligns_corners: bool,
}

/// A pixel along one dimension.
#[derive(Clone, Copy)]
struct Tap<'b> {
    /// It lies inside the input.
    index: Value<'b>,
    weight: Value<'b>,
    counts: Value<'b>,
}

impl Sampling {
    /// Where a place is that the padding stands for.
    fn padded<'b>(self, place: Value<'b>, length: usize) -> Value<'b> {
        let last = length as f32 - 1.0;
        let (low, span) = if self.aligns_corners { (0.0, last) } else { (-0.5, last + 1.0) };
        match self.padding {
            "zeros" => place,
            "reflection" if span > 0.0 => {
                let distance = (place - low).abs();
                let within = distance - (distance / (2.0 * span)).apply(Function::Floor) * (2.0 * span);
                (-(within - span).abs() + (span + low)).max_number(0).min_number(last)
            }
            _ => place.max_number(0).min_number(last),
        }
    }

    /// `coordinate` is -1 to 1 over the input.
    fn taps<'b>(self, coordinate: Value<'b>, length: usize) -> Vec<Tap<'b>> {
        let last = length as f32 - 1.0;
        let place = if self.aligns_corners {
            (coordinate + 1) / 2 * last
        } else {
            ((coordinate + 1) * (last + 1.0) - 1) / 2
        };
        let place = if self.mode.ends_with("cubic") { place } else { self.padded(place, length) };
        let tap = |pixel: Value<'b>, weight| {
            let pixel = if self.mode.ends_with("cubic") { self.padded(pixel, length) } else { pixel };
            let near = pixel.max_number(0).min_number(last);
            Tap { index: near.to(Dtype::I32), weight, counts: near.is(Compare::Equal, pixel) }
        };
        let floor = place.apply(Function::Floor);
        match self.mode {
            "nearest" => vec![tap(place.apply(Function::RoundEven), place.constant(1))],
            "linear" | "bilinear" => vec![tap(floor, floor - place + 1), tap(floor + 1, place - floor)],
            _ => (-1..3)
                .map(|offset| tap(floor + offset, cubic((floor - place + offset).abs(), -0.75)))
                .collect(),
        }
    }
}

pub fn grid<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let sampling = Sampling {
        mode: call.word("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?,
        padding: call.word("padding_mode", &["zeros", "border", "reflection"])?,
        aligns_corners: call.flag("align_corners", false),
    };
    let (input, grid, builder) = (call.input(0)?, call.input(1)?.floats()?, call.builder);
    let (x, shape, places) = (input.floats()?, input.shape(), grid.shape());
    let (&[batch, channels, ref sides @ ..], &[_, ref positions @ .., depth]) = (&shape[..], &places[..])
    else {
        return Err(Fault::Shapes);
    };
    if positions.len() != sides.len() || depth != sides.len() {
        return Err(Fault::Shapes);
    } else if (if sampling.mode.ends_with("cubic") { 4usize } else { 2 }).saturating_pow(depth as u32)
        > MAX_TAPS
    {
        return Err(Fault::unsupported(format!("it has {depth} spatial dimensions")));
    }
    // The grid has the last dimension's coordinate first.
    let coordinates: Vec<_> = (0..depth)
        .rev()
        .map(|it| grid.pick(depth + 1, it).along([0].into_iter().chain(2..depth + 2)))
        .collect();
    Ok(input.like(builder.generate(&coordinates, &[&[batch, channels], positions].concat(), |coordinates| {
        let first = (
            vec![builder.position(0), builder.position(1)],
            builder.float(1.0),
            builder.integer(Dtype::I1, 1),
        );
        let terms = coordinates.iter().zip(sides).fold(vec![first], |terms, (&coordinate, &side)| {
            let taps = sampling.taps(coordinate, side);
            let with = |(point, weight, counts): &(Vec<Value<'b>>, Value<'b>, Value<'b>), tap: &Tap<'b>| {
                ([&point[..], &[tap.index]].concat(), tap.weight * *weight, tap.counts & *counts)
            };
            terms.iter().flat_map(|term| taps.iter().map(move |tap| with(term, tap))).collect()
        });
        terms.iter().fold(builder.float(0.0), |sum, (point, weight, counts)| {
            sum + counts.select(x.at(point) * *weight, 0)
        })
    })))
}
