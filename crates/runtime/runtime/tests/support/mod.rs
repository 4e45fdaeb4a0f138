//! The kernel that the unit tests and the tests of containment start from.

use coralnpu_image::{Codegen, Kernel, Segment};
use coralnpu_isa::Inst;

/// Runs `code` from the first byte of ITCM. It has no name, data or stack.
pub fn kernel(code: impl IntoIterator<Item = Inst>) -> Kernel {
    let bytes = code.into_iter().flat_map(|inst| inst.encode().unwrap().to_le_bytes()).collect();
    Kernel {
        executable: String::new(),
        name: String::new(),
        layer: String::new(),
        id: None,
        codegen: Codegen::Rvv,
        entry: 0,
        segments: vec![Segment { address: 0, bytes }],
        dtcm_used: 0,
        stack: 0..0,
    }
}
