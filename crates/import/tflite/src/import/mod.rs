//! A model as a module of MLIR: a function for each signature, and a global for each piece of its state.

mod call;
mod constant;
mod cut;
mod function;
mod graph;
mod held;
mod interface;
mod refusal;
mod regions;
mod state;

use std::cell::RefCell;
use std::collections::HashSet;
use std::num::NonZeroU16;

pub(crate) use self::call::{Call, Kind, OperatorInput};
pub(crate) use self::graph::Slot;
pub(crate) use self::held::{Declared, widened};
pub use self::refusal::{Refusal, Refusals};
pub(crate) use self::state::Key;
use self::state::State;
use crate::{Model, Signature};

/// What the user asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The size of the inputs' dynamic batch.
    pub batch: Option<NonZeroU16>,
    pub ending: Option<Ending>,
}

/// Where a model ends, in the place of its own results. The module then has that one function.
#[derive(Clone, Debug)]
pub struct Ending {
    pub subgraph: usize,
    pub tensors: Vec<usize>,
}

pub struct Imported {
    pub mlir: String,
    /// The signatures that cannot be imported, each with its cause. The default one is never among them.
    pub left_out: Vec<(String, ImportError)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "input {input:?} has a dynamic dimension {dimension}; only the batch, dimension 0, may be dynamic, so convert it with a fixed size"
    )]
    Dynamic { input: String, dimension: usize },
    #[error("has no input with a dynamic batch, so --batch={0} cannot apply")]
    Static(NonZeroU16),
    #[error("has no tensor {0:?}{1}")]
    NoTensor(String, String),
    #[error("has an input or a result {name:?} that cannot be imported: {cause}")]
    Port { name: String, cause: String },
    #[error(transparent)]
    Refused(#[from] Refusals),
}

/// One function of the module.
struct Entry<'m> {
    name: &'m str,
    aliases: Vec<&'m str>,
    subgraph: usize,
    signature: Option<&'m Signature>,
}

pub fn import(model: &Model, request: &Request) -> Result<Imported, ImportError> {
    let (builder, state) = (coralnpu_layers::Builder::new(model.file_bytes), RefCell::new(State::default()));
    let (entries, mut functions, mut left_out) = (entries(model, request), String::new(), Vec::new());
    let default =
        entries.iter().position(|it| it.aliases.contains(&"main") || it.name == "main").unwrap_or(0);
    for (index, entry) in entries.iter().enumerate() {
        let (graph, before) = (&model.subgraphs[entry.subgraph], state.borrow().clone());
        let written = graph.input_shapes(request.batch).and_then(|shapes| {
            let lacks =
                |batch: &NonZeroU16| !shapes.iter().any(|shape| shape.first() == Some(&batch.get().into()));
            match request.batch.filter(|batch| index == default && lacks(batch)) {
                Some(batch) => Err(ImportError::Static(batch)),
                None => function::write(&builder, model, request, entry, &shapes, &state),
            }
        });
        match written {
            Ok(function) => functions += &function,
            Err(cause) if index == default => return Err(cause),
            // A model that can be trained has signatures that save and restore it with TensorFlow's own operators.
            Err(cause) => {
                builder.abandon();
                state.replace(before);
                left_out.push((entry.name.to_owned(), cause));
            }
        }
    }
    Ok(Imported { mlir: format!("{}{functions}", state.borrow()), left_out })
}

/// A lone function is `main`, as IREE's tools run it without being told a name.
fn entries<'m>(model: &'m Model, request: &Request) -> Vec<Entry<'m>> {
    let (mut keys, chosen) = (HashSet::new(), request.ending.as_ref().map(|it| it.subgraph));
    let is_wanted = |it: &&'m Signature| {
        !it.key.is_empty() && chosen.is_none_or(|chosen| chosen == it.subgraph) && keys.insert(&it.key)
    };
    let signatures: Vec<_> = model.signatures.iter().filter(is_wanted).collect();
    match signatures[..] {
        [_, _, ..] if chosen.is_none() => {
            let first =
                signatures.iter().position(|it| it.subgraph == 0 && !keys.contains(&"main".to_owned()));
            let entry = |(index, it): (usize, &'m Signature)| Entry {
                name: &it.key,
                aliases: Vec::from_iter((first == Some(index)).then_some("main")),
                subgraph: it.subgraph,
                signature: Some(it),
            };
            signatures.iter().copied().enumerate().map(entry).collect()
        }
        _ => {
            let signature = signatures.first().copied();
            let (aliases, subgraph) = (
                signatures.iter().map(|it| &*it.key).collect(),
                chosen.or(signature.map(|it| it.subgraph)).unwrap_or(0),
            );
            vec![Entry { name: "main", aliases, subgraph, signature }]
        }
    }
}

impl crate::Subgraph<'_> {
    /// The shapes of the inputs, with a dynamic batch of the size `batch`, or else as the file has it.
    pub fn input_shapes(&self, batch: Option<NonZeroU16>) -> Result<Vec<Vec<usize>>, ImportError> {
        let shape = |&index: &usize| {
            let input = &self.tensors[index];
            // A converter writes 1 for a size that it does not know.
            if let Some(&dimension) = input.dynamic.iter().find(|&&axis| axis > 0 && input.shape[axis] <= 1) {
                return Err(ImportError::Dynamic { input: input.name.clone(), dimension });
            }
            let mut shape = input.shape.clone();
            if input.dynamic.contains(&0) {
                shape[0] = batch.map_or(shape[0].max(1), |batch| batch.get().into());
            }
            Ok(shape)
        };
        self.inputs.iter().map(shape).collect()
    }
}
