//! Merges like pieces of straight-line code, so that each does its next step before any does the one after.
//!
//! The vector unit dispatches in order, so a piece alone waits out every latency, and changes the element width for
//! itself. This comes before registers are allocated, while nothing but its operands holds an operation back.

use std::collections::VecDeque;

use super::op::{Op, Opcode, Reg};

/// A later piece may use what an earlier one makes, and only that orders them.
pub fn merge(pieces: Vec<Vec<Op>>) -> Vec<Op> {
    let mut pieces: Vec<VecDeque<Op>> = pieces.into_iter().map(VecDeque::from).collect();
    let mut merged = Vec::new();
    while pieces.iter().any(|piece| !piece.is_empty()) {
        for index in 0..pieces.len() {
            let step = step(&pieces[index]);
            let is_to_come = |reg: Reg| {
                reg != Reg::MASK
                    && pieces[..index]
                        .iter()
                        .flatten()
                        .any(|op| op.dest.is_some_and(|dest| dest.id == reg.id))
            };
            if !pieces[index].range(..step).flat_map(Op::reads).any(is_to_come) {
                merged.extend(pieces[index].drain(..step));
            }
        }
    }
    merged
}

/// How many operations make the next step: those up to one that computes or stores, and all that use its mask.
fn step(piece: &VecDeque<Op>) -> usize {
    let computes =
        |op: &Op| matches!(op.code, Opcode::Vector(..) | Opcode::StoreVector(_) | Opcode::Gather(_));
    let Some(first) = piece.iter().position(computes) else { return piece.len() };
    if piece[first].dest != Some(Reg::MASK) {
        return first + 1;
    }
    let under_it = piece.iter().enumerate().skip(first + 1).take_while(|(_, op)| op.dest != Some(Reg::MASK));
    under_it.filter(|(_, op)| op.reads().any(|reg| reg == Reg::MASK)).last().map_or(first, |(last, _)| last)
        + 1
}
