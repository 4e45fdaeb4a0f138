//! The operators between floats and integers, and the arithmetic that stays in integers between them.

use coralnpu_layers::fixed::{self, Affine, Multiplier, Rounding};
use coralnpu_layers::{Compare, Dtype, Fault, Result, Run, Tensor, Value, divide};

use super::convert::cast;
use crate::element::Element;
use crate::import::{Call, Form, NodeValue, Scaled, map};

/// The bits of the larger factor of a sum of two int8. No such sum passes 31 bits.
const ADDITION_BITS: i32 = 21;

/// Where one of about `2^n` sums lies half-way between two steps, `n` must be this much for the way in which halves
/// are rounded not to matter.
const RARE_TIES: i64 = 14;

/// In a sum with this, a float of up to 2^22 is rounded to a whole number, which the low bits then hold.
const ROUNDER: f32 = 12_582_912.0;

/// How the scales and zero points of a tensor lie along it.
#[derive(Clone, Copy)]
pub struct Layout {
    pub axis: i64,
    /// How many indices along the axis share a scale, if there is one for each index of the other dimensions.
    pub block: usize,
}

impl Layout {
    pub fn along(axis: i64) -> Self {
        Self { axis, block: 0 }
    }

    fn of(call: &Call) -> Result<Self> {
        Ok(Self {
            axis: call.int("axis").unwrap_or(1),
            block: crate::import::size(call.int("block_size").unwrap_or(0))?,
        })
    }

    /// `parameter` in a shape that is broadcast against `x`.
    pub fn spread<'b>(self, parameter: &NodeValue<'b>, x: &NodeValue<'b>) -> Result<NodeValue<'b>> {
        if parameter.count() == 1 {
            return parameter.reshape(&[]);
        }
        let (axis, shape) = (crate::import::axis(self.axis, x.rank())?, x.shape());
        if self.block == 0 {
            let along: Vec<_> = (0..x.rank()).map(|it| if it == axis { shape[it] } else { 1 }).collect();
            return if parameter.rank() == 1 { parameter.reshape(&along) } else { Ok(parameter.clone()) };
        } else if parameter.rank() != x.rank() {
            return Err(Fault::Shapes);
        }
        parameter.moved(|it| {
            let (mut blocks, mut whole) = (it.shape(), it.shape());
            blocks.insert(axis + 1, self.block.min(shape[axis]));
            whole[axis] *= blocks[axis + 1];
            Ok(it
                .expand(axis + 1)
                .repeated_to(&blocks)
                .reshape(&whole)
                .slice_along(axis, Run::new(0, shape[axis])))
        })
    }

    /// What is held of the zero point of `x`, as i32.
    pub fn zero<'b>(
        self,
        zero: Option<&NodeValue<'b>>,
        x: &NodeValue<'b>,
        element: Element,
    ) -> Result<NodeValue<'b>> {
        let Some(zero) = zero else {
            return Ok(NodeValue::new(
                x.form.builder().integers(&[], Dtype::I32, &[element.zero()]),
                Element::I32,
            ));
        };
        if zero.element != element {
            return Err(Fault::Types);
        }
        self.spread(&NodeValue::new(zero.tensor().to(Dtype::I32), Element::I32), x)
    }
}

fn check_stored(element: Element) -> Result<()> {
    match element {
        Element::Signed(..=32) | Element::Unsigned(..=16) => Ok(()),
        _ => Err(Fault::unsupported(format!("it has no lowering for quantised {element}"))),
    }
}

pub fn dequantized<'b>(
    x: &NodeValue<'b>,
    scale: &NodeValue<'b>,
    zero: Option<&NodeValue<'b>>,
    layout: Layout,
) -> Result<NodeValue<'b>> {
    check_stored(x.element)?;
    let (scale, zero) = (layout.spread(scale, x)?, layout.zero(zero, x, x.element)?);
    let fits = |it: &NodeValue| it.form.is_known() && (it.rank() == 0 || it.rank() == x.rank());
    if layout.block > 0 || !fits(&scale) || !fits(&zero) {
        return map([x, &scale, &zero], scale.element, |[x, scale, zero]| {
            (x.to(Dtype::I32) - zero).to(Dtype::F32) * scale
        });
    }
    scale.floats()?;
    let kept = |it: &NodeValue<'b>| Ok(it.kept_in(&x.order)?.form.tensor());
    let form = Scaled::form(x.form.clone(), kept(&scale)?, kept(&zero)?);
    Ok(NodeValue { element: scale.element, ..x.with(form) })
}

pub fn dequantize<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let reals = dequantized(call.input(0)?, call.input(1)?, call.optional(2), Layout::of(call)?)?;
    Ok(NodeValue { element: call.element("output_dtype")?.unwrap_or(reals.element), ..reals })
}

/// The least and the most steps from `zero` that the type holds, as floats.
fn room(zero: Value, element: Element) -> [Value; 2] {
    element.limits().map(|it| (zero.constant(it) - zero).to(Dtype::F32))
}

/// The nearest i32 to a float of up to 2^22. Halves go to the even one.
fn whole(x: Value) -> Value {
    (x + ROUNDER).bits_as(Dtype::I32) - i64::from(ROUNDER.to_bits())
}

/// Stores a float count of steps. It saturates.
fn stored<'b>(steps: Value<'b>, zero: Value<'b>, element: Element) -> Value<'b> {
    let [low, high] = room(zero, element);
    (whole(steps.max_number(low).min_number(high)) + zero).to(element.scalar())
}

/// Quantises floats with no division for each. `scale` is positive and [moderate](divide::is_moderate).
fn by_inverse<'b>(
    x: &NodeValue<'b>,
    [scale, zero]: [&NodeValue<'b>; 2],
    element: Element,
) -> Result<NodeValue<'b>> {
    let inverse = map([scale], Element::F32, |[it]| it.constant(1) / it)?;
    map([x, scale, &inverse, zero], element, |[x, scale, inverse, zero]| {
        let [low, high] = room(zero, element).map(|it| it * scale);
        (whole(divide::finite(x.max_number(low).min_number(high), scale, inverse)) + zero)
            .to(element.scalar())
    })
}

/// The sums of a layer as `y`, in fixed point as TFLite has it. That rounds halves up, so it is not for scales with
/// which halves are common.
fn requantized<'b>(sums: &Scaled<'b>, y: Affine, [low, high]: [i64; 2]) -> Option<Tensor<'b>> {
    let (builder, shape) = (sums.scale.builder(), sums.scale.shape());
    if sums.stored.scalar() != Dtype::I32 || sums.zero.integers()? != [0] || sums.stored.is_known() {
        return None;
    }
    let multiplier = |scale| {
        let it = Multiplier::between(&[scale], &[y.scale]).ok()?;
        // A larger factor than 1 could take a sum past 32 bits.
        let has_no_ties = it.fraction == 0 || it.shift - i64::from(it.fraction.trailing_zeros()) >= RARE_TIES;
        (it.shift >= 31 && has_no_ties).then_some(it)
    };
    let multipliers: Vec<_> = sums.scale.floats()?.into_iter().map(multiplier).collect::<Option<_>>()?;
    // Without its leading 1s, as a layer of TFLite has it.
    let shape = &shape[shape.iter().take_while(|&&it| it == 1).count()..];
    let fractions = builder.words(multipliers.iter().map(|it| it.fraction)).reshape(shape);
    let shifts = builder.words(multipliers.iter().map(|it| it.shift)).to(Dtype::I8).reshape(shape);
    let step =
        |real: f32| ((real / y.scale).round_ties_even() as i64).saturating_add(y.zero_point).clamp(low, high);
    Some(builder.map([sums.stored.tensor(), fractions, shifts], |[sum, fraction, shift]| {
        y.store_within(fixed::scale(sum, fraction, shift, Rounding::Once), sums.bounds.map(step))
    }))
}

/// `scale` and `zero` are spread. The quotient is a float of the type `precision`.
fn quantized<'b>(
    x: &NodeValue<'b>,
    [scale, zero]: [&NodeValue<'b>; 2],
    [element, precision]: [Element; 2],
) -> Result<NodeValue<'b>> {
    if let Some((blocks, phases)) = x.phased().filter(|_| scale.rank() + zero.rank() == 0) {
        return Ok(quantized(&blocks, [scale, zero], [element, precision])?
            .kept_in(&x.order)?
            .interleaved(phases));
    }
    let whole = scale.tensor().as_uniform().and(scale.tensor().floats()).zip(zero.tensor().integers());
    if let Some(([scale_of_all], [zero_point])) = whole.as_ref().map(|(a, b)| (&a[..], &b[..])) {
        let y = Affine { scale: *scale_of_all, zero_point: *zero_point, stored: element.scalar() };
        let direct = match &x.form {
            Form::Scaled(sums) if precision.bits() >= 32 => requantized(sums, y, element.limits()),
            Form::Joined(parts, axis) => {
                let part = |it: &Form<'b>| {
                    Ok(quantized(&x.with(it.clone()), [scale, zero], [element, precision])?
                        .kept_in(&x.order)?
                        .form
                        .tensor())
                };
                Some(
                    x.form.builder().concatenate(&parts.iter().map(part).collect::<Result<Vec<_>>>()?, *axis),
                )
            }
            _ => None,
        };
        if let Some(direct) = direct {
            return Ok(NodeValue { element, ..x.with(Form::Plain(direct)) });
        }
    }
    let is_moderate = |all: Vec<f32>| all.into_iter().all(|it| it > 0.0 && divide::is_moderate(it));
    if x.element.is_float() && precision.bits() >= 32 && scale.tensor().floats().is_some_and(is_moderate) {
        return by_inverse(x, [scale, zero], element);
    }
    map([x, scale, zero], element, |[real, scale, zero]| {
        let [real, scale] = [x.element.real(real), scale].map(|it| precision.rounded(it));
        stored(precision.rounded(real / scale), zero, element)
    })
}

pub fn quantize<'b>(call: &Call<'b>) -> Result<NodeValue<'b>> {
    let (x, scale, zero, layout) = (call.input(0)?, call.input(1)?, call.optional(2), Layout::of(call)?);
    let element = call.element("output_dtype")?.or(zero.map(|it| it.element)).unwrap_or(Element::U8);
    if element.bits() > 16 {
        return Err(Fault::unsupported(format!("it has no lowering to {element}")));
    }
    check_stored(element)?;
    let precision = call.element("precision")?.unwrap_or(Element::F32);
    let scale = layout.spread(&cast(scale, Element::F32)?, x)?;
    quantized(x, [&scale, &layout.zero(zero, x, element)?], [element, precision])
}

pub fn quantize_dynamically<'b>(call: &Call<'b>) -> Result<Vec<NodeValue<'b>>> {
    let (x, builder) = (call.input(0)?, call.builder);
    let all = x.form.tensor().reshape(&[x.count()]);
    // One pass over the input finds its largest element and that of its negation.
    let inputs = [all.along([1]), builder.floats(&[2], &[-1.0, 1.0]).along([0])];
    let extremes = builder
        .reduce(&inputs, [&[2], &[x.count()]], builder.float(0.0), |most, it| most.max_number(it[0] * it[1]));
    let [below, above] = [0, 1].map(|it| extremes.pick(0, it));
    let scale = builder.map([below, above], |[below, above]| {
        (above + below).is(Compare::Equal, 0).select(above.constant(1), (above + below) / 255.0)
    });
    let offset = builder.integer(Dtype::I32, Element::U8.zero());
    let zero = builder.map([below, scale], |[below, scale]| stored(below / scale, offset, Element::U8));
    let (scale, steps) =
        (NodeValue::new(scale, Element::F32), NodeValue::new(zero.to(Dtype::I32), Element::I32));
    let inverse = map([&scale], Element::F32, |[it]| (it.constant(1) / it).min_number(f32::MAX))?;
    // No element is further than a step outside the range.
    let y = map([x, &scale, &inverse, &steps], Element::U8, |[x, scale, inverse, zero]| {
        (whole(divide::finite(x, scale, inverse)) + zero).clamp(Element::U8.limits()).to(Dtype::I8)
    });
    Ok(vec![y?, scale, NodeValue::new(zero, Element::U8)])
}

/// Two quantised tensors that are no function of one, which would be a table.
fn two_quantized<'b>([a, b]: [&NodeValue<'b>; 2]) -> Option<[(NodeValue<'b>, Affine); 2]> {
    let is_number = |it: &NodeValue| it.form.is_known() && it.count() == 1;
    let is_one =
        a.form.as_table().zip(b.form.as_table()).is_some_and(|(x, y)| x[0] == y[0] && a.order == b.order);
    if is_one || is_number(a) || is_number(b) { None } else { Some([a.quantized()?, b.quantized()?]) }
}

/// `a + sign * b` in fixed point, if both are quantised.
pub fn sum_in_integers<'b>(pair: [&NodeValue<'b>; 2], sign: i64) -> Option<Result<NodeValue<'b>>> {
    let [(a, left), (b, right)] = two_quantized(pair)?;
    let unit = f64::from(left.scale.max(right.scale)) / 2f64.powi(ADDITION_BITS);
    let [p, q] = [left, right].map(|it| (f64::from(it.scale) / unit).round() as i64);
    // What both factors have in common goes to the unit, where it shows that halves are common.
    let spare = (p | q).trailing_zeros();
    let (p, q, unit) = (p >> spare, sign * (q >> spare), unit * 2f64.powi(spare as i32));
    let offset = left.zero_point * p + right.zero_point * q;
    let sums = map([&a, &b], Element::I32, |[a, b]| a.to(Dtype::I32) * p + b.to(Dtype::I32) * q - offset);
    Some(sums.map(|it| it.times(unit, pair[0].element)))
}

pub fn product_in_integers<'b>(pair: [&NodeValue<'b>; 2]) -> Option<Result<NodeValue<'b>>> {
    let [(a, left), (b, right)] = two_quantized(pair)?;
    let products = map([&a, &b], Element::I32, |[a, b]| left.load(a) * right.load(b));
    Some(products.map(|it| it.times(f64::from(left.scale) * f64::from(right.scale), pair[0].element)))
}

/// An operator of the QOperator kind, as its float operator between `DequantizeLinear` and `QuantizeLinear`.
///
/// Each of `operands` is the place of an input, which its scale and zero point follow, and the axis of those. `bias` is
/// the place of an int32 bias, and `result` that of the result's scale.
pub fn spelled_out<'b>(
    call: &Call<'b>,
    operands: &[(usize, i64)],
    (bias, result): (Option<usize>, usize),
    lower: fn(&Call<'b>) -> Result<NodeValue<'b>>,
) -> Result<NodeValue<'b>> {
    let real = |&(at, axis): &(usize, i64)| {
        dequantized(call.input(at)?, call.input(at + 1)?, call.optional(at + 2), Layout::along(axis))
            .map(Some)
    };
    let mut inputs: Vec<_> = operands.iter().map(real).collect::<Result<_>>()?;
    if let Some(bias) = bias.and_then(|it| call.optional(it)) {
        let scale = map([call.input(1)?, call.input(4)?], Element::F32, |[a, b]| a * b)?;
        inputs.push(Some(dequantized(bias, &scale, None, Layout::along(-1))?));
    }
    let y = lower(&call.with_inputs(inputs))?;
    let Some(scale) = call.optional(result) else { return Ok(y) };
    let (zero, layout) = (call.optional(result + 1), Layout::along(-2));
    let element = zero.unwrap_or(call.input(operands.first().map_or(0, |it| it.0))?).element;
    check_stored(element)?;
    quantized(&y, [&layout.spread(scale, &y)?, &layout.zero(zero, &y, element)?], [element, Element::F32])
}
