//! The `.pic` image language. [`to_mlir`] checks a source text and writes it in the `pic` dialect.
//!
//! The other modules are the rules that the front end, the plugin's passes and the interpreter share.
#![forbid(unsafe_code)]

mod emit;
mod error;
pub mod limits;
pub mod number;
pub mod program;
mod syntax;
pub mod weights;

pub use error::{Error, Position};

/// What the passes are asked to do. They travel as attributes of the module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// 0 runs each op as written, 1 folds, and 2 also fuses.
    pub level: u8,
    pub profile: bool,
    /// The height and width of the pieces to cut images into, so that image functions have static shapes.
    pub tile: Option<[usize; 2]>,
    /// Whether a function that only maps images to an image is also public, for callers of the module.
    pub export: bool,
}

/// `source` has LF line ends. `file` is its name in locations.
pub fn to_mlir(file: &str, source: &str, options: Options) -> Result<String, Error> {
    emit::module(file, &syntax::parse(source)?, options)
}
