//! The bodies of the fuzz targets. `scripts/fuzz` runs them under libFuzzer, and `tests/` on damaged seeds.
//!
//! Each says whether its input was accepted, and panics on a fault of the product.
#![forbid(unsafe_code)]

mod image;
mod ktir;
mod models;
pub mod text;

use coralnpu_isa::{Inst, VType, disassemble};
use coralnpu_mind::Module;

pub use self::image::image;
pub use self::ktir::ktir;
pub use self::models::{onnx, tflite};

pub fn pic(bytes: &[u8]) -> bool {
    let options = coralnpu_pic::Options { level: 2, profile: true, tile: Some([8, 8]), export: true };
    told(coralnpu_pic::to_mlir("f.pic", &String::from_utf8_lossy(bytes), options)).is_some()
}

/// What is valid must print, read back, and have a canonical form that stays as it is.
pub fn mind(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let Some(module) = told(Module::parse(&text)) else { return false };
    assert_eq!(Module::parse(&module.to_string()).unwrap(), module);
    module.to_mlir();
    let canonical = module.canonicalize();
    assert_eq!(canonical.clone().canonicalize(), canonical);
    assert_eq!(coralnpu_mind::compile(&canonical.to_string()).unwrap(), canonical.to_mlir());
    true
}

/// Each word that decodes must encode as itself. The word after it is its `vtype`.
pub fn isa(bytes: &[u8]) -> bool {
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    disassemble(bytes, words.last().map_or(0, |word| word & !3));
    let mut decoded = false;
    for (index, &word) in words.iter().enumerate() {
        let Some(inst) = Inst::decode(word) else { continue };
        let encoded = inst.encode().unwrap();
        // A fence ignores its reserved fields.
        assert!(encoded == word || matches!(inst, Inst::Fence { .. }), "{word:#x} is {inst}");
        assert_eq!(Inst::decode(encoded), Some(inst));
        inst.scalar_registers();
        if let Some(vtype) = words.get(index + 1).and_then(|next| VType::from_bits(next & 0xff)) {
            _ = inst.registers(vtype);
        }
        decoded = true;
    }
    decoded
}

/// Renders an error, as the command would.
fn told<T>(result: Result<T, impl ToString>) -> Option<T> {
    result.map_err(|error| assert!(!error.to_string().is_empty())).ok()
}
