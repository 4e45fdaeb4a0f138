//! Turns a product around where its images have their channels first, so that nothing has to be transposed.
//!
//! The matrix unit gives its results row by row, and packed weights run along a row. For pixels to run there, the
//! weights become a tensor like any other.

use coralnpu_graph::{Cast, Element};
use coralnpu_target::Features;

use crate::expr::{Access, Memory, Table};
use crate::flow::{Flow, Place};
use crate::kernel::matrix::{Factors, SIDE};
use crate::loops::{STILL, offset_of, points, volume};
use crate::nest::{Nest, Reduction};

/// With fewer pixels for each weight, packed weights gain more than transposing costs.
const LEAST_USES: usize = 16 * SIDE;

pub fn with_weights_along_rows(flow: &mut Flow, nest: &Nest, features: Features) -> Option<Nest> {
    let (parallel, reduction) = (nest.parallel_loops(), nest.reduction?);
    let (&pixels, others) = parallel.split_last()?;
    let suit = |it: &Factors| it.suit(features) && it.offset == 0 && it.element != Element::Bf16;
    let Factors { left, right, element, .. } =
        others.iter().find_map(|&d| Factors::of(nest, d).filter(suit))?;
    let (input, weights) = (nest.exprs.access(left.load)?, nest.exprs.access(right.load)?);
    let (Memory::Table(table), span) = (&weights.memory, nest.exprs.span(right.load)) else { return None };
    let is_planar = input.strides[pixels] == element.bytes() as i64 && weights.strides[pixels] == 0;
    let uses = volume(nest.extents()) / volume(&span);
    if !is_planar || nest.extents()[pixels] < SIDE || uses < LEAST_USES || nest.slices() > 1 {
        return None;
    }

    let order: Vec<usize> = [parallel.clone(), nest.reduction_loops()].concat();
    let source = nest.exprs.element(right.load);
    let read = |point| table.read(source, weights.offset + offset_of(&point, &weights.strides));
    let values = Table::of_values(element, &points(&order, &span).into_iter().map(read).collect::<Vec<_>>());
    let (mut strides, mut bytes) = (STILL, element.bytes());
    for &d in order.iter().rev().filter(|&&d| span[d] > 1) {
        (strides[d], bytes) = (bytes as i64, bytes * span[d]);
    }
    let memory = Memory::Buffer(flow.buffer(bytes, Place::Constant(values.shared())));

    let mut turned = nest.clone();
    let mut factor = turned.exprs.load(element, Access { memory, offset: 0, strides });
    if !element.is_float() {
        factor = turned.exprs.cast(if right.signed { Cast::Signed } else { Cast::Unsigned }, source, factor);
    }
    let term =
        turned.exprs.import(&nest.exprs, reduction.term, &|_, it| (it == right.load).then_some(factor));
    turned.reduction = Some(Reduction { term, ..reduction });
    Some(turned)
}
