//! Rewrites that give every result the same bits for less work, and that need the whole nest or the whole model.

mod affine;
mod channels;
mod epilogue;
mod order;
mod unread;

use coralnpu_graph::Binary;

use crate::expr::{Expr, Exprs, Fixed, Node};
use crate::flow::{Flow, Item};
use crate::nest::Nest;

pub fn simplify(flow: &mut Flow, dtcm_bytes: usize) {
    channels::drop_constant(flow);
    unread::skip(flow);
    for item in &mut flow.items {
        if let Item::Nest(nest) = item {
            affine::fit(nest);
            round_away_by_multiplying(nest);
        }
    }
    epilogue::fuse(flow, dtcm_bytes / 2);
    order::close_gaps(flow);
}

/// The core rounds halves up, so to round one away from zero a negative value first steps down, in two instructions.
/// The high word of its product with a little over a quarter is one, and does two bits of the shift besides.
fn round_away_by_multiplying(nest: &mut Nest) {
    let cheaper = |exprs: &mut Exprs, node: &Node| -> Option<Expr> {
        let Node::Fixed(Fixed::ShiftRoundAway, value, amount) = *node else { return None };
        let range = exprs.range(value);
        (range.low < 0 && range.fits(30) && exprs.range(amount).low >= 3).then(|| {
            let factor = exprs.constant(exprs.element(value), (1 << 30) + 1);
            let (quarter, rest) =
                (exprs.fixed(Fixed::MulHigh, value, factor), exprs.with(Binary::SubI, amount, 2));
            exprs.fixed(Fixed::ShiftRound, quarter, rest)
        })
    };
    nest.result = nest.exprs.rewrite(nest.result, cheaper);
}
