//! Ends a model at tensors that the user names.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::ImportError;
use crate::{Element, Operator, Subgraph};

/// How many names an error offers.
const SUGGESTIONS: usize = 5;

impl Subgraph<'_> {
    /// The tensor that has this name, or else this first part of its name, or else this index.
    pub fn find_tensor(&self, name: &str) -> Result<usize, ImportError> {
        let computed = || self.operators.iter().flat_map(|it| &it.outputs).chain(&self.inputs).copied();
        let only = |is_it: &dyn Fn(usize) -> bool| match Vec::from_iter(
            computed().filter(|&it| is_it(it)).collect::<BTreeSet<_>>(),
        )[..]
        {
            [] => Ok(None),
            [index] => Ok(Some(index)),
            ref all => {
                Err(ImportError::NoTensor(name.into(), format!(" alone; give the index of one of {all:?}")))
            }
        };
        let found = match only(&|it| self.tensors[it].name == name)? {
            None => {
                only(&|it| self.tensors[it].short_name() == name)?.or(only(&|it| name.parse() == Ok(it))?)
            }
            found => found,
        };
        found.ok_or_else(|| {
            let near: Vec<_> = computed()
                .map(|it| self.tensors[it].short_name())
                .filter(|it| it.contains(name))
                .take(SUGGESTIONS)
                .collect();
            let offer =
                if near.is_empty() { String::new() } else { format!("; did you mean one of {near:?}?") };
            ImportError::NoTensor(name.into(), offer)
        })
    }

    /// A word that [`Self::find_tensor`] takes for `index`, and that a shell and a list leave alone.
    pub(super) fn word_for(&self, index: usize) -> String {
        let name = self.tensors[index].short_name();
        let is_plain =
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "_/.:-".contains(it));
        if is_plain && self.find_tensor(name).is_ok_and(|it| it == index) {
            name.into()
        } else {
            index.to_string()
        }
    }

    /// The operators that `outputs` need, in order: on this call, or through a variable on a later one.
    pub fn operators_for(&self, outputs: &[usize]) -> Vec<usize> {
        let results = |(index, it): (usize, &Operator)| {
            it.outputs.clone().into_iter().map(move |output| (output, index))
        };
        let producers: HashMap<_, _> = self.operators.iter().enumerate().flat_map(results).collect();
        let variable = |tensor: &usize| {
            let handle = &self.operators
                [*producers.get(tensor).filter(|_| self.tensors[*tensor].element == Element::RESOURCE)?];
            Some(&handle.options.variable)
        };
        // A subgraph can use any variable, so these stand under `None`.
        let mut writers: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, operator) in self.operators.iter().enumerate() {
            match operator.builtin() {
                Some("ASSIGN_VARIABLE") => {
                    writers.entry(operator.inputs.iter().flatten().next().and_then(variable))
                }
                Some("CALL_ONCE" | "IF" | "WHILE") => writers.entry(None),
                _ => continue,
            }
            .or_default()
            .push(index);
        }
        let (mut needed, mut pending) =
            (HashSet::new(), Vec::from_iter(outputs.iter().filter_map(|it| producers.get(it)).copied()));
        while let Some(index) = pending.pop() {
            if !needed.insert(index) {
                continue;
            }
            let operator = &self.operators[index];
            pending.extend(operator.inputs.iter().flatten().filter_map(|it| producers.get(it)));
            let read = match operator.builtin() {
                Some("VAR_HANDLE") => vec![None, Some(&operator.options.variable)],
                Some("IF" | "WHILE") => writers.keys().copied().collect(),
                _ => Vec::new(),
            };
            pending.extend(read.iter().filter_map(|key| writers.remove(key)).flatten());
        }
        (0..self.operators.len()).filter(|index| needed.contains(index)).collect()
    }
}
