//! Joins the small groups of a grouped convolution until they fill the columns of the matrix unit.
//!
//! A joined group's weights are those of its parts along a diagonal, with zeros between.

use coralnpu_target::Features;

use crate::expr::{Access, Memory};
use crate::kernel::matrix::{Factors, SIDE};
use crate::loops::{Point, moving, offset_of, per_loop, points};
use crate::nest::Nest;

pub fn joined(nest: &Nest, features: Features) -> Option<Nest> {
    let [.., groups, units] = nest.parallel_loops()[..] else { return None };
    let Factors { left, right, element, .. } = Factors::of(nest, units)
        .filter(|it| it.suit(features) && !it.element.is_float() && it.offset == 0)?;
    let (input, weights) = (nest.exprs.access(left.load)?, nest.exprs.access(right.load)?);
    let Memory::Table(table) = &weights.memory else { return None };
    let depth = nest.loops(true).into_iter().find(|&d| input.strides[d] == element.bytes() as i64)?;
    let old = *nest.extents();
    let count = (2..=SIDE / old[units]).rev().find(|&it| old[groups].is_multiple_of(it))?;
    let continues = |access: &Access, d: usize| access.strides[groups] == access.strides[d] * old[d] as i64;
    let mut others =
        nest.loads().into_iter().map(|(_, access)| access).filter(|it| *it != input && *it != weights);
    if !(continues(input, depth)
        && continues(&nest.output.access(), units)
        && others.all(|it| continues(it, units) && it.strides[depth] == 0))
    {
        return None;
    }

    let mut extents = old;
    (extents[groups], extents[units], extents[depth]) =
        (old[groups] / count, old[units] * count, old[depth] * count);
    Some(nest.with_accesses(extents, |access, element| {
        if access != weights {
            let mut access = access.clone();
            access.strides[groups] *= if extents[groups] > 1 { count as i64 } else { 0 };
            return access;
        }
        let weight = |mut point: Point| {
            let part = Some(point[units] / old[units]).filter(|&it| it == point[depth] / old[depth])?;
            point[groups] = point[groups] * count + part;
            [units, depth].into_iter().for_each(|d| point[d] %= old[d]);
            Some(table.read(element, access.offset + offset_of(&point, &access.strides)))
        };
        let mut span = moving(&extents, &access.strides);
        [groups, units, depth].into_iter().for_each(|d| span[d] = extents[d]);
        let values: Vec<i64> =
            points(&per_loop(|d| d), &span).into_iter().map(|it| weight(it).unwrap_or(0)).collect();
        Access::of_values(element, &span, &values)
    }))
}
