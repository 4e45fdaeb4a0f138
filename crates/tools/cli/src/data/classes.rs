//! A model's result as classes: which result has them, what they are called, and their order.

use std::path::{Path, PathBuf};

use super::{Port, labels};
use crate::error::{Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};
use crate::tensor::Tensor;

/// The file of `--labels`, and the names in it.
pub struct Labels {
    file: PathBuf,
    names: Vec<String>,
}

impl Labels {
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self { names: labels::parse(&read_text(file, MAX_TEXT_BYTES)?), file: file.to_owned() })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl Port {
    /// Whether it is the number of a class, as an argmax gives.
    pub fn is_class(&self) -> bool {
        self.has_indices() && self.ty.shape.iter().all(|size| size.unwrap_or(1) == 1)
    }

    fn has_indices(&self) -> bool {
        self.quantisation.is_none() && self.ty.element.range().is_some() && self.ty.element.bytes() >= 4
    }

    /// How many scores it has, if it is one row of them for each item of a batch.
    pub fn scores(&self) -> Option<usize> {
        let item = self.ty.shape.get(usize::from(self.ty.shape.len() > 1)..)?;
        let mut long = item.iter().filter(|size| **size != Some(1));
        let count = long.next().copied().unwrap_or(Some(1))?;
        (long.next().is_none() && count > 0 && !self.has_indices()).then_some(count)
    }

    /// The names of so many classes: the `given` ones, or the model's own, or none.
    pub fn labels(&self, classes: usize, given: Option<&Labels>) -> Result<Vec<String>> {
        match given {
            Some(Labels { file, names }) if names.len() != classes => Err(Error::file(
                file,
                format!("has {} names, and the result {:?} has {classes} classes", names.len(), self.name),
            )),
            Some(given) => Ok(given.names.clone()),
            None => {
                let own = self.metadata.labels.as_deref().map(labels::parse);
                Ok(own.filter(|names| names.len() == classes).unwrap_or_default())
            }
        }
    }
}

/// Each class with its score, the best first. Of equal scores the first wins, and a NaN comes last.
pub fn ranked(scores: &[f64]) -> Vec<(usize, f64)> {
    let mut all: Vec<_> = scores.iter().copied().enumerate().collect();
    let key = |score: f64| if score.is_nan() { f64::NEG_INFINITY } else { score + 0.0 };
    all.sort_by(|a, b| key(b.1).total_cmp(&key(a.1)));
    all
}

/// The real values of a result.
pub fn reals(tensor: &Tensor, port: &Port) -> Vec<f64> {
    port.with_sign(tensor.clone()).numbers().map(|stored| port.real(stored)).collect()
}
