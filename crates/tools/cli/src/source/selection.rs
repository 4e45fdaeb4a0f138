//! What the user chooses of a model or a program before it becomes MLIR.

use std::num::NonZeroU16;

use clap::Args;
use coralnpu_onnx::Sizes;

use crate::arguments::{number, unknown_value};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Selection {
    pub sizes: Sizes,
    /// The names of the tensors at which it ends. If there are none, it keeps its own outputs.
    pub outputs: Vec<String>,
    pub translation: Translation,
}

/// Which MLIR a program becomes, if its language has several.
#[derive(Clone, Copy)]
pub struct Translation {
    /// The `N` of `-ON`.
    pub level: u8,
    /// Whether each operation stays apart, to be timed alone.
    pub is_profiled: bool,
    /// Whether its functions can be called as a model's can.
    pub is_exported: bool,
    /// Whether it works on tiles of a static shape.
    pub is_tiled: bool,
}

impl Default for Translation {
    fn default() -> Self {
        Self { level: 2, is_profiled: false, is_exported: true, is_tiled: false }
    }
}

#[derive(Args)]
#[command(next_help_heading = "The model")]
pub struct SelectionFlags {
    /// The size of a dynamic batch (default 1 for .tflite and .onnx)
    #[arg(long, value_name = "N", value_parser = number("1 to 65535", |_: &NonZeroU16| true))]
    batch: Option<NonZeroU16>,
    /// The size of a named dynamic dimension of an .onnx model; repeat for each. With NAME=..N it has any length
    /// from 1 to N at run time
    #[arg(long, value_name = "NAME=N")]
    dim: Vec<String>,
    /// End a .tflite or .onnx model at these tensors
    #[arg(long, value_name = "A,B")]
    output_tensors: Vec<String>,
}

impl SelectionFlags {
    pub fn selection(&self) -> Result<Selection> {
        let mut sizes = Sizes { batch: self.batch, ..Sizes::default() };
        for given in &self.dim {
            let expected = "NAME=N, or NAME=..N with a bound of 2 to 65535, once for each name";
            let wrong = || unknown_value("--dim", given, expected);
            let (name, size) = given.rsplit_once('=').ok_or_else(wrong)?;
            let is_new = !name.is_empty() && sizes.named.iter().chain(&sizes.bounds).all(|it| it.0 != name);
            let (list, size) = match size.strip_prefix("..") {
                Some(most) => {
                    (&mut sizes.bounds, most.parse::<u16>().ok().filter(|it| *it > 1).map(usize::from))
                }
                None => (&mut sizes.named, size.parse::<u32>().ok().map(|it| it as usize)),
            };
            list.push((name.to_owned(), size.filter(|_| is_new).ok_or_else(wrong)?));
        }
        let mut outputs = Vec::new();
        for list in &self.output_tensors {
            for name in list.split(',') {
                if name.is_empty() || outputs.iter().any(|other| other == name) {
                    let expected = "different names, with commas between them";
                    return Err(unknown_value("--output-tensors", list, expected));
                }
                outputs.push(name.to_owned());
            }
        }
        Ok(Selection { sizes, outputs, translation: Translation::default() })
    }
}
