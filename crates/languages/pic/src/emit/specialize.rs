//! Copies of functions for constant arguments. A window whose parameter is constant is many times cheaper.

use std::collections::{HashMap, HashSet, VecDeque};

use super::expression::{Number, Value};
use super::relevance::Variable;
use crate::syntax::Function;

/// Each copy is compiled on its own. A call past a limit goes to the function as it was written.
const MAX_COPIES_OF_ONE: usize = 8;
const MAX_COPIES: usize = 64;
const MAX_COPIED_BYTES: usize = 4 << 20;

/// A function as written, or a copy of it.
#[derive(Clone)]
pub struct Instance<'a> {
    pub function: &'a Function<'a>,
    pub symbol: String,
    /// The bits of each parameter that is constant in this copy, which does not take it, by position.
    pub constants: Vec<(usize, u64)>,
}

impl<'a> Instance<'a> {
    pub fn as_written(function: &'a Function<'a>) -> Self {
        Self { function, symbol: function.name.text.to_owned(), constants: Vec::new() }
    }

    pub fn constant(&self, parameter: usize) -> Option<f64> {
        let index = self.constants.binary_search_by_key(&parameter, |it| it.0).ok()?;
        Some(f64::from_bits(self.constants[index].1))
    }
}

/// The instances that calls have asked for. The default makes no copies.
#[derive(Default)]
pub struct Instances<'a> {
    relevant: HashSet<Variable<'a>>,
    /// The length of each function's text.
    sizes: HashMap<&'a str, usize>,
    copies: Vec<Instance<'a>>,
    copied_bytes: usize,
    /// The functions that are needed as written.
    needed: HashSet<&'a str>,
    /// The instances that have yet to be written.
    pub pending: VecDeque<Instance<'a>>,
    /// The functions that another calls.
    pub called: HashSet<&'a str>,
}

impl<'a> Instances<'a> {
    pub fn new(relevant: HashSet<Variable<'a>>, sizes: HashMap<&'a str, usize>) -> Self {
        Self { relevant, sizes, ..Self::default() }
    }

    pub fn may_copy(&self, function: &Function<'a>) -> bool {
        function.parameters.iter().any(|(_, name)| self.relevant.contains(&(function.name.text, name.text)))
    }

    /// The instance for a call.
    pub fn choose(&mut self, caller: &str, function: &'a Function<'a>, arguments: &[Value]) -> Instance<'a> {
        let name = function.name.text;
        self.called.extend((caller != name).then_some(name));
        let constant = |(index, argument): (usize, &Value)| match argument {
            Value::Number(Number::Constant(number))
                if self.relevant.contains(&(name, function.parameters[index].1.text)) =>
            {
                Some((index, number.to_bits()))
            }
            _ => None,
        };
        let constants: Vec<_> = arguments.iter().enumerate().filter_map(constant).collect();
        if constants.is_empty() {
            return self.require(function);
        }
        let siblings: Vec<_> = self.copies.iter().filter(|it| it.function.name.text == name).collect();
        if let Some(&copy) = siblings.iter().find(|it| it.constants == constants) {
            return copy.clone();
        }
        let (count, bytes) = (siblings.len(), self.copied_bytes + self.sizes[name]);
        // Conditions are not folded, so a recursion that changes its constants would never end.
        if caller == name
            || count == MAX_COPIES_OF_ONE
            || self.copies.len() == MAX_COPIES
            || bytes > MAX_COPIED_BYTES
        {
            return self.require(function);
        }
        // No name of the language has a dot.
        let copy = Instance { function, symbol: format!("{name}.{count}"), constants };
        self.copied_bytes = bytes;
        self.copies.push(copy.clone());
        self.pending.push_back(copy.clone());
        copy
    }

    pub fn require(&mut self, function: &'a Function<'a>) -> Instance<'a> {
        let instance = Instance::as_written(function);
        if self.needed.insert(function.name.text) {
            self.pending.push_back(instance.clone());
        }
        instance
    }
}
