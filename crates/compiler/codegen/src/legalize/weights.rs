//! Keeps weights that are used only a few times as narrow as their values allow, and widens them at each use.

use coralnpu_graph::Binary::{AddF, AddI, AndI, MulF, MulI, ShlI, ShrSI};
use coralnpu_graph::Element::{F32, I8, I32};
use coralnpu_graph::{Binary, Cast, Element};

use crate::coding::{Coding, F16_MASK, F16_REBIAS, F16_SHIFT, Grid};
use crate::expr::{Expr, Exprs};
use crate::loops::{Extents, dense_strides, offsets, per_loop, volume};
use crate::nest::{Nest, Reduction};

/// With more uses of each weight, widening it each time costs more than the bus saves. The matrix unit's are
/// widened once, as they are staged.
const MAX_USES: usize = 8;

/// The same for unpacking 4 bits, which saves less.
const MAX_PACKED_USES: usize = 2;

/// With fewer weights, the longer code takes back what is saved.
const LEAST_WEIGHTS: usize = 512;

pub fn narrow(nest: &mut Nest) -> Option<()> {
    let (_, weights) = factors(nest)?;
    let span = nest.exprs.span(weights);
    let uses = volume(nest.extents()) / volume(&span);
    if volume(&span) < LEAST_WEIGHTS || uses > MAX_USES {
        return None;
    }
    let packs = uses <= MAX_PACKED_USES;
    *nest = if nest.exprs.element(weights) == F32 {
        match Coding::of(nest, weights)? {
            Coding::Steps { bits, group } => in_steps(nest.clone(), bits, group, packs)?,
            halves => in_halves(nest.clone(), halves)?,
        }
    } else {
        let (element, steps) = (nest.exprs.element(weights), packs && nest.exprs.range(weights).fits(4));
        let steps = steps.then(|| nest.exprs.values(weights, &span))?;
        in_pairs(nest, |_| true, &steps, |exprs, steps| exprs.cast(Cast::Signed, element, steps))?
    };
    Some(())
}

/// The input and the weights of a sum of products.
fn factors(nest: &Nest) -> Option<(Expr, Expr)> {
    let reduction = nest.reduction.filter(|it| matches!(it.combine, AddF | AddI))?;
    nest.exprs.as_binary(multiply(reduction), reduction.term).filter(|it| nest.exprs.is_known(it.1))
}

fn multiply(reduction: Reduction) -> Binary {
    if reduction.combine == AddF { MulF } else { MulI }
}

fn with_weights(mut nest: Nest, weights: Expr) -> Option<Nest> {
    let term = nest.exprs.binary(MulF, factors(&nest)?.0, weights);
    Some(Nest { reduction: Some(Reduction { term, ..nest.reduction? }), ..nest })
}

fn reals(nest: &Nest) -> Option<(Extents, Vec<f32>)> {
    let (_, weights) = factors(nest)?;
    let span = nest.exprs.span(weights);
    Some((span, nest.exprs.values(weights, &span).into_iter().map(|it| f32::from_bits(it as u32)).collect()))
}

fn in_halves(mut nest: Nest, coding: Coding) -> Option<Nest> {
    let (span, reals) = reals(&nest)?;
    let halves: Option<Vec<i64>> = reals.into_iter().map(|it| coding.half(it).map(i64::from)).collect();
    let exprs = &mut nest.exprs;
    let halves = kept(exprs, I32, &span, &halves?);
    let weights = if coding == Coding::Bf16 {
        let words = exprs.with(ShlI, halves, 16);
        exprs.cast(Cast::Bitcast, F32, words)
    } else {
        let shifted = exprs.with(ShlI, halves, F16_SHIFT.into());
        let words = exprs.with(AndI, shifted, F16_MASK.into());
        let small = exprs.cast(Cast::Bitcast, F32, words);
        exprs.with(MulF, small, F16_REBIAS.to_bits().into())
    };
    with_weights(nest, weights)
}

/// Each `group` of steps becomes a loop of its own, outside which the scales vary.
fn in_steps(mut nest: Nest, bits: u32, group: Option<usize>, packs: bool) -> Option<Nest> {
    let inner = nest.loops(true);
    if let Some(group) = group {
        nest = nest.with_split_loop(inner[0], group)?;
    }
    let (span, reals) = reals(&nest)?;
    let units = per_loop(|d| if inner.contains(&d) { 1 } else { span[d] });
    let owners = offsets(0, &span, &dense_strides(&units, 1));
    let mut rows = vec![Vec::new(); volume(&units)];
    owners.iter().zip(&reals).for_each(|(&unit, &value)| rows[unit as usize].push(value));
    let grids: Vec<Grid> = rows.iter().map(|row| Grid::of(row, bits)).collect::<Option<_>>()?;
    let each = || owners.iter().zip(&reals).map(|(&unit, &value)| (grids[unit as usize], value));
    let scales: Vec<i64> = grids.iter().map(|it| it.scale.to_bits().into()).collect();
    let scaled = |exprs: &mut Exprs, steps: Expr| {
        let word = exprs.cast(Cast::Signed, I32, steps);
        let (real, scales) = (exprs.cast(Cast::SiToFp, F32, word), exprs.table(F32, &units, &scales));
        exprs.binary(MulF, real, scales)
    };
    let in_nibbles = || {
        let stored: Vec<i64> = each().map(|(grid, value)| grid.stored(value).into()).collect();
        let offsets: Vec<i64> = grids.iter().map(|it| it.offset.into()).collect();
        in_pairs(
            &nest,
            |d| inner.contains(&d),
            &stored,
            |exprs, stored| {
                let offsets = exprs.table(I8, &units, &offsets);
                let steps = exprs.binary(AddI, stored, offsets);
                scaled(exprs, steps)
            },
        )
    };
    (packs && bits == 4).then(in_nibbles).flatten().or_else(|| {
        let steps: Vec<i64> = each().map(|(grid, value)| (grid.stored(value) + grid.offset).into()).collect();
        let steps = kept(&mut nest.exprs, I32, &span, &steps);
        let weights = scaled(&mut nest.exprs, steps);
        with_weights(nest, weights)
    })
}

/// The nest that takes two steps at once of a loop that `may_halve`, whose `weights` share a byte.
fn in_pairs(
    nest: &Nest,
    may_halve: impl Fn(usize) -> bool,
    weights: &[i64],
    widen: impl Fn(&mut Exprs, Expr) -> Expr,
) -> Option<Nest> {
    let (input, span) = factors(nest).map(|(input, weights)| (input, nest.exprs.span(weights)))?;
    let span = &span;
    let d =
        nest.loops(true).into_iter().rfind(|&d| may_halve(d) && span[d] > 2 && span[d].is_multiple_of(2))?;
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
        let weight = widen(&mut exprs, weight);
        exprs.binary(multiply(reduction), input, weight)
    });
    let term = exprs.binary(reduction.combine, products[0], products[1]);
    let [init, result] = [reduction.init, nest.result].map(|it| exprs.import(&nest.exprs, it, &|_, _| None));
    Some(Nest { exprs, reduction: Some(Reduction { init, term, ..reduction }), result, ..nest.clone() })
}

fn kept(exprs: &mut Exprs, element: Element, span: &Extents, values: &[i64]) -> Expr {
    let table = exprs.table(element, span, values);
    exprs.keep(table)
}
