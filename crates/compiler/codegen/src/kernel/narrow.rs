//! Finds the steps of an integer sum that can be added in 16 bits, before one wide addition takes them all.
//!
//! Any two products of bytes can. With the weights known, so can as many as stay in range in every place where the
//! same code runs.

use std::cell::RefCell;
use std::rc::Rc;

use coralnpu_graph::Binary;
use coralnpu_isa::Sew;
use rustc_hash::FxHashMap as HashMap;

use super::value::sew_of;
use crate::expr::{Expr, Range};
use crate::loops::{Extents, MAX_LOOPS, Point, STILL, per_loop, points, spread, volume};
use crate::nest::{Nest, Reduction};

/// With more weights, some place nearly always rules out every longer group, and to look takes long.
const MAX_WEIGHTS: usize = 1 << 17;

/// Each is the steps of one 16-bit sum.
type Groups = Rc<Vec<Vec<Point>>>;

/// The loops of a block's steps, its extents, and how many steps a sum may skip.
type Question = (Vec<usize>, Extents, usize);

pub struct NarrowSums<'a> {
    nest: &'a Nest,
    /// How many terms fit whatever their values.
    sure: usize,
    /// The range of the other factor, and the weights.
    product: Option<(Range, Expr)>,
    found: RefCell<HashMap<Question, Groups>>,
}

impl<'a> NarrowSums<'a> {
    /// `None` unless `nest` has a sum of 32 bits whose terms fit 16.
    pub fn of(nest: &'a Nest) -> Option<Self> {
        let Reduction { combine: Binary::AddI, term, .. } = nest.reduction? else { return None };
        let (exprs, limits) = (&nest.exprs, Range::signed(16));
        let Range { low, high } = exprs.range(term);
        let sure = (limits.high / high.max(1)).min(limits.low / low.min(-1)) as usize;
        let is_table = |it: Expr| exprs.is_known(it) && (2..=MAX_WEIGHTS).contains(&volume(&exprs.span(it)));
        let product = exprs.as_binary(Binary::MulI, term).filter(|&(_, weights)| is_table(weights));
        let product = product.map(|(input, weights)| (exprs.range(input), weights));
        (sure > 0 && sew_of(exprs.element(term)) == Sew::E32).then(|| Self {
            nest,
            sure,
            product,
            found: RefCell::default(),
        })
    }

    /// The steps along `loops` of a `block`, in groups. A group may pass over up to `skips` steps that do not fit it.
    pub fn groups(&self, loops: &[usize], block: &Extents, skips: usize) -> Groups {
        let block = per_loop(|d| if loops.contains(&d) { block[d] } else { 1 });
        let find = || {
            let steps = points(loops, &block);
            match self
                .product
                .filter(|&(_, weights)| loops.iter().all(|&d| self.nest.exprs.span(weights)[d] > 1))
            {
                Some((input, weights)) => first_fit(
                    self.terms(loops, &block, input, weights).into_iter().zip(steps).collect(),
                    skips,
                ),
                None => steps.chunks(self.sure).map(<[_]>::to_vec).collect(),
            }
        };
        self.found.borrow_mut().entry((loops.to_vec(), block, skips)).or_insert_with(|| find().into()).clone()
    }

    /// For each step of a block, the least and the greatest value of its term in each place where it runs.
    fn terms(&self, loops: &[usize], block: &Extents, input: Range, weights: Expr) -> Vec<Bounds> {
        let span = self.nest.exprs.span(weights);
        let (mut strides, mut steps) = (STILL, 1);
        loops.iter().rev().for_each(|&d| (strides[d], steps) = (steps as i64, steps * block[d]));
        // A weight's position is its place times the steps, plus its step.
        let (mut positions, mut all) =
            (vec![0], steps * (0..MAX_LOOPS).map(|d| span[d].div_ceil(block[d])).product::<usize>());
        let places = all / steps;
        for d in 0..MAX_LOOPS {
            all /= span[d].div_ceil(block[d]);
            positions = spread(
                positions,
                (0..span[d]).map(|it| (it / block[d] * all) as i64 + (it % block[d]) as i64 * strides[d]),
            );
        }
        let values = self.nest.exprs.values(weights, &span);
        let mut terms = vec![vec![[0; 2]; places * values.len() / positions.len()]; steps];
        for (turn, values) in values.chunks(positions.len()).enumerate() {
            for (&position, weight) in positions.iter().zip(values) {
                let [a, b] = [input.low, input.high].map(|it| (it * weight) as i32);
                terms[position as usize % steps][turn * places + position as usize / steps] =
                    [a.min(b).min(0), a.max(b).max(0)];
            }
        }
        terms
    }
}

/// One pair for each place. They hold 0, so that a group with some of its steps left out fits too.
type Bounds = Vec<[i32; 2]>;

fn first_fit(mut left: Vec<(Bounds, Point)>, skips: usize) -> Vec<Vec<Point>> {
    let mut groups = Vec::new();
    while !left.is_empty() {
        let (mut sum, first) = left.remove(0);
        let (mut group, mut skipped) = (vec![first], 0);
        while let Some((term, _)) = left.get(skipped).filter(|_| skipped <= skips) {
            let fits = |(sum, term): (&[i32; 2], &[i32; 2])| {
                [0, 1].iter().all(|&it| i16::try_from(sum[it] + term[it]).is_ok())
            };
            if sum.iter().zip(term).all(fits) {
                let (term, step) = left.remove(skipped);
                sum.iter_mut().zip(term).for_each(|(sum, term)| *sum = [sum[0] + term[0], sum[1] + term[1]]);
                group.push(step);
            } else {
                skipped += 1;
            }
        }
        groups.push(group);
    }
    groups
}
