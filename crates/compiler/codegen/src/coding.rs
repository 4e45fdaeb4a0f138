//! Finds the fewest bits that give each of a nest's float weights back exactly.
//!
//! Quantised and 16-bit weights reach the compiler as f32, by whatever route, so the match is on their values.

use coralnpu_graph::Element;

use crate::expr::{Expr, Memory};
use crate::loops::{offsets, per_loop};
use crate::nest::Nest;

/// A sign-extended f16 becomes its f32 by this shift, this mask and this factor. Scaling, rather than adding to the
/// exponent, also gives its subnormals.
pub const F16_SHIFT: i32 = 13;
pub const F16_MASK: i32 = i32::MIN | 0x7fff << F16_SHIFT;
pub const F16_REBIAS: f32 = f32::from_bits((127 + 112) << 23);

/// The numbers of weights to which quantisers give a scale of their own.
const GROUPS: [usize; 5] = [256, 128, 64, 32, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coding {
    /// Integers on a [`Grid`] for each result, or for each `group` of steps along the only reduction loop.
    Steps {
        bits: u32,
        group: Option<usize>,
    },
    Bf16,
    F16,
}

impl Coding {
    /// That of `weights`, a load of f32 in a reduction's term.
    pub fn of(nest: &Nest, weights: Expr) -> Option<Self> {
        let (access, span) = (nest.exprs.access(weights)?, nest.exprs.span(weights));
        let Memory::Table(table) = &access.memory else { return None };
        let along = |reduces: bool| per_loop(|d| if nest.reduces[d] == reduces { span[d] } else { 1 });
        let steps = offsets(0, &along(true), &access.strides);
        let starts: Vec<i64> = table
            .turns()
            .flat_map(|turn| offsets(access.offset + turn, &along(false), &access.strides))
            .collect();
        let holds = |&coding: &Self| {
            let length =
                if let Self::Steps { group: Some(group), .. } = coding { group } else { steps.len() };
            let read = |at: i64| f32::from_bits(table.read(Element::F32, at) as u32);
            starts.iter().all(|start| {
                steps.chunks(length).all(|run| {
                    let values: Vec<f32> = run.iter().map(|step| read(start + step)).collect();
                    match coding {
                        Self::Steps { bits, .. } => Grid::of(&values, bits).is_some(),
                        _ => values.into_iter().all(|it| coding.half(it).is_some()),
                    }
                })
            })
        };
        let divides = |group: &usize| {
            nest.loops(true).len() == 1 && *group < steps.len() && steps.len().is_multiple_of(*group)
        };
        let groups = || [None].into_iter().chain(GROUPS.into_iter().filter(divides).map(Some));
        let on_grids =
            [4, 8].into_iter().flat_map(|bits| groups().map(move |group| Self::Steps { bits, group }));
        on_grids.chain([Self::Bf16, Self::F16]).find(holds)
    }

    pub fn bits(self) -> usize {
        if let Self::Steps { bits, .. } = self { bits as usize } else { 16 }
    }

    /// The 16 bits of `value`, if it has an exact form of this kind.
    pub fn half(self, value: f32) -> Option<i16> {
        let bits = value.to_bits();
        if self == Self::Bf16 {
            return (bits as u16 == 0).then_some((bits >> 16) as i16);
        }
        let fields = (value.abs() / F16_REBIAS).to_bits() >> F16_SHIFT & 0x7fff;
        (f32::from_bits(fields << F16_SHIFT) * F16_REBIAS == value.abs())
            .then_some((fields | bits >> 31 << 15) as i16)
    }
}

/// Each weight is `scale` times the sum of `offset` and a signed integer of a few bits. So is zero.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub scale: f32,
    pub offset: i8,
}

impl Grid {
    /// Any part of the values that have a grid has one too, with or without more zeros.
    pub fn of(values: &[f32], bits: u32) -> Option<Self> {
        let largest = values.iter().fold(0f32, |largest, it| largest.max(it.abs()));
        if values.iter().all(|it| *it == 0.0) {
            return Some(Self { scale: 1.0, offset: 0 });
        }
        let half: i32 = 1 << (bits - 1);
        let fit = |scale: f32| {
            let (least, most) = values.iter().try_fold((0, 0), |(least, most), &value| {
                let steps = (value / scale).round() as i8;
                (f32::from(steps) * scale == value)
                    .then_some((least.min(steps.into()), most.max(steps.into())))
            })?;
            let offset: i32 = (most + 1 - half).max(0) + (least + half).min(0);
            (most - least < 2 * half).then_some(Self { scale, offset: offset as i8 })
        };
        // The largest weight is some count of steps, so the scale is one of a few floats near its quotient by that.
        let quotients = (1..=(2 * half - 1).min(128)).map(|count| largest / count as f32);
        quotients
            .flat_map(|it| [it, it.next_down(), it.next_up()])
            .filter(|it| is_moderate(*it))
            .find_map(fit)
    }

    pub fn stored(self, value: f32) -> i8 {
        (value / self.scale).round() as i8 - self.offset
    }
}

/// No count of steps then overflows or is subnormal.
fn is_moderate(scale: f32) -> bool {
    (1e-30..1e30).contains(&scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_dequantised_nibbles_has_a_grid_that_gives_it_back() {
        for scale in (0..300).map(|it| f32::from_bits(0x3a00_0000 + it * 27_961)) {
            for (zero, a, b) in (0..16 * 16 * 16).map(|it| (it & 15, it >> 4 & 15, it >> 8)) {
                let values = [a, b].map(|it| (it - zero) as f32 * scale);
                let grid = Grid::of(&values, 4).unwrap();
                for value in values {
                    assert!((-8..8).contains(&grid.stored(value)));
                    assert_eq!(f32::from(grid.stored(value) + grid.offset) * grid.scale, value);
                }
            }
        }
    }

    #[test]
    fn what_is_not_finite_or_is_too_fine_has_no_grid() {
        for value in [f32::NAN, f32::INFINITY, 1.0 / 17.0, 1e-40] {
            assert!(Grid::of(&[1.0, value], 4).is_none(), "{value}");
        }
    }
}
