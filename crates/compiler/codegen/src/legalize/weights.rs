//! Stores weights in as few bits as give each back exactly, and widens them in the kernel.
//!
//! Quantised and 16-bit weights reach the compiler as f32, and int4 as int8, by whatever route. The match is on their
//! values.

use coralnpu_graph::Binary::{AddF, AddI, AndI, MulF, MulI, ShlI, ShrSI};
use coralnpu_graph::Element::{F32, I8, I32};
use coralnpu_graph::{Cast, Element};

use crate::expr::{Expr, Exprs};
use crate::loops::{Extents, dense_strides, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// With more uses of each weight, widening it each time costs more than the bus saves, and keeps the matrix unit out.
const MAX_USES: usize = 8;

/// The same for unpacking 4 bits, which saves less.
const MAX_PACKED_USES: usize = 2;

/// With fewer weights, the longer code takes back what is saved.
const LEAST_WEIGHTS: usize = 512;

/// The mantissa bits that f32 has beyond those of f16, and the factor between their exponents' biases.
const SPARE_BITS: i64 = 13;
const REBIAS: f32 = f32::from_bits((127 + 112) << 23);

pub fn narrow(nest: &mut Nest) -> Option<()> {
    let reduction = nest.reduction.filter(|it| matches!(it.combine, AddF | AddI))?;
    let multiply = if reduction.combine == AddF { MulF } else { MulI };
    let (input, weights) =
        nest.exprs.as_binary(multiply, reduction.term).filter(|it| nest.exprs.is_known(it.1))?;
    let (span, element) = (nest.exprs.span(weights), nest.exprs.element(weights));
    let uses = volume(nest.extents()) / volume(&span);
    if volume(&span) < LEAST_WEIGHTS
        || uses > MAX_USES
        || multiply == MulI && !nest.exprs.range(weights).fits(4)
    {
        return None;
    }
    let (values, units) =
        (nest.exprs.values(weights, &span), per_loop(|d| if nest.reduces[d] { 1 } else { span[d] }));
    let (steps, scales) = match multiply {
        MulI => (values, None),
        _ => {
            let reals: Vec<f32> = values.into_iter().map(|it| f32::from_bits(it as u32)).collect();
            let Some((steps, scales)) = quantized(&reals, &span, &units) else {
                let widened = from_halves(&mut nest.exprs, &reals, &span)?;
                nest.reduction =
                    Some(Reduction { term: nest.exprs.binary(MulF, input, widened), ..reduction });
                return Some(());
            };
            (steps, Some(scales))
        }
    };
    let product = |exprs: &mut Exprs, input: Expr, steps: Expr| {
        let mut weight = exprs.cast(Cast::Signed, if scales.is_some() { I32 } else { element }, steps);
        if let Some(scales) = &scales {
            let (real, scales) = (exprs.cast(Cast::SiToFp, F32, weight), exprs.table(F32, &units, scales));
            weight = exprs.binary(MulF, real, scales);
        }
        exprs.binary(multiply, input, weight)
    };
    let is_packable = uses <= MAX_PACKED_USES && steps.iter().all(|it| (-8..8).contains(it));
    match nest.loops(true).into_iter().rfind(|&d| is_packable && span[d] > 2 && span[d].is_multiple_of(2)) {
        Some(d) => *nest = in_pairs(nest, d, (input, &span), &steps, product)?,
        None if scales.is_some() => {
            let steps = kept(&mut nest.exprs, I32, &span, &steps);
            nest.reduction = Some(Reduction { term: product(&mut nest.exprs, input, steps), ..reduction });
        }
        None => {}
    }
    Some(())
}

/// The nest that takes two steps of loop `d` at once, whose `weights` over `span` share a byte.
fn in_pairs(
    nest: &Nest,
    d: usize,
    (input, span): (Expr, &Extents),
    weights: &[i64],
    product: impl Fn(&mut Exprs, Expr, Expr) -> Expr,
) -> Option<Nest> {
    let halved = |extents: &Extents| per_loop(|e| if e == d { extents[e] / 2 } else { extents[e] });
    let (mut exprs, reduction, mut strides) =
        (Exprs::new(halved(nest.extents())), nest.reduction?, dense_strides(span, 1));
    let next = strides[d];
    strides[d] *= 2;
    let pack = |first: i64| weights[first as usize] & 15 | weights[(first + next) as usize] << 4;
    let bytes: Vec<i64> = offsets(0, &halved(span), &strides).into_iter().map(pack).collect();
    let bytes = kept(&mut exprs, I8, &halved(span), &bytes);
    let products = [0, 1].map(|step| {
        let input = exprs.import(&nest.exprs, input, &|exprs, load| {
            let mut access = nest.exprs.access(load)?.clone();
            access.offset += step * access.strides[d];
            access.strides[d] *= 2;
            Some(exprs.load(nest.exprs.element(load), access))
        });
        let top = exprs.with(ShlI, bytes, 4 - 4 * step);
        let weight = exprs.with(ShrSI, top, 4);
        product(&mut exprs, input, weight)
    });
    let term = exprs.binary(reduction.combine, products[0], products[1]);
    let [init, result] = [reduction.init, nest.result].map(|it| exprs.import(&nest.exprs, it, &|_, _| None));
    Some(Nest { exprs, reduction: Some(Reduction { init, term, ..reduction }), result, ..nest.clone() })
}

fn kept(exprs: &mut Exprs, element: Element, span: &Extents, values: &[i64]) -> Expr {
    let table = exprs.table(element, span, values);
    exprs.keep(table)
}

fn bits(value: f32) -> i64 {
    value.to_bits().into()
}

/// Each value as an int8, and the bits of a scale for each of the `units`.
fn quantized(values: &[f32], span: &Extents, units: &Extents) -> Option<(Vec<i64>, Vec<i64>)> {
    let owners = offsets(0, span, &dense_strides(units, 1));
    let mut rows = vec![Vec::new(); volume(units)];
    owners.iter().zip(values).for_each(|(&unit, &value)| rows[unit as usize].push(value));
    let mut scales: Vec<f32> = Vec::new();
    for row in &rows {
        scales.push(scale_of(row, scales.last().copied())?);
    }
    let steps = owners.iter().zip(values).map(|(&unit, &value)| steps(value, scales[unit as usize]));
    Some((steps.collect::<Option<_>>()?, scales.into_iter().map(bits).collect()))
}

fn steps(value: f32, scale: f32) -> Option<i64> {
    let steps = (value / scale).round() as i8;
    (f32::from(steps) * scale == value).then_some(steps.into())
}

/// The largest weight is some count of steps, so the scale is one of a few floats near its quotient by that.
fn scale_of(row: &[f32], last: Option<f32>) -> Option<f32> {
    let largest = row.iter().fold(f32::MIN_POSITIVE, |largest, it| largest.max(it.abs()));
    let quotients = (1..=128u8).map(|count| largest / f32::from(count));
    let mut scales = last.into_iter().chain(quotients.flat_map(|it| [it, it.next_down(), it.next_up()]));
    scales.find(|&scale| row.iter().all(|&value| steps(value, scale).is_some()))
}

/// As bf16, or as f16. Scaling, rather than adding to the exponent, also gives an f16's subnormals.
fn from_halves(exprs: &mut Exprs, values: &[f32], span: &Extents) -> Option<Expr> {
    let as_bf16 = |it: &f32| Some(i64::from(it.to_bits() as i32 >> 16)).filter(|_| it.to_bits() as u16 == 0);
    if let Some(halves) = values.iter().map(as_bf16).collect::<Option<Vec<_>>>() {
        let halves = kept(exprs, I32, span, &halves);
        let words = exprs.with(ShlI, halves, 16);
        return Some(exprs.cast(Cast::Bitcast, F32, words));
    }
    let as_f16 = |it: &f32| {
        let fields = bits(it.abs() / REBIAS) >> SPARE_BITS & 0x7fff;
        let is_exact = f32::from_bits((fields << SPARE_BITS) as u32) * REBIAS == it.abs();
        is_exact.then_some(if it.is_sign_negative() { fields - 0x8000 } else { fields })
    };
    let halves = kept(exprs, I32, span, &values.iter().map(as_f16).collect::<Option<Vec<_>>>()?);
    let shifted = exprs.with(ShlI, halves, SPARE_BITS);
    let words = exprs.with(AndI, shifted, 1 << 31 | 0x7fff << SPARE_BITS);
    let small = exprs.cast(Cast::Bitcast, F32, words);
    Some(exprs.with(MulF, small, bits(REBIAS)))
}
