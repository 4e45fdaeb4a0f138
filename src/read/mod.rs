//! Reads IREE's IR into plain data: workloads for placement, and models to compile.

mod body;
pub mod constant;
pub mod dispatch;
pub mod interface;
pub mod launches;
pub mod linalg;
pub mod liveness;
pub mod loops;
pub mod macs;
pub mod model;
pub mod reach;
pub mod signature;
pub mod site;
pub mod uncounted;
pub mod whole;
pub mod workload;

use coralnpu_graph::{Element, TensorType};
use coralnpu_mlir::{Dtype, Operation, Type};

/// Why a dispatch has no form in `coralnpu_graph`.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Inexpressible {
    #[error("it uses {0}")]
    Operation(String),
    #[error("it uses the type {0}")]
    Type(String),
    #[error("{0}")]
    Form(&'static str),
}

impl Inexpressible {
    fn operation(op: Operation<'_>) -> Self {
        Self::Operation(op.name().to_owned())
    }
}

/// The bytes that a tensor of static shape or a scalar takes in a binding, if a launch can bind it.
pub fn byte_size(ty: Type<'_>) -> Option<u32> {
    static_bytes(ty).filter(|_| ty.dynamic_dimensions() == 0)
}

/// The same for any shape, with each dynamic dimension counted as 1.
pub fn static_bytes(ty: Type<'_>) -> Option<u32> {
    let bits = ty
        .element()
        .scalar()
        .map(|it| it.stored().bits())
        .filter(|bits| [1, 8, 16, 32, 64].contains(bits))?;
    let shape = (!ty.has_encoding()).then(|| ty.dimensions())?;
    shape
        .into_iter()
        .flatten()
        .try_fold(bits.div_ceil(8), |bytes, size| bytes.checked_mul(size.try_into().ok()?))
}

fn element(ty: Type<'_>) -> Result<Element, Inexpressible> {
    Ok(match ty.scalar().map(|it| it.signless().stored()) {
        Some(Dtype::I1) => Element::I1,
        Some(Dtype::I8) => Element::I8,
        Some(Dtype::I16) => Element::I16,
        Some(Dtype::I32) => Element::I32,
        Some(Dtype::I64) => Element::I64,
        Some(Dtype::F16) => Element::F16,
        Some(Dtype::Bf16) => Element::Bf16,
        Some(Dtype::F32) => Element::F32,
        _ => return Err(Inexpressible::Type(ty.to_string())),
    })
}

fn tensor_type(ty: Type<'_>) -> Result<TensorType, Inexpressible> {
    let shape = ty.shape().filter(|_| ty.is_tensor() && !ty.has_encoding());
    Ok(TensorType {
        shape: shape.ok_or_else(|| Inexpressible::Type(ty.to_string()))?,
        element: element(ty.element())?,
    })
}
