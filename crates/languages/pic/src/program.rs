//! The part of a program that is not image arithmetic, as a compiled module stores it.
//!
//! This is a released format: add to it, and raise [`VERSION`] when an older reader could not run the result.

use serde::{Deserialize, Serialize};

use crate::Position;
use crate::limits::Limit;
use crate::number::Operator;
use crate::weights::Filter;

/// Version 2 added [`ImageFunction::takes_storage`].
pub const VERSION: u32 = 2;

/// The reflection attribute of the module that holds the program, as JSON.
pub const ATTRIBUTE: &str = "coralnpu.program";

/// A variable of a function, which is numbered from 0.
pub type Register = usize;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Program {
    pub version: u32,
    /// The source file that the positions are in.
    pub file: String,
    /// The first is `main`.
    pub functions: Vec<Function>,
}

/// The arguments of the first block are the parameters.
pub type Function = Vec<Block>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Block {
    pub arguments: Vec<Register>,
    /// The last is a jump, a branch or a return.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Step {
    pub op: Op,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Register>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Register>,
    pub at: Position,
}

/// The inputs of each are the operands of the op of the dialect that it stands for.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The bits of an `f64`, since JSON has no infinity.
    Number(u64),
    String(String),
    Copy,
    Binary(Operator),
    Sqrt,
    Check(Limit),
    Size,
    Turn,
    CheckSizes,
    CheckCrop,
    Weights(Filter),
    LoadImage,
    SaveImage,
    ShowImage,
    Print,
    ReadString,
    ReadNumber,
    Begin(String),
    End,
    Apply(ImageFunction),
    Call(usize),
    Jump(usize),
    /// To the first block unless the input is 0. Neither has arguments.
    Branch(usize, usize),
    Return,
}

/// A public function of the module. Its first argument and its result are images.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ImageFunction {
    pub name: String,
    /// The builtins that it computes.
    pub builtins: Vec<String>,
    pub arguments: Vec<Argument>,
    /// The height and width of the result, if they are static. The caller then works through the images in pieces.
    pub tile: Option<[usize; 2]>,
    /// Whether a buffer of the first image's size follows the arguments, for the result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub takes_storage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Image(Margin),
    /// An `i32`.
    Integer,
    /// An `f32`.
    Float,
    /// A tensor of `i32`, of rank 1 for a blur and otherwise 3 x 3.
    Weights,
}

/// The pixels around an image or a tile that the caller passes along with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Margin {
    pub rows: [usize; 2],
    pub columns: [usize; 2],
    /// The value of every byte outside the image.
    pub fill: u8,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("holds a program of version {0}, which needs a newer coralnpu")]
    Newer(u32),
    #[error("is damaged: its program cannot be read: {0}")]
    Damaged(#[from] serde_json::Error),
}

impl Program {
    /// The oldest version whose reader can run it.
    pub fn least_version(&self) -> u32 {
        if self.ops().any(|op| matches!(op, Op::Apply(function) if function.takes_storage)) { 2 } else { 1 }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a program is plain data")
    }

    pub fn from_json(json: &[u8]) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        match serde_json::from_slice::<Header>(json)?.version {
            ..=VERSION => Ok(serde_json::from_slice(json)?),
            newer => Err(ReadError::Newer(newer)),
        }
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.functions.iter().flatten().flat_map(|block| &block.steps).map(|step| &step.op)
    }
}

impl Margin {
    /// The margin that a window of this height and width needs. One of even size reaches further up and left.
    pub fn of_window([rows, columns]: [usize; 2], fill: u8) -> Self {
        Self { rows: [rows / 2, (rows - 1) / 2], columns: [columns / 2, (columns - 1) / 2], fill }
    }
}
