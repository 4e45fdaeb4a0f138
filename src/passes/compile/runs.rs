//! Cuts a block that IREE has a part in into runs of steps, and puts a launch in the place of each.

use std::collections::HashSet;

use coralnpu_graph::State;
use coralnpu_mlir::{Module, Operation, Value};

use super::{Compiler, Outcome, is_pending};
use crate::dialect::Launch;
use crate::passes::PassResult;
use crate::read::model::COPIES;
use crate::read::site::{BARRIER, IMPORT, before_aliases, is_alias};

/// What an operation and those inside it use, seen through aliases.
fn used<'m>(op: Operation<'m>) -> impl Iterator<Item = Value<'m>> {
    op.walk().into_iter().flat_map(Operation::operands).map(before_aliases)
}

fn has_layer(op: Operation<'_>) -> bool {
    op.walk().into_iter().any(is_pending)
}

impl<'m> Compiler<'_, 'm, '_> {
    /// `ops` are in one block and in order. No other operation among them uses their results.
    pub(super) fn runs(&mut self, ops: &[Operation<'m>]) -> PassResult<'m> {
        let steps = self.steps(ops);
        // A launch takes the place of its last step, so a run ends where anything else uses one of its results.
        let (mut runs, mut run, mut results) = (Vec::new(), Vec::new(), HashSet::new());
        for &op in ops {
            if steps.contains(&op) {
                run.push(op);
                results.extend(op.results());
            } else if !is_alias(op) && used(op).any(|value| results.contains(&value)) {
                runs.push(std::mem::take(&mut run));
                results.clear();
            }
        }
        runs.push(run);
        runs.iter().filter(|run| run.iter().any(|&op| has_layer(op))).try_for_each(|run| self.launch(run))
    }

    /// The layers and their loops, and the copies that carry one's result to another. IREE does the other copies.
    fn steps(&mut self, ops: &[Operation<'m>]) -> HashSet<Operation<'m>> {
        let (mut steps, mut copies, mut from_layers) = (HashSet::new(), Vec::new(), HashSet::new());
        for &op in ops {
            let is_copy = COPIES.contains(&op.name()) && used(op).any(|value| from_layers.contains(&value));
            if (is_copy || has_layer(op)) && self.sources.is_step(op) {
                from_layers.extend(op.results());
                copies.extend(is_copy.then_some(op));
                steps.extend((!is_copy).then_some(op));
            }
        }
        let mut for_layers: HashSet<_> = steps.iter().flat_map(|&op| used(op)).collect();
        for copy in copies.into_iter().rev() {
            if for_layers.contains(&copy.result()) {
                for_layers.extend(used(copy));
                steps.insert(copy);
            }
        }
        steps
    }

    fn launch(&mut self, run: &[Operation<'m>]) -> PassResult<'m> {
        let members: HashSet<_> = run.iter().flat_map(|op| op.walk()).collect();
        let outputs: Vec<_> =
            run.iter().flat_map(|op| op.results()).filter(|&it| escapes(it, &members)).collect();
        let mut reader = self.sources.reader();
        let tensors = run.iter().try_for_each(|&op| reader.step(op)).and_then(|()| reader.outputs(&outputs));
        let (mut model, inputs, layers) = (reader.model, reader.inputs, reader.layers);
        model.is_stretch = true;
        let mut tied_inputs = Vec::new();
        for next in tensors.expect("each step was read before") {
            let current = model.original(next);
            let tie = (model.inputs.iter().position(|&input| input == current))
                .filter(|&input| !tied_inputs.contains(&Some(input)) && is_spent(inputs[input], run));
            match tie {
                Some(_) => model.updates.push(State { current, next }),
                None => model.outputs.push(next),
            }
            tied_inputs.push(tie);
        }

        let (image, records) = match (self.compile(&model, &layers)?, run) {
            (Outcome::Compiled { image, records }, _) => (image, records),
            (Outcome::Changed, _) => return self.runs(run),
            // A loop is left to IREE, and a dispatch to the general path.
            (Outcome::TooLarge(cause), [only]) => {
                self.decline(*only, format_args!("no tuned code, because {cause}"));
                return Ok(());
            }
            (Outcome::TooLarge(_), _) => {
                return run.chunks(run.len().div_ceil(2)).try_for_each(|half| self.runs(half));
            }
        };
        let launch = Launch {
            image: &image,
            inputs: &inputs,
            outputs: &outputs.iter().map(|output| output.ty()).collect::<Vec<_>>(),
            sizes: &[],
            tied_inputs: &tied_inputs,
            records: &records,
        };
        for (output, tensor) in outputs.iter().zip(launch.insert_before(self.module, run[run.len() - 1])) {
            output.replace_uses_with(tensor);
            gather_aliases(tensor, &members);
        }
        run.iter().rev().for_each(|&op| erase_with_aliases(self.module, op));
        Ok(())
    }
}

/// Whether the launch of `run` may overwrite an input. Where it may not, IREE would make a copy that nothing counts.
fn is_spent<'m>(input: Value<'m>, run: &[Operation<'m>]) -> bool {
    let last = run[run.len() - 1];
    let block = last.block().expect("a step is in a block");
    let is_own = input.producer().map_or_else(
        || block.arguments().contains(&input),
        |op| op.block() == Some(block) && !matches!(op.name(), IMPORT | BARRIER),
    );
    let so_far = block.operations().into_iter().take_while(|&op| op != last).chain([last]);
    is_own && !escapes(input, &so_far.filter(|&op| !is_alias(op)).flat_map(Operation::walk).collect())
}

/// Whether anything but `members` uses the value, or an alias of it. A barrier is a use even if it has none.
fn escapes<'m>(value: Value<'m>, members: &HashSet<Operation<'m>>) -> bool {
    let is_outside = |user: Operation<'m>| {
        let is_last = || user.name() == BARRIER && user.is_unused();
        !members.contains(&user) && (!is_alias(user) || is_last() || escapes(user.result(), members))
    };
    value.users().into_iter().any(is_outside)
}

/// Moves the aliases of a tensor to just after it, since some came before the launch.
fn gather_aliases<'m>(tensor: Value<'m>, members: &HashSet<Operation<'m>>) {
    for alias in tensor.users().into_iter().filter(|user| is_alias(*user) && !members.contains(user)) {
        alias.move_after(tensor.producer().expect("the tensor is a result"));
        gather_aliases(alias.result(), members);
    }
}

/// Erases an operation whose results only aliases still use, and the barriers that only it used.
pub fn erase_with_aliases<'m>(module: &'m Module<'_>, op: Operation<'m>) {
    for alias in op.results().into_iter().flat_map(Value::users).filter(|&user| is_alias(user)) {
        erase_with_aliases(module, alias);
    }
    let scalars: Vec<_> = op.operands().into_iter().filter(|value| !value.ty().is_tensor()).collect();
    module.erase(op);
    for barrier in scalars.into_iter().filter_map(|scalar| scalar.produced_by(BARRIER)) {
        if barrier.is_unused() && barrier.block().is_some() {
            erase_with_aliases(module, barrier);
        }
    }
}
