//! Lists a model's operators, and prices its convolutions and dense layers.

mod mlir;
mod mlir_macs;
mod onnx;
mod onnx_shapes;
mod tflite;

use coralnpu_placement::macs::product;
pub use coralnpu_tokens::tree::SyntaxError;
use serde::Deserialize;

pub use self::mlir::read as read_mlir;
pub use self::onnx::read as read_onnx;
pub use self::tflite::read as read_tflite;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Tflite,
    Onnx,
    Mlir,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operator {
    pub name: String,
    pub price: Price,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Price {
    Macs(u64),
    /// A convolution or a dense layer whose shapes are not known.
    Unknown,
    /// Any other operator.
    None,
}

/// What a file gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    Read {
        format: Format,
        operators: Vec<Operator>,
        notes: Vec<String>,
    },
    /// The screen does not take this format. The text says what to do about it.
    NotAccepted(String),
}

impl Format {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Tflite => "tflite",
            Self::Onnx => "onnx",
            Self::Mlir => "mlir",
        }
    }
}

impl Price {
    /// The price of `elements` sums of `terms` products each.
    fn of(elements: Option<u64>, terms: Option<u64>) -> Self {
        product(&[elements, terms]).map_or(Self::Unknown, Self::Macs)
    }

    pub(crate) fn macs(self) -> u64 {
        if let Self::Macs(macs) = self { macs } else { 0 }
    }
}
