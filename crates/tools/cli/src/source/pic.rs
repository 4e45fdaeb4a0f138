//! Programs of the `.pic` image language.

use std::path::{Path, PathBuf};

use coralnpu_pic::Options;

use super::{Format, Handler, Kind, Source};
use crate::error::{Error, Result};
use crate::files::{MAX_TEXT_BYTES, read_text};

/// For the commands that treat a program's image functions as a model. `commands::pic` has `compile` and `run`.
pub(super) static HANDLER: Handler = Handler {
    format: Format::Pic,
    extension: "pic",
    kind: Kind::Text {
        max_bytes: MAX_TEXT_BYTES,
        to_mlir: |path, text| {
            Program { path: path.to_owned(), text }.to_mlir(Options {
                level: 2,
                export: true,
                ..Options::default()
            })
        },
        stages: &[],
        // A kernel of huge weights is summed in f64.
        flags: &["--iree-input-demote-f64-to-f32=false"],
    },
};

/// A source text.
pub struct Program {
    path: PathBuf,
    text: String,
}

impl Program {
    /// Reports the program's errors now, before any tool is looked for.
    pub fn read(path: &Path) -> Result<Self> {
        let program = Self { path: path.to_owned(), text: read_text(path, MAX_TEXT_BYTES)? };
        program.to_mlir(Options::default()).map(|_| program)
    }

    pub fn source(&self, options: Options) -> Result<Source> {
        let (path, bytes) = (self.path.clone(), self.to_mlir(options)?.into_bytes());
        Ok(Source {
            path,
            format: Format::Pic,
            handler: &HANDLER,
            bytes,
            sizes: Default::default(),
            ending: None,
            needs_copy: true,
        })
    }

    /// The error, with the line that it is about.
    pub fn error(&self, error: &coralnpu_pic::Error) -> Error {
        Error::at_line(located(&self.path, error), &self.text, error.at.line, error.at.column)
    }

    fn to_mlir(&self, options: Options) -> Result<String> {
        coralnpu_pic::to_mlir(&self.path.to_string_lossy(), &self.text, options)
            .map_err(|error| self.error(&error))
    }
}

pub fn located(file: &Path, error: &coralnpu_pic::Error) -> String {
    format!("{}:{error}", file.display())
}
