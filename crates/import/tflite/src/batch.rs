//! Gives a model's dynamic batch a size.

use std::num::NonZeroU16;

use crate::Model;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error(
        "input {input:?} has a dynamic dimension {dimension}; only the batch, dimension 0, may be dynamic"
    )]
    Dynamic { input: String, dimension: usize },
    #[error("has no input with a dynamic batch, so --batch={0} cannot apply")]
    Static(NonZeroU16),
}

impl Model<'_> {
    /// Sets the inputs' dynamic batch to `batch`, or to 1. Other tensors stay dynamic, to be inferred.
    pub fn fix_batch(&mut self, batch: Option<NonZeroU16>) -> Result<(), BatchError> {
        let size = usize::from(batch.map_or(1, NonZeroU16::get));
        let main = &mut self.subgraphs[0];
        let mut has_batch = false;
        for &input in &main.inputs {
            let input = &mut main.tensors[input];
            if let Some(&dimension) = input.dynamic.iter().find(|&&dimension| dimension > 0) {
                return Err(BatchError::Dynamic { input: input.name.clone(), dimension });
            }
            if input.dynamic.pop().is_some() {
                input.shape[0] = size;
            }
            has_batch |= input.shape.first() == Some(&size);
        }
        batch.filter(|_| !has_batch).map_or(Ok(()), |batch| Err(BatchError::Static(batch)))
    }
}
