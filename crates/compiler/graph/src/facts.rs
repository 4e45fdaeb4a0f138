//! What the compiler knows of a model's layers and plans, for the report. It is no public format.

use serde::{Deserialize, Serialize};

use crate::LayerId;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Facts {
    pub contents: Vec<Contents>,
    pub work: Vec<Work>,
    pub cascades: Vec<Cascade>,
    pub arena: Vec<Block>,
}

/// What is fused in a layer's dispatch.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Contents {
    pub layer: LayerId,
    /// The names of the model's operators that its code comes from.
    pub names: Vec<String>,
    /// Identical dispatches share their code, and so have the `names` of the first, whose own name this is.
    pub first: String,
    /// The types of the tensors that it reads, constants aside, and of those that it writes.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

/// What a layer's kernels do in one launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Work {
    pub layer: LayerId,
    /// How often the model runs the layer, and how often any of its kernels is started for that.
    pub turns: u64,
    pub kernel_runs: u64,
    pub demand: Demand,
    pub constant_bytes: u64,
}

/// What code asks of the core's units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Demand {
    /// The terms that it reduces and the results that it maps, once needless ones are dropped.
    pub elements: f64,
    /// At the units' peak rates.
    pub array_cycles: f64,
    pub vector_cycles: f64,
}

/// Layers that run piece by piece, with the tensors between them in DTCM.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Cascade {
    pub layers: Vec<LayerId>,
    pub pieces: u64,
}

/// A tensor in the arena.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Block {
    pub offset: u64,
    pub bytes: u64,
    /// The first layer during which it is needed, and the last.
    pub layers: [LayerId; 2],
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    Tensor,
    Result,
}

impl Demand {
    /// With `other` so many `times` more.
    pub fn plus(self, times: f64, other: Self) -> Self {
        Self {
            elements: self.elements + times * other.elements,
            array_cycles: self.array_cycles + times * other.array_cycles,
            vector_cycles: self.vector_cycles + times * other.vector_cycles,
        }
    }
}
