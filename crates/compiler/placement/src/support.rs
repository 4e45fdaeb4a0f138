//! Which dispatches the NPU is meant to run.

use crate::{Dtype, RootKind, Workload};

/// Why a dispatch is not supported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("{0} is not a structured op")]
    Unstructured(String),
    #[error("a shape is dynamic")]
    DynamicShape,
    #[error("the NPU has no {0} elements")]
    Element(Dtype),
    #[error("the reduction does not combine each accumulator in one op")]
    TangledReduction,
}

impl Unsupported {
    /// Whether the NPU runs it all the same at threshold 0. The roofline model cannot price these.
    pub fn yields_to_threshold_zero(&self) -> bool {
        matches!(self, Self::DynamicShape | Self::TangledReduction)
    }
}

pub fn is_supported(element: Dtype) -> bool {
    matches!(element, Dtype::Index | Dtype::Integer(1 | 8 | 16 | 32) | Dtype::Bf16 | Dtype::Float(16 | 32))
}

pub fn check_support(workload: &Workload) -> Result<(), Unsupported> {
    if let RootKind::Unstructured(name) = &workload.root {
        return Err(Unsupported::Unstructured(name.clone()));
    }
    let is_tangled = workload.root == RootKind::TangledReduction;
    // Frameworks give 64 bits to the index of an argmax, and to the sums of a layer of 16-bit activations.
    let is_narrow = |factor: &Dtype| matches!(factor, Dtype::Integer(..=16));
    let may_be_long =
        is_tangled || matches!(workload.root, RootKind::Contraction(it) if it.factors.iter().all(is_narrow));
    let outputs =
        workload.outputs.iter().filter(|output| !(may_be_long && output.element == Dtype::Integer(64)));
    let operands = workload.inputs.iter().chain(outputs);
    if let Some(element) = operands.clone().map(|operand| operand.element).find(|it| !is_supported(*it)) {
        return Err(Unsupported::Element(element));
    }
    if operands.chain(&workload.buffers).any(|operand| operand.shape.is_none()) {
        return Err(Unsupported::DynamicShape);
    }
    if is_tangled { Err(Unsupported::TangledReduction) } else { Ok(()) }
}
