//! Tells rounding that has piled up from a fault.
//!
//! Where one value is rounded the other way, all later layers have other inputs, and drift apart by many steps. So the
//! reference runs again, and each of its layers takes the inputs that ours had. Our side stays one connected model.

use super::bench::Bench;
use super::compare::Difference;
use super::{Layer, Trial};
use crate::error::Result;
use crate::tensor::Tensor;

pub enum Drift<'l> {
    /// Each of this many layers is right on its own inputs.
    Rounding(usize),
    Fault(&'l Layer, Difference),
    Unknown,
}

impl Trial<'_> {
    /// `results` are ours for each case, with no layer exposed.
    pub(super) fn drift<'l>(&self, layers: &'l [Layer], results: &[Vec<Tensor>]) -> Result<Drift<'l>> {
        let rounded = self.subject.rounded_layers();
        // A tolerance of the user's is about the results.
        if rounded.is_empty() || self.tolerance.is_some() {
            return Ok(Drift::Unknown);
        }
        let exposed: Vec<_> = rounded.iter().copied().filter(|&it| layers[it].result.is_none()).collect();
        let source = self.subject.exposing(&exposed)?;
        let ours = self.outcome(&source, self.npu.compile(&source, self.bench.iree)?)?.results;
        let samples: Vec<_> =
            self.bench.samples.iter().zip(&ours).map(|(own, ours)| [&own[..], ours].concat()).collect();
        let reference = self.subject.reference(&source, &Bench { samples: &samples, ..self.bench })?;
        let differences = self.compared(&ours, &reference);

        let mut added = differences.len() - exposed.len()..;
        for (index, layer) in layers.iter().enumerate() {
            let position = if exposed.contains(&index) { added.next() } else { layer.result };
            if let Some(wrong) = position.map(|it| &differences[it]).filter(|it| !it.is_allowed()) {
                return Ok(Drift::Fault(layer, wrong.clone()));
            }
        }
        // What was checked must be what the model gives when nothing is exposed.
        let is_same = |index: usize| {
            let pairs = results.iter().zip(&ours).map(|(plain, exposed)| (&plain[index], &exposed[index]));
            Difference::of(pairs, 0.0, None, self.bench.noun()).is_allowed()
                && differences[index].is_allowed()
        };
        let is_proven = (0..differences.len() - exposed.len()).all(is_same);
        Ok(if is_proven { Drift::Rounding(rounded.len()) } else { Drift::Unknown })
    }
}
