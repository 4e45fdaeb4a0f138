//! The one name by which the compiler, the runtime and the reports know a layer.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The position of a layer's dispatch in its module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct LayerId(pub u32);

impl fmt::Display for LayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer{}", self.0)
    }
}

/// A layer's id, and the names under which people see it.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub id: LayerId,
    /// The model's own name for it, or its source location.
    pub name: String,
    /// IREE's names for its dispatch.
    pub executable: String,
    pub export: String,
}

impl Layer {
    /// The executable and the export of a kernel that only copies, and so has no layer.
    pub const COPIES: &str = "copies";
}
