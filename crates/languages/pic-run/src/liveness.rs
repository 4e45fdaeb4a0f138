//! Finds where each image of a function is used for the last time, so that it can be freed there.

use std::collections::BTreeSet;

use coralnpu_pic::program::{Block, Function, Op, Register};

type Registers = BTreeSet<Register>;

/// The registers to empty in one block.
#[derive(Clone, Default)]
pub struct Releases {
    pub on_entry: Registers,
    /// For each step, its inputs that nothing needs later, and its output if nothing needs it at all.
    pub steps: Vec<Vec<Register>>,
}

pub fn successors(block: &Block) -> Vec<usize> {
    match block.steps.last().map(|step| &step.op) {
        Some(&Op::Jump(target)) => vec![target],
        Some(&Op::Branch(then, otherwise)) => vec![then, otherwise],
        _ => Vec::new(),
    }
}

pub fn releases(function: &Function) -> Vec<Releases> {
    let made = function.iter().flat_map(|block| &block.steps);
    let made = made.filter(|step| matches!(step.op, Op::LoadImage | Op::Apply(_) | Op::Call(_)));
    let arguments = function.iter().flat_map(|block| &block.arguments).copied();
    let may_be_image: Registers = made.filter_map(|step| step.output).chain(arguments).collect();

    let mut live_in = vec![Registers::new(); function.len()];
    let mut releases = vec![Releases::default(); function.len()];
    let live_out = |live_in: &[Registers], block: &Block| -> Registers {
        successors(block).into_iter().flat_map(|next| &live_in[next]).copied().collect()
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, block) in function.iter().enumerate().rev() {
            let mut live = live_out(&live_in, block);
            let mut steps = Vec::new();
            for step in block.steps.iter().rev() {
                let unused = step.output.filter(|it| may_be_image.contains(it) && !live.remove(it));
                let last =
                    step.inputs.iter().copied().filter(|it| may_be_image.contains(it) && live.insert(*it));
                steps.push(last.chain(unused).collect());
            }
            steps.reverse();
            let on_entry = block.arguments.iter().copied().filter(|it| !live.remove(it)).collect();
            releases[index] = Releases { on_entry, steps };
            changed |= live != live_in[index];
            live_in[index] = live;
        }
    }
    // What only the other way out of a branch needs.
    for block in function {
        let live = live_out(&live_in, block);
        successors(block)
            .into_iter()
            .for_each(|next| releases[next].on_entry.extend(live.difference(&live_in[next])));
    }
    releases
}
