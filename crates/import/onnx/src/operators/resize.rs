//! `Resize` and `Upsample`, as tables of the elements that each result takes.

use coralnpu_layers::resample::{self, Tap};
use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Value};

use super::shape::axes;
use crate::element::Element;
use crate::import::{Call, Form, NodeValue, map, size};

/// Of the entries of the tables of one dimension.
const MAX_TABLE: usize = 1 << 20;

/// One dimension. Its arithmetic is in f32, as onnxruntime's, which decides where a place is half-way.
#[derive(Clone)]
struct Axis {
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that is taken, from 0 to 1.
    region: [f32; 2],
}

impl Axis {
    fn stays(&self) -> bool {
        self.from == self.to && self.scale == 1.0 && self.region == [0.0, 1.0]
    }

    /// Where in the input each index of the result lies.
    fn places(&self, mode: &str) -> Vec<f32> {
        let (from, to, scale, [start, end]) = (self.from as f32, self.to as f32, self.scale, self.region);
        let place = |index: f32| match mode {
            _ if self.stays() => index,
            "asymmetric" => index / scale,
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => 0.0,
            "align_corners" => index * (from - 1.0) / (to - 1.0),
            "tf_half_pixel_for_nn" => (index + 0.5) / scale,
            "tf_crop_and_resize" if self.to == 1 => 0.5 * (start + end) * (from - 1.0),
            "tf_crop_and_resize" => start * (from - 1.0) + index * (end - start) * (from - 1.0) / (to - 1.0),
            "half_pixel_symmetric" => from / 2.0 * (1.0 - to / (scale * from)) + (index + 0.5) / scale - 0.5,
            _ => (index + 0.5) / scale - 0.5,
        };
        (0..self.to).map(|index| place(index as f32)).collect()
    }
}

/// The weight of a pixel at `distance`, which is 0 to 2.
pub fn cubic(distance: Value, a: f32) -> Value {
    let near = (distance * (a + 2.0) - (a + 3.0)) * distance * distance + 1;
    let far = ((distance * a - 5.0 * a) * distance + 8.0 * a) * distance - 4.0 * a;
    distance.is(Compare::LessOrEqual, 1).select(near, distance.is(Compare::Less, 2).select(far, 0))
}

fn dimensions(call: &Call, is_old: bool, crops: bool) -> Result<Vec<Axis>> {
    let shape = call.input(0)?.shape();
    let mut all: Vec<_> =
        shape.iter().map(|&it| Axis { from: it, to: it, scale: 1.0, region: [0.0, 1.0] }).collect();
    let named =
        call.ints("axes").map_or_else(|| Ok((0..shape.len()).collect()), |it| axes(it, shape.len()))?;
    let has = |index: usize| call.optional(index).is_some_and(|it| it.count() > 0);
    let each = |length: usize| if length == named.len() { Ok(()) } else { Err(Fault::Shapes) };
    if crops && has(1) {
        let region = call.reals(1)?;
        each(region.len() / 2)?;
        named
            .iter()
            .enumerate()
            .for_each(|(index, &axis)| all[axis].region = [region[index], region[named.len() + index]]);
    }
    if is_old || !has(3) {
        let scales = call
            .node
            .attribute("scales")
            .map_or_else(|| call.reals(if is_old { 1 } else { 2 }), |it| Ok(it.floats.clone()))?;
        each(scales.len())?;
        for (&axis, scale) in named.iter().zip(scales) {
            (all[axis].scale, all[axis].to) = (scale, size((shape[axis] as f32 * scale) as i64)?);
        }
        return Ok(all);
    }
    let sizes = call.sizes(3)?;
    each(sizes.len())?;
    let scales = || named.iter().zip(&sizes).map(|(&axis, &size)| size as f32 / shape[axis] as f32);
    let common = match call.word("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])? {
        "not_larger" => scales().reduce(f32::min),
        "not_smaller" => scales().reduce(f32::max),
        _ => None,
    };
    for ((&axis, &wanted), scale) in named.iter().zip(&sizes).zip(scales()) {
        let to = common.map_or(Ok(wanted), |scale| size((scale * shape[axis] as f32).round() as i64))?;
        (all[axis].scale, all[axis].to) = (if to == 0 { 1.0 } else { common.unwrap_or(scale) }, to);
    }
    Ok(all)
}

fn nearest(call: &Call, axis: &Axis, places: &[f32], is_old: bool) -> Result<Vec<usize>> {
    let mode = match is_old {
        true if axis.scale < 1.0 => "ceil",
        true => "floor",
        false => call.word("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
    };
    let index = |&place: &f32| match mode {
        "floor" => place.floor(),
        "ceil" => place.ceil(),
        "round_prefer_ceil" => (place + 0.5).floor(),
        _ => (place - 0.5).ceil(),
    };
    Ok(places.iter().map(index).map(|it| (it as usize).min(axis.from.saturating_sub(1))).collect())
}

fn taps(call: &Call, axis: &Axis, places: &[f32], is_cubic: bool) -> Result<Vec<Tap>> {
    let smooths = call.flag("antialias", false);
    let (squeeze, radius) =
        (if smooths { axis.scale.min(1.0) } else { 1.0 }, if is_cubic { 2.0 } else { 1.0 });
    let reach = (radius / squeeze).ceil() as i64;
    if reach < 1 || (reach as usize).saturating_mul(axis.to) > MAX_TABLE || reach > 1 << 10 {
        return Err(Fault::unsupported("it smooths over too many elements"));
    }
    let (excludes, last) = (call.flag("exclude_outside", false), axis.from as i64 - 1);
    let mut taps = vec![Tap::new(); 2 * reach as usize];
    for &place in places {
        let indices = (1 - reach..=reach).map(|offset| (place.floor() as i64).saturating_add(offset));
        let distances: Vec<_> = indices.clone().map(|index| (index as f32 - place).abs() * squeeze).collect();
        let weigh =
            |it| if is_cubic { cubic(it, call.float("cubic_coeff_a", -0.75)) } else { (-it + 1).max(0) };
        let weights =
            call.builder.floats(&[distances.len()], &distances).map(weigh).floats().ok_or(Fault::Unfolds)?;
        let counted = |(index, weight): (i64, f32)| {
            (
                index.clamp(0, last) as usize,
                if excludes && !(0..=last).contains(&index) { 0.0 } else { weight },
            )
        };
        let entries: Vec<_> = indices.zip(weights).map(counted).collect();
        let sum =
            Some(entries.iter().map(|it| it.1).sum::<f32>()).filter(|&it| it != 0.0 && (smooths || excludes));
        taps.iter_mut()
            .zip(entries)
            .for_each(|(tap, (index, weight))| tap.push((index, weight / sum.unwrap_or(1.0))));
    }
    Ok(taps)
}

/// `x` with one dimension resized by each of `passes`, which number the dimensions as they are kept.
fn interpolated<'b>(x: &NodeValue<'b>, passes: &[(usize, Vec<Tap>)]) -> Result<NodeValue<'b>> {
    let resampled = |it: &NodeValue<'b>| {
        x.with(Form::Plain(
            passes.iter().fold(it.form.tensor(), |it, (axis, taps)| resample::weighted(it, *axis, taps)),
        ))
    };
    match (x.quantized(), x.element) {
        _ if passes.is_empty() => Ok(x.clone()),
        (Some((stored, affine)), element) => {
            map([&resampled(&stored)], element, |[it]| (it - affine.zero_point) * affine.scale)
        }
        (_, element) if element.is_float() => Ok(resampled(x)),
        (_, element @ (Element::Signed(..=16) | Element::Unsigned(..=16))) => {
            map([&resampled(x)], element, |[it]| {
                it.apply(Function::RoundEven)
                    .bound(element.limits().map(|it| it as f32))
                    .to(Dtype::I32)
                    .to(element.scalar())
            })
        }
        (_, element) => Err(Fault::unsupported(format!("it interpolates {element}"))),
    }
}

pub fn resize<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    const MODES: [&str; 7] = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ];
    let (x, is_old) = (call.input(0)?, call.opset < 11 || call.node.op_type == "Upsample");
    let placing = if is_old { "asymmetric" } else { call.word("coordinate_transformation_mode", &MODES)? };
    let (crops, mode) =
        (placing == "tf_crop_and_resize", call.word("mode", &["nearest", "linear", "bilinear", "cubic"])?);
    let axes = x.as_kept(&dimensions(call, is_old, crops)?);
    if axes.iter().any(|it| it.to > MAX_TABLE) {
        return Err(Fault::unsupported(format!("its result has a side of more than {MAX_TABLE}")));
    } else if axes.iter().any(|it| it.to == 0) {
        return Ok(x.moved_as_kept(|it| {
            call.builder.zeros(&Vec::from_iter(axes.iter().map(|it| it.to)), it.element())
        }));
    } else if x.count() == 0 {
        return Err(Fault::Shapes);
    }
    let places: Vec<_> = axes.iter().map(|it| it.places(placing)).collect();
    let moved = || (0..axes.len()).filter(|&it| !axes[it].stays());
    let y = if mode == "nearest" {
        let sources = axes.iter().zip(&places).map(|(axis, places)| nearest(call, axis, places, is_old));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        x.moved_as_kept(|it| resample::nearest(it, &sources))
    } else {
        let pass = |axis: usize| Ok((axis, taps(call, &axes[axis], &places[axis], mode == "cubic")?));
        interpolated(x, &moved().rev().map(pass).collect::<Result<Vec<_>>>()?)?
    };
    let outside = NodeValue::new(call.filled(&[], call.float("extrapolation_value", 0.0)), Element::F32);
    let outside = super::convert::cast(&outside, x.element)?;
    moved().filter(|_| crops).try_fold(y, |y, axis| {
        let inside: Vec<_> =
            places[axis].iter().map(|it| (0.0..=axes[axis].from as f32 - 1.0).contains(it).into()).collect();
        let shape: Vec<_> = (0..axes.len()).map(|it| if it == axis { inside.len() } else { 1 }).collect();
        let inside = x.with(Form::Plain(call.builder.integers(&shape, Dtype::I1, &inside)));
        map([&y, &inside, &outside], x.element, |[y, inside, outside]| {
            inside.select(y, outside.to(y.element()))
        })
    })
}
