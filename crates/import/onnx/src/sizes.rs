//! The sizes that the user gives to the dynamic dimensions of a model's inputs.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroU16;

use crate::{Dimension, Model, Value};

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub batch: Option<NonZeroU16>,
    /// By the dimension's name. One that has none is `INPUT:AXIS`.
    pub named: Vec<(String, usize)>,
    /// Likewise the greatest lengths of those that stay dynamic.
    pub bounds: Vec<(String, usize)>,
    /// Whether the caller pads along those, and gives each length as one more input. Firmware has no other way.
    pub is_padded: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SizesError {
    #[error("has no input with a dynamic batch, so --batch={0} cannot apply")]
    Static(NonZeroU16),
    #[error("has no dynamic dimension {0:?} for --dim; its inputs have {1}")]
    Unknown(String, String),
    #[error("has the batch {0:?}, to which --batch and --dim give different sizes")]
    Twice(String),
}

/// A size, or else the name of a dynamic dimension.
pub type Extent = Result<usize, String>;

fn extent(input: &Value, axis: usize, dimension: &Dimension, is_old: bool) -> Extent {
    match dimension.dim_value.and_then(|it| usize::try_from(it).ok()) {
        // Old exporters write 0 for a dynamic batch.
        Some(size)
            if size > 0 || axis > 0 || !is_old || input.dimensions().is_some_and(|it| it.len() == 1) =>
        {
            Ok(size)
        }
        _ if dimension.dim_param.is_empty() => Err(format!("{}:{axis}", input.name)),
        _ => Err(dimension.dim_param.clone()),
    }
}

/// The dynamic dimension that is named as a batch, or else the first if that is dynamic.
fn batch_of(shape: &[Extent]) -> Option<&String> {
    let named =
        shape.iter().filter_map(|it| it.as_ref().err()).find(|it| it.to_lowercase().contains("batch"));
    named.or(shape.first()?.as_ref().err())
}

impl Sizes {
    /// The position of a dimension among the bounds.
    pub fn bound(&self, name: &str) -> Option<usize> {
        self.bounds.iter().position(|it| it.0 == name)
    }

    /// The shape of each input that a caller supplies, if its rank is known. A dimension that stays dynamic has its name.
    pub fn of_inputs(&self, model: &Model) -> Result<Vec<Option<Vec<Extent>>>, SizesError> {
        let (graph, is_old) = (model.main_graph(), model.opset() < Some(11));
        let shape = |input: &Value| -> Option<Vec<_>> {
            Some(
                input
                    .dimensions()?
                    .iter()
                    .enumerate()
                    .map(|(axis, it)| extent(input, axis, it, is_old))
                    .collect(),
            )
        };
        let shapes: Vec<_> = graph.arguments().map(shape).collect();
        let names: BTreeSet<_> =
            shapes.iter().flatten().flatten().filter_map(|it| it.as_ref().err()).collect();
        if let Some((name, _)) = self.named.iter().chain(&self.bounds).find(|(name, _)| !names.contains(name))
        {
            let known = if names.is_empty() { "none".into() } else { format!("{:?}", Vec::from_iter(names)) };
            return Err(SizesError::Unknown(name.clone(), known));
        }
        let mut sizes: HashMap<_, _> = self.named.iter().cloned().collect();
        let (batch, mut has_batch) = (self.batch.map_or(1, |it| it.get().into()), false);
        for shape in shapes.iter().flatten() {
            has_batch |= batch_of(shape).is_some() || shape.first() == Some(&Ok(batch));
            if let Some(name) =
                batch_of(shape).filter(|name| self.batch.is_some() || self.bound(name).is_none())
                && *sizes.entry(name.clone()).or_insert(batch) != batch
                && self.batch.is_some()
            {
                return Err(SizesError::Twice(name.clone()));
            }
        }
        if let Some(batch) = self.batch.filter(|_| !has_batch) {
            return Err(SizesError::Static(batch));
        }
        if let Some((name, _)) = self.bounds.iter().find(|(name, _)| sizes.contains_key(name)) {
            return Err(SizesError::Twice(name.clone()));
        }
        let fixed = |extent: Extent| extent.or_else(|name| sizes.get(&name).copied().ok_or(name));
        Ok(shapes.into_iter().map(|shape| Some(shape?.into_iter().map(fixed).collect())).collect())
    }
}
