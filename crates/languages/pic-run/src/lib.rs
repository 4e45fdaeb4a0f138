//! Runs a compiled `.pic` program. Its images live in an [`Engine`], which also runs its image functions.
#![forbid(unsafe_code)]

mod effects;
mod files;
mod interpreter;
mod liveness;
mod profile;
mod value;

use std::io::{BufRead, Write};
use std::path::Path;

use coralnpu_pic::program::ImageFunction;
pub use files::{decode_image, is_image};
pub use interpreter::run;
pub use profile::Profile;

/// The height and the width.
pub type Size = [usize; 2];

/// The name of an image in the engine. None is used twice.
pub type ImageId = u64;

/// What went wrong, for the interpreter to report at the step that it is on.
pub type Outcome<T> = Result<T, String>;

/// Rows of RGBA pixels.
pub struct Pixels {
    pub size: Size,
    pub bytes: Vec<u8>,
}

pub enum CallArgument<'a> {
    Image(ImageId),
    Number(f64),
    Weights { values: &'a [i32], is_line: bool },
}

pub struct Applied {
    pub size: Size,
    /// The estimated cycles of the kernels that ran on an accelerator, if any did.
    pub npu_cycles: Option<u64>,
}

pub trait Engine {
    fn put(&mut self, id: ImageId, pixels: &Pixels) -> Outcome<()>;
    fn get(&mut self, id: ImageId) -> Outcome<Pixels>;
    /// Makes the image `id`.
    fn apply(&mut self, id: ImageId, function: &ImageFunction, operands: &[CallArgument])
    -> Outcome<Applied>;
    fn free(&mut self, id: ImageId);
}

/// What a program is connected to.
pub struct World<'a> {
    pub engine: &'a mut dyn Engine,
    pub input: &'a mut dyn BufRead,
    pub output: &'a mut dyn Write,
    /// The folder that `show_image` writes into. It is made when it is first needed.
    pub show_folder: &'a Path,
    pub profile: Option<&'a mut Profile>,
}
