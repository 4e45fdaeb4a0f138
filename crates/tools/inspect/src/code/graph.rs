//! The control-flow graph of one function.

use std::collections::BTreeSet;
use std::ops::Range;

use coralnpu_isa::{Inst, SystemOp, XReg};

pub struct Block {
    pub insts: Range<usize>,
    pub successors: Vec<usize>,
}

pub struct Graph {
    /// Those that the entry reaches, in the order of their addresses.
    pub blocks: Vec<Block>,
    pub entry: usize,
}

fn target(index: usize, offset: i32) -> usize {
    index.wrapping_add_signed(offset as isize / 4)
}

/// Where an instruction may go, if not simply to the next. A call returns, and a jump through a register leaves.
fn jumps(code: &[Option<Inst>], index: usize) -> Option<Vec<usize>> {
    let mut targets = match code[index] {
        Some(Inst::Branch { offset, .. }) => vec![index + 1, target(index, offset)],
        Some(Inst::Jal { rd: XReg::RA, .. } | Inst::Jalr { rd: XReg::RA, .. }) if index + 1 < code.len() => {
            return None;
        }
        Some(Inst::Jal { offset, .. }) => vec![target(index, offset)],
        Some(Inst::Jalr { .. } | Inst::System(SystemOp::Ebreak | SystemOp::Mpause)) | None => Vec::new(),
        Some(_) if index + 1 < code.len() => return None,
        Some(_) => Vec::new(),
    };
    targets.retain(|&target| target < code.len());
    Some(targets)
}

impl Graph {
    /// `entry` must be an index of `code`.
    pub fn new(code: &[Option<Inst>], entry: usize) -> Self {
        let mut starts = BTreeSet::from([entry]);
        let mut reached = vec![false; code.len()];
        let mut pending = vec![entry];
        while let Some(index) = pending.pop() {
            if std::mem::replace(&mut reached[index], true) {
                continue;
            }
            match jumps(code, index) {
                Some(targets) => {
                    starts.extend(&targets);
                    pending.extend(targets);
                }
                None => pending.push(index + 1),
            }
        }

        let ordered: Vec<usize> = starts.iter().copied().collect();
        let number = |start: usize| ordered.partition_point(|&other| other < start);
        let block = |&start: &usize| {
            let mut last = start;
            while jumps(code, last).is_none() && !starts.contains(&(last + 1)) {
                last += 1;
            }
            let successors = jumps(code, last).unwrap_or_else(|| vec![last + 1]);
            Block { insts: start..last + 1, successors: successors.into_iter().map(number).collect() }
        };
        Self { blocks: ordered.iter().map(block).collect(), entry: number(entry) }
    }

    pub fn instructions(&self) -> usize {
        self.blocks.iter().map(|block| block.insts.len()).sum()
    }

    /// The entries of the functions that are called directly.
    pub fn callees(&self, code: &[Option<Inst>]) -> BTreeSet<usize> {
        let callee = |index: usize| match code[index]? {
            Inst::Jal { rd: XReg::RA, offset } => Some(target(index, offset)).filter(|&it| it < code.len()),
            _ => None,
        };
        self.blocks.iter().flat_map(|block| block.insts.clone()).filter_map(callee).collect()
    }

    /// Every block, each before its successors except along the edges that close cycles.
    pub fn reverse_postorder(&self) -> Vec<usize> {
        let mut order = Vec::new();
        let mut seen = vec![false; self.blocks.len()];
        seen[self.entry] = true;
        let mut path = vec![(self.entry, self.blocks[self.entry].successors.iter())];
        while let Some((block, successors)) = path.last_mut() {
            match successors.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                Some(&next) => path.push((next, self.blocks[next].successors.iter())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }

    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for (index, block) in self.blocks.iter().enumerate() {
            block.successors.iter().for_each(|&next| predecessors[next].push(index));
        }
        predecessors
    }
}
