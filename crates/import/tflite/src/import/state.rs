//! What lasts from one call to the next. All functions of a module share it.
//!
//! Within a call, what has been assigned is a value like any other. It is stored once, at the end.

use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Display, Formatter};

use coralnpu_layers::{Fault, Global, Result, Tensor};

use super::graph::Context;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A resource variable, by its container and its name.
    Variable([String; 2]),
    /// A tensor that is marked as a variable.
    Tensor { subgraph: usize, index: usize },
    /// What a custom operator keeps to itself. It may have several parts.
    Operator { subgraph: usize, index: usize, part: usize },
    /// A result of a model that computes none on some calls.
    Result { subgraph: usize, position: usize },
}

/// It displays as the declarations of its globals.
#[derive(Clone, Default)]
pub struct State {
    globals: BTreeMap<Key, (usize, Global)>,
    /// The subgraphs that `CALL_ONCE` has run.
    initializers: HashSet<usize>,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.globals.is_empty()
    }

    /// Gives `key` the value that it has before the first call.
    fn declare(&mut self, key: &Key, initial: Tensor) -> Result<Global> {
        let old = self.globals.get(key);
        let number = old.map_or(self.globals.len(), |(number, _)| *number);
        let global = Global::new(number, initial)
            .ok_or_else(|| Fault::unsupported("its first value is not constant"))?;
        if old.is_some_and(|(_, old)| !old.has_type_of(&global)) {
            return Err(Fault::unsupported("it changes the shape or the type of a variable"));
        }
        self.globals.insert(key.clone(), (number, global.clone()));
        Ok(global)
    }

    fn find(&mut self, key: &Key, initial: Tensor) -> Result<Global> {
        match self.globals.get(key) {
            Some((_, global)) => Ok(global.clone()),
            None => self.declare(key, initial),
        }
    }
}

impl Display for State {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.globals.values().try_for_each(|(_, global)| global.fmt(f))
    }
}

impl<'b> Context<'b> {
    /// The present value of `key`. It starts as `initial`, unless it has been given another first value.
    pub fn load(&self, key: &Key, initial: Tensor<'b>) -> Result<Tensor<'b>> {
        let global = self.state.borrow_mut().find(key, initial)?;
        Ok(if self.is_initializing.get() { global.initial(self.builder) } else { self.present(key) })
    }

    pub fn store(&self, key: &Key, initial: Tensor<'b>, value: Tensor<'b>) -> Result<()> {
        if self.is_initializing.get() {
            return self.state.borrow_mut().declare(key, value).map(drop);
        }
        let value = self.state.borrow_mut().find(key, initial)?.fit(value);
        let gated = |gate| {
            self.builder.map([gate, value, self.present(key)], |[is_open, new, old]| is_open.select(new, old))
        };
        let value = self.gate.get().map_or(value, gated);
        self.assigned.borrow_mut().insert(key.clone(), value);
        Ok(())
    }

    /// The value of a key that has been loaded or stored.
    pub(super) fn present(&self, key: &Key) -> Tensor<'b> {
        let assigned = self.assigned.borrow().get(key).copied();
        assigned.unwrap_or_else(|| self.state.borrow().globals[key].1.load(self.builder))
    }

    /// Ends the call.
    pub(super) fn store_assigned(&self) {
        self.assigned
            .borrow()
            .iter()
            .for_each(|(key, &value)| self.state.borrow().globals[key].1.store(value));
    }

    /// Runs a subgraph now, for the first values that it gives to variables, unless that has been done.
    pub fn initialize(&'b self, subgraph: usize) -> Result<()> {
        if !self.state.borrow_mut().initializers.insert(subgraph) {
            return Ok(());
        }
        let (checkpoint, outer) = (self.builder.checkpoint(), self.is_initializing.replace(true));
        let outcome = self.call(subgraph, &[]);
        self.is_initializing.set(outer);
        self.builder.rewind(checkpoint);
        outcome.map(drop)
    }

    /// On a call for which `is_open` is not set, the operators after this one change no state and no result.
    pub fn go_on_if(&self, is_open: Tensor<'b>) -> Result<()> {
        if self.depth.get() > 0 {
            return Err(Fault::unsupported("it ends some calls early, from inside a loop or a branch"));
        }
        let both = self.gate.get().map_or(is_open, |gate| self.builder.map([gate, is_open], |[a, b]| a & b));
        self.gate.set(Some(both));
        Ok(())
    }
}
