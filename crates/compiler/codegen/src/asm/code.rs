//! Finished instructions that still know their loops, and their layout as a program.

use coralnpu_isa::{Condition, Inst, XReg};

/// The farthest that a conditional branch reaches back, in instructions.
const BRANCH_REACH: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub(super) pieces: Vec<Piece>,
}

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Inst(Inst),
    /// Marks for the estimate: the DMA engine starts work of `cycles`, and the core waits for it.
    DmaStarts {
        cycles: u32,
    },
    DmaEnds,
    /// The body counts `counter` down: from `count`, or from one less if there is a `before_last`.
    Loop {
        count: usize,
        counter: XReg,
        /// Whether the counter may start lower, and at 0.
        is_bounded: bool,
        body: Code,
        before_last: Code,
    },
}

impl Code {
    pub fn instructions(&self) -> Vec<Inst> {
        let mut insts = Vec::new();
        self.lay_out(&mut insts);
        insts
    }

    fn lay_out(&self, insts: &mut Vec<Inst>) {
        let bytes = |instructions: usize| 4 * instructions as i32;
        for piece in &self.pieces {
            match piece {
                Piece::Inst(inst) => insts.push(*inst),
                Piece::DmaStarts { .. } | Piece::DmaEnds => {}
                Piece::Loop { counter, is_bounded, body, before_last, .. } => {
                    if *is_bounded {
                        insts.extend([branch_if_positive(*counter, 8), Inst::MPAUSE]);
                    }
                    let top = insts.len();
                    let jump_back =
                        |insts: &[Inst]| Inst::Jal { rd: XReg::ZERO, offset: -bytes(insts.len() - top) };
                    body.lay_out(insts);
                    if insts.len() - top <= BRANCH_REACH {
                        insts.push(branch_if_positive(*counter, -bytes(insts.len() - top)));
                    } else {
                        insts.push(Inst::Branch {
                            condition: Condition::Ge,
                            rs1: XReg::ZERO,
                            rs2: *counter,
                            offset: 8,
                        });
                        insts.push(jump_back(insts));
                    }
                    // Only now is it known how far the jump over the loop goes.
                    if *is_bounded {
                        insts[top - 1] = Inst::Jal { rd: XReg::ZERO, offset: bytes(insts.len() + 1 - top) };
                    }
                    // With the counter at 0 there is one more iteration to come, which leaves it at -1.
                    if !before_last.pieces.is_empty() {
                        let last = before_last.instructions();
                        insts.push(branch_if_negative(*counter, bytes(last.len() + 2)));
                        insts.extend(last);
                        insts.push(jump_back(insts));
                    }
                }
            }
        }
    }
}

pub(super) fn branch_if_positive(counter: XReg, offset: i32) -> Inst {
    Inst::Branch { condition: Condition::Lt, rs1: XReg::ZERO, rs2: counter, offset }
}

pub(super) fn branch_if_negative(counter: XReg, offset: i32) -> Inst {
    Inst::Branch { condition: Condition::Lt, rs1: counter, rs2: XReg::ZERO, offset }
}
