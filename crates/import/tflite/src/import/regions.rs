//! Loops and branches that carry, beside their own values, the state that is assigned inside them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use coralnpu_layers::{Checkpoint, Fault, Result, Tensor};

use super::Key;
use super::graph::Context;

/// A point to which a function can go back, with what had been assigned there.
pub struct Mark<'b>(Checkpoint, BTreeMap<Key, Tensor<'b>>);

/// One attempt at a loop or a branch.
struct Carrier<'a, 'b> {
    context: &'a Context<'b>,
    before: &'a Mark<'b>,
    keys: &'a BTreeSet<Key>,
    /// What was assigned inside, and is not among `keys`.
    missed: RefCell<BTreeSet<Key>>,
}

impl<'b> Carrier<'_, 'b> {
    /// `values`, and then the state.
    fn pack(&self, mut values: Vec<Tensor<'b>>) -> Vec<Tensor<'b>> {
        let assigned = self.context.assigned.borrow();
        let changed = assigned.iter().filter(|&(key, value)| self.before.1.get(key) != Some(value));
        self.missed
            .borrow_mut()
            .extend(changed.map(|(key, _)| key).filter(|key| !self.keys.contains(key)).cloned());
        values.extend(self.keys.iter().map(|key| self.context.present(key)));
        values
    }

    /// The reverse.
    fn unpack<'v>(&self, all: &'v [Tensor<'b>]) -> &'v [Tensor<'b>] {
        let (values, state) = all.split_at(all.len() - self.keys.len());
        let mut assigned = self.before.1.clone();
        assigned.extend(self.keys.iter().cloned().zip(state.iter().copied()));
        self.context.assigned.replace(assigned);
        values
    }
}

impl<'b> Context<'b> {
    pub fn mark(&self) -> Mark<'b> {
        Mark(self.builder.checkpoint(), self.assigned.borrow().clone())
    }

    pub fn rewind(&self, mark: &Mark<'b>) {
        self.builder.rewind(mark.0);
        self.assigned.replace(mark.1.clone());
    }

    /// The results of `arm`, for the one truth value of `condition`.
    pub fn branch(
        &self,
        condition: Tensor<'b>,
        arm: impl Fn(bool) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        if let Some(known) = condition.as_uniform().and_then(|it| it.as_integer()) {
            return arm(known != 0);
        }
        self.carrying(|carrier| {
            self.builder.branch(condition, |holds| {
                self.assigned.replace(carrier.before.1.clone());
                Ok(carrier.pack(arm(holds)?))
            })
        })
    }

    /// Runs `body` for as long as `condition` holds.
    pub fn repeat_while(
        &self,
        first: &[Tensor<'b>],
        condition: impl Fn(&[Tensor<'b>]) -> Result<Tensor<'b>>,
        body: impl Fn(&[Tensor<'b>]) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        self.carrying(|carrier| {
            let test = |all: &[Tensor<'b>]| {
                let (values, before) = (carrier.unpack(all), self.assigned.borrow().clone());
                let truth = condition(values)?;
                let is_pure = *self.assigned.borrow() == before;
                is_pure
                    .then_some(truth)
                    .ok_or_else(|| Fault::unsupported("its condition changes the model's state"))
            };
            let step = |all: &[Tensor<'b>]| Ok(carrier.pack(body(carrier.unpack(all))?));
            self.builder.repeat_while(&carrier.pack(first.to_vec()), test, step)
        })
    }

    /// Only lowering a subgraph shows what it assigns, so `build` is tried until it carries all of that.
    fn carrying(
        &self,
        build: impl Fn(&Carrier<'_, 'b>) -> Result<Vec<Tensor<'b>>>,
    ) -> Result<Vec<Tensor<'b>>> {
        let (before, mut keys) = (self.mark(), BTreeSet::new());
        loop {
            let carrier = Carrier { context: self, before: &before, keys: &keys, missed: RefCell::default() };
            let results = carrier.unpack(&build(&carrier)?).to_vec();
            let missed = carrier.missed.into_inner();
            if missed.is_empty() {
                return Ok(results);
            }
            keys.extend(missed);
            self.rewind(&before);
        }
    }
}
