//! The offset of a gather, as a sum whose terms each follow few loops.
//!
//! Where only one term moves along the lanes, and does so in equal steps, the gather is a plain load from an address
//! that the scalar core adds up.

use coralnpu_graph::{Binary, Element};

use super::{Expr, Exprs, Node};
use crate::error::Unsupported;
use crate::loops::{Extents, MAX_LOOPS, SINGLE, STILL, Strides, offsets, per_loop, volume};

/// A run of fewer elements is joined with the loop that continues it, so that a vector can cover both.
const SHORT_RUN: usize = 64;

/// The table of a joined run has no more entries than this.
const MAX_RUN: usize = 4096;

impl Exprs {
    /// `start + Σ steps[d] · loop[d]`, plus the `others`.
    pub fn offset(
        &mut self,
        mut start: i64,
        steps: &Strides,
        mut others: Vec<Expr>,
    ) -> Result<Expr, Unsupported> {
        let taken: Vec<Extents> = others.iter().map(|&it| self.variation(it)).collect();
        let run = self.run(&per_loop(|d| if taken.iter().any(|it| it[d] > 1) { 0 } else { steps[d] }));
        let is_joined = run.iter().filter(|&&extent| extent > 1).count() > 1;
        for d in (0..MAX_LOOPS).filter(|&d| steps[d] != 0 && !(is_joined && run[d] > 1)) {
            let mut along = STILL;
            along[d] = steps[d];
            others.push(self.ramp(0, &along)?);
        }
        others.extend(is_joined.then(|| self.table(Element::I32, &run, &offsets(0, &run, steps))));

        let mut terms: Vec<Expr> = Vec::new();
        for term in others {
            let is_alike =
                |it: &Expr| self.is_known(*it) && self.is_known(term) && self.span(*it) == self.span(term);
            match (self.as_const(term), terms.iter().position(is_alike)) {
                (Some(value), _) => start += value,
                (_, Some(alike)) => terms[alike] = self.binary(Binary::AddI, terms[alike], term),
                _ => terms.push(term),
            }
        }
        // The terms of outer loops come first, so that their sums are taken outside the inner loops.
        terms.sort_by_key(|&it| self.variation(it).iter().rposition(|&extent| extent > 1));
        let mut sum = self.constant(Element::I32, start);
        for term in terms {
            let term = self.keep(term);
            sum = self.binary(Binary::AddI, sum, term);
        }
        Ok(sum)
    }

    /// The innermost loops that `steps` walk as one.
    pub fn run(&self, steps: &Strides) -> Extents {
        let (mut run, mut next) = (SINGLE, None);
        for d in (0..MAX_LOOPS).rev().filter(|&d| steps[d] != 0) {
            let (length, extent) = (volume(&run), self.extents[d]);
            if next.is_some_and(|next| next != steps[d] || length >= SHORT_RUN || length * extent > MAX_RUN) {
                break;
            }
            (run[d], next) = (extent, Some(steps[d] * extent as i64));
        }
        run
    }

    /// The loops along which anything that `expr` loads moves.
    pub fn variation(&self, expr: Expr) -> Extents {
        let spans: Vec<Extents> = self.reachable([expr]).into_iter().map(|it| self.span(it)).collect();
        per_loop(|d| spans.iter().map(|span| span[d]).max().unwrap_or(1))
    }

    /// What `expr` is the sum of, in order.
    pub fn terms(&self, expr: Expr) -> Vec<Expr> {
        match self.as_binary(Binary::AddI, expr) {
            Some((a, b)) => [self.terms(a), self.terms(b)].concat(),
            None => vec![expr],
        }
    }

    /// The table of a term that moves along loop `d` alone, and its first value and its step, if all steps are equal.
    pub fn as_ramp(&self, term: Expr, d: usize) -> Option<(Expr, i64, i64)> {
        let Node::Kept(table) = *self.node(term) else { return None };
        let span = Some(self.span(table)).filter(|span| span[d] > 1 && volume(span) == span[d])?;
        let values = self.values(table, &span);
        let step = values[1] - values[0];
        values.windows(2).all(|pair| pair[1] - pair[0] == step).then_some((table, values[0], step))
    }
}
