//! Pools, and the normalisation over a window of channels.

use coralnpu_layers::window::{self, Slide};
use coralnpu_layers::{Compare, Dtype, Fault, Function, Result, Tensor, Value, count, pool};

use super::reduce::Reduction;
use super::windows::{Window, sides, windows};
use crate::element::Element;
use crate::import::{Call, Form, NodeValue, Scaled};

/// A table of the taps has an entry for each position along a dimension.
const MAX_POSITIONS: usize = 1 << 20;

struct Pool<'b> {
    /// With its channels last.
    x: NodeValue<'b>,
    windows: Vec<Window>,
    slides: Vec<Slide>,
}

impl<'b> Pool<'b> {
    fn of(call: &Call<'b>) -> Result<Self> {
        let x = call.input(0)?.channels_last()?;
        let windows = windows(call, &call.each("kernel_shape", x.rank() - 2, 0)?)?;
        let over =
            |(window, &side): (&Window, &usize)| match window.over(side, call.flag("ceil_mode", false))? {
                // The references then start inside the input, or fail, each in its own way.
                slide if window.is_same() && slide.span() + 1 < side => {
                    Err(Fault::invalid("its auto_pad needs a negative padding"))
                }
                slide => Ok(slide),
            };
        let slides = windows.iter().zip(sides(&x.shape())?).map(over).collect::<Result<_>>()?;
        Ok(Self { x, windows, slides })
    }

    /// For each position, by how many taps its sum is divided, as f32 that are broadcast against the sums.
    fn divisors(&self, counts_padding: bool) -> Result<Tensor<'b>> {
        let (builder, shape) = (self.x.form.builder(), self.x.shape());
        if self.slides.iter().any(|it| it.count > MAX_POSITIONS) {
            return Err(Fault::LargeTensor(shape));
        }
        let overhangs = |(axis, slide): (usize, &Slide)| {
            slide.dilation > 1
                && slide.span()
                    > shape[axis + 1] + self.windows[axis].padding(shape[axis + 1]).iter().sum::<usize>()
        };
        if counts_padding && self.slides.iter().enumerate().any(overhangs) {
            let cause =
                "ONNX's tests and onnxruntime disagree on count_include_pad with dilations and ceil_mode";
            return Err(Fault::unsupported(cause));
        }
        let along = |(axis, slide): (usize, &Slide)| {
            let (side, [before, after]) = (shape[axis + 1], self.windows[axis].padding(shape[axis + 1]));
            let ends = if counts_padding { [0, before + side + after] } else { [before, before + side] };
            let taps = |position: usize| {
                let [first, end] =
                    ends.map(|it| it.saturating_sub(position * slide.stride).div_ceil(slide.dilation));
                (end.min(slide.size) - first.min(slide.size)).max(1) as f32
            };
            builder.floats(&[slide.count], &(0..slide.count).map(taps).collect::<Vec<_>>()).along([axis + 1])
        };
        let inputs: Vec<_> = self.slides.iter().enumerate().map(along).collect();
        let product = |all: &[Value<'b>]| all.iter().fold(builder.float(1.0), |product, &it| product * it);
        Ok(builder.generate(&inputs, &window::result_shape(1, &self.slides, &[1]), product))
    }

    /// The place in the whole input of the first largest element of each window.
    fn places(&self, largest: Tensor<'b>, by_columns: bool) -> Result<Tensor<'b>> {
        let (builder, x, last) = (largest.builder(), self.x.tensor(), self.x.rank() - 1);
        let (shape, none) = (x.shape(), builder.extremes(Dtype::I32)[1]);
        let (sides, taps) = (sides(&shape)?, window::sizes(&self.slides));
        let padded = window::padded(x, &self.slides, builder.extremes(x.element())[0])?;
        let inputs = [window::windows(padded, &self.slides, last + 1, &[last]), largest.along(0..=last)];
        let pixels = builder.reduce(&inputs, [&largest.shape(), &taps], none, |first, it| {
            let start = (none.constant(0), it[0].is(Compare::Equal, it[1]));
            let (pixel, is_it) =
                self.slides.iter().enumerate().fold(start, |(pixel, is_it), (axis, slide)| {
                    let [position, tap] = [axis + 1, last + 1 + axis].map(|it| builder.position(it));
                    let index =
                        position * slide.stride as i64 + tap * slide.dilation as i64 - slide.before as i64;
                    let is_inside = index.clamp([0, sides[axis] as i64 - 1]).is(Compare::Equal, index);
                    (pixel * sides[axis] as i64 + index, is_it & is_inside)
                });
            first.min(is_it.select(pixel, none))
        });
        Ok(pixels.map(|pixel| {
            let index = |axis: usize| pixel / count(&sides[axis + 1..]) as i64 % sides[axis] as i64;
            let turned = || {
                (0..sides.len())
                    .rev()
                    .fold(pixel.constant(0), |it, axis| it * sides[axis] as i64 + index(axis))
            };
            let plane = builder.position(0) * shape[last] as i64 + builder.position(last);
            plane * count(sides) as i64 + if by_columns { turned() } else { pixel }
        }))
    }
}

pub fn max<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let pool = Pool::of(call)?;
    let largest = match pool.x.quantized() {
        Some(_) => pool.x.moved(|it| pool::max(it, &pool.slides))?,
        None => pool.x.like(pool::max(pool.x.tensor(), &pool.slides)?),
    };
    let mut results = vec![largest.channels_first()];
    if call.wants(1) {
        let places = pool.places(largest.tensor(), call.flag("storage_order", false))?;
        results.push(NodeValue::new(places, Element::I64).channels_first());
    }
    Ok(results)
}

pub fn average<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (pool, builder) = (Pool::of(call)?, call.builder);
    let (divisors, taps) =
        (pool.divisors(call.flag("count_include_pad", false))?, count(&window::sizes(&pool.slides)));
    let Some((stored, x)) = pool.x.quantized().filter(|_| divisors.is_known() && taps < 1 << 22) else {
        let sums = pool::sum(pool.x.floats()?, &pool.slides, |it| it)?;
        return Ok(pool
            .x
            .like(builder.map([sums, divisors], |[sum, divisor]| sum / divisor))
            .channels_first());
    };
    let padded = window::padded(stored.tensor(), &pool.slides, builder.integer(Dtype::I8, x.zero_point))?;
    let slides: Vec<_> = pool.slides.iter().map(|&it| Slide { before: 0, ..it }).collect();
    let sums = pool::sum(padded, &slides, |it| it)?.map(|sum| sum - x.zero_point * taps as i64);
    let scales = divisors.map(|divisor| builder.float(x.scale) / divisor);
    let form = Scaled::form(Form::Plain(sums), scales, builder.zeros(&[], Dtype::I32));
    Ok(NodeValue::of(form, pool.x.element).channels_first())
}

/// The term and the root of a norm, which has the attribute `p`.
pub fn norm<'b>(call: &Call<'b>) -> Result<[impl Fn(Value<'b>) -> Value<'b> + use<'b>; 2]> {
    let p = match call.node.attribute("p") {
        Some(p) if p.f > 0.0 => p.f,
        Some(_) => call.positive("p")? as f32,
        None => 2.0,
    };
    Ok([p, p.recip()].map(|power| {
        move |x: Value<'b>| match power {
            1.0 => x.abs(),
            2.0 => x * x,
            0.5 => x.apply(Function::Sqrt),
            _ => x.abs().pow(power),
        }
    }))
}

pub fn lp<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (pool, [term, root]) = (Pool::of(call)?, norm(call)?);
    Ok(pool.x.like(pool::sum(pool.x.floats()?.map(term), &pool.slides, |it| it)?.map(root)).channels_first())
}

/// Over all spatial dimensions.
pub fn global<'b>(call: &Call<'b>) -> Result<Reduction<'b>> {
    Ok(Reduction::new(call.input(0)?, (2..call.input(0)?.rank()).collect(), true))
}

pub fn global_lp<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let [term, root] = norm(call)?;
    global(call)?.sum(term, Some(&root))
}

/// A pool of onnxruntime's, which may take and give its channels last.
pub fn in_either_layout<'b>(
    call: &Call<'b>,
    lower: fn(&Call<'b>) -> Result<NodeValue<'b>>,
) -> Result<NodeValue<'b>> {
    match call.flag("channels_last", false) {
        true if call.input(0)?.rank() < 2 => Err(Fault::Shapes),
        true => lower(&call.with_inputs([Some(call.input(0)?.channels_first())]))?.channels_last(),
        false => lower(call),
    }
}

pub fn local_response<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, taps) = (call.input(0)?.channels_last()?, call.positive("size")?);
    let (values, channels) = (x.floats()?, x.shape()[x.rank() - 1]);
    let squares = values.map(|it| it * it).reshape(&[count(&x.shape()[..x.rank() - 1]), channels, 1]);
    let slide = Slide { before: (taps - 1) / 2, ..Slide::new(channels, [taps, 1, 1], true)? };
    let sums = pool::sum(squares, &[slide], |it| it)?.reshape(&x.shape());
    let (factor, bias, power) =
        (call.float("alpha", 1e-4) / taps as f32, call.float("bias", 1.0), call.float("beta", 0.75));
    Ok(x.like(call.builder.map([values, sums], |[x, sum]| x / (sum * factor + bias).pow(power)))
        .channels_first())
}
