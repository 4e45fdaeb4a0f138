//! The points of an integer set, in the order in which a tile holds them.

use super::{AffineMap, Expr, IntegerSet};
use crate::limits;

/// Bounds beyond this count as none, which keeps the arithmetic on them from overflowing.
const FAR: i128 = 1 << 48;

/// The least and the greatest value of each dimension.
pub struct Bounds {
    pub ranges: Vec<(Option<i64>, Option<i64>)>,
    /// Whether every point within them is in the set.
    pub is_box: bool,
}

#[derive(Clone, Debug)]
pub enum Points {
    /// `nesting` lists the dimensions from the slowest to the fastest.
    Box {
        corner: Vec<i64>,
        extents: Vec<usize>,
        nesting: Vec<usize>,
    },
    List(Vec<Vec<i64>>),
}

impl IntegerSet {
    /// A box around the set, for the given values of its symbols.
    pub fn bounds(&self, symbols: &[i64]) -> Bounds {
        let rank = self.dimensions;
        let bind =
            |it: usize| if it < rank { Expr::Variable(it) } else { Expr::Constant(symbols[it - rank]) };
        let mut is_box = true;
        // Each row says that `constant + Σ slope · dimension` is not negative.
        let mut rows: Vec<(i128, Vec<i128>)> = Vec::new();
        for (expr, is_zero) in self.constraints.iter() {
            let linear =
                if self.symbols == 0 { expr.linear(rank) } else { expr.substitute(&bind).linear(rank) };
            let Some((constant, slopes)) = linear else {
                is_box = false;
                continue;
            };
            is_box &= match slopes.iter().filter(|slope| **slope != 0).count() {
                0 => constant == 0 || constant > 0 && !is_zero,
                moving => moving == 1,
            };
            for sign in [1, -1].into_iter().take(1 + usize::from(*is_zero)) {
                rows.push((
                    sign * i128::from(constant),
                    slopes.iter().map(|&it| sign * i128::from(it)).collect(),
                ));
            }
        }
        let mut ranges = vec![(None, None); rank];
        for _ in 0..if is_box { 1 } else { rank + 1 } {
            rows.iter().for_each(|(constant, slopes)| tighten(&mut ranges, *constant, slopes));
        }
        Bounds { ranges, is_box }
    }
}

/// Bounds each dimension of a row by the most that the others can add.
fn tighten(ranges: &mut [(Option<i64>, Option<i64>)], constant: i128, slopes: &[i128]) {
    let moving = || (0..slopes.len()).filter(|&it| slopes[it] != 0);
    for own in moving() {
        let most = |it: usize| {
            Some(slopes[it] * i128::from(if slopes[it] > 0 { ranges[it].1 } else { ranges[it].0 }?))
        };
        let Some(others) = moving().filter(|&it| it != own).map(most).sum::<Option<i128>>() else { continue };
        let reach = (constant + others).div_euclid(slopes[own].abs());
        let (least, greatest) = &mut ranges[own];
        match reach.clamp(-FAR, FAR) as i64 {
            _ if reach >= FAR => {}
            reach if slopes[own] > 0 => *least = Some(least.map_or(-reach, |it| it.max(-reach))),
            reach => *greatest = Some(greatest.map_or(reach, |it| it.min(reach))),
        }
    }
}

impl Points {
    /// The points of a set with no symbols, sorted by `order`. Where the set has no bound, the tile's `shape`
    /// gives one. Listing points uses up `budget`.
    pub fn of(
        set: &IntegerSet,
        order: &AffineMap,
        shape: &[usize],
        budget: &mut usize,
    ) -> Result<Self, String> {
        let Bounds { ranges, is_box } = set.bounds(&[]);
        let (mut corner, mut extents) = (Vec::new(), Vec::new());
        for (dimension, (least, greatest)) in ranges.into_iter().enumerate() {
            let least = least.unwrap_or(0);
            let of_shape = (shape.len() == set.dimensions).then(|| least + shape[dimension] as i64 - 1);
            let greatest =
                greatest.or(of_shape).ok_or(format!("dimension {dimension} has no upper bound"))?;
            corner.push(least);
            extents.push((greatest - least + 1).max(0) as usize);
        }
        let volume = extents.iter().fold(1, |volume: usize, &extent| volume.saturating_mul(extent));
        if volume > limits::ELEMENTS {
            return Err(format!("it spans more than the limit of {} points", limits::ELEMENTS));
        }
        if let Some(nesting) = order.projection().filter(|it| is_box && it.len() == set.dimensions) {
            return Ok(Self::Box { corner, extents, nesting });
        }
        // A point costs more with more operators to evaluate, and more numbers to keep.
        let expressions = set.constraints.iter().map(|(expr, _)| expr).chain(order.results.iter());
        let steps: usize = expressions.map(|expr| 1 + expr.operators()).sum();
        let work = volume.saturating_mul(1 + steps / 64 + (set.dimensions + order.results.len()) / 12);
        *budget = budget.checked_sub(work).ok_or_else(|| {
            format!(
                "the tiles that are not boxes span more than the limit of {} points",
                limits::LISTED_POINTS
            )
        })?;
        let mut points = Vec::new();
        let around = Self::Box { corner, extents, nesting: (0..set.dimensions).collect() };
        around.visit(&mut vec![0; set.dimensions], false, |point| {
            points.extend(set.contains(point).then(|| point.to_vec()));
        });
        if *order != AffineMap::identity(set.dimensions) {
            points.sort_by_cached_key(|point| {
                order.results.iter().map(|it| it.evaluate(point)).collect::<Vec<_>>()
            });
        }
        Ok(Self::List(points))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Box { extents, .. } if extents.contains(&0) => 0,
            Self::Box { extents, .. } => extents.iter().product(),
            Self::List(points) => points.len(),
        }
    }

    /// The fastest dimension of a box, and its extent.
    pub fn row(&self) -> Option<(usize, usize)> {
        let Self::Box { extents, nesting, .. } = self else { return None };
        nesting.last().map(|&dimension| (dimension, extents[dimension]))
    }

    /// Puts each point, or with `by_rows` the first of each [`Self::row`], at the start of `variables`.
    pub fn visit(&self, variables: &mut [i64], by_rows: bool, mut visit: impl FnMut(&[i64])) {
        match self {
            Self::List(points) => {
                for point in points {
                    variables[..point.len()].copy_from_slice(point);
                    visit(variables);
                }
            }
            Self::Box { .. } if self.count() == 0 => {}
            Self::Box { corner, extents, nesting } => {
                variables[..corner.len()].copy_from_slice(corner);
                let outer = &nesting[..nesting.len().saturating_sub(usize::from(by_rows))];
                loop {
                    visit(variables);
                    let has_room = |&it: &usize| variables[it] + 1 < corner[it] + extents[it] as i64;
                    let Some(level) = outer.iter().rposition(has_room) else { return };
                    variables[outer[level]] += 1;
                    outer[level + 1..].iter().for_each(|&it| variables[it] = corner[it]);
                }
            }
        }
    }
}
