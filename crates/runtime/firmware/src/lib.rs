//! A program as firmware, with no IREE at run time.

#![forbid(unsafe_code)]

mod c;
pub mod folder;
mod host;
mod manifest;
pub mod name;

use std::path::PathBuf;

use coralnpu_image::{BUFFER_ALIGNMENT, Image};
pub use manifest::Manifest;
use serde::{Deserialize, Serialize};

/// A function that is one launch.
pub struct Firmware<'a> {
    /// A C identifier, which starts the name of every file and symbol.
    pub name: &'a str,
    /// Each binding lies at its `arena_offset`. The one without is the state.
    pub image: &'a Image<&'a [u8]>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// What the state holds after a reset. Empty for a model that has none.
    pub state: &'a [u8],
}

/// An input or a result of the function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub shape: Vec<usize>,
    /// NumPy's name for the type of an element.
    pub dtype: String,
    /// A stored value `q` means `scale * (q - zero_point)`.
    pub quantisation: Option<Quantisation>,
    pub arena_offset: u32,
    pub bytes: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quantisation {
    pub scale: f64,
    pub zero_point: i64,
}

/// The name of a file in the exported folder, and its contents.
pub type File = (String, Vec<u8>);

/// How the firmware runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// A host CPU drives the core.
    Host,
    /// The core runs alone.
    Core,
    /// The first, and the second if the system allows it.
    Both,
}

impl Form {
    /// The first is the default.
    pub const NAMES: [(&'static str, Self); 3] =
        [("both", Self::Both), ("host", Self::Host), ("core", Self::Core)];
}

pub struct Export {
    pub files: Vec<File>,
    /// Why [`Form::Both`] has no files for the core alone.
    pub left_out: Option<Error>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] coralnpu_image::Error),
    #[error("'{}' is not from an earlier export, and would be replaced; choose another folder or name", .0.display())]
    InTheWay(PathBuf),
    #[error("{0}")]
    Standalone(String),
}

impl Firmware<'_> {
    pub fn export(&self, form: Form) -> Result<Export, Error> {
        let host::HostForm { mut files, code_bytes, flash_bytes } = host::form(self)?;
        let mut left_out = None;
        match form {
            Form::Host => {}
            Form::Core => files = self.on_the_core()?,
            Form::Both => left_out = self.on_the_core().map(|more| files.extend(more)).err(),
        }
        let names = files.iter().map(|(name, _)| name.clone()).collect();
        let manifest = Manifest::new(self, code_bytes, flash_bytes, names);
        files.push((Manifest::file_name(self.name), manifest.to_bytes()));
        Ok(Export { files, left_out })
    }

    fn on_the_core(&self) -> Result<Vec<File>, Error> {
        Err(Error::Standalone("this build writes only the form that a host drives".into()))
    }

    /// Whole lines of a host's cache, so that dropping them loses nothing of a neighbour's.
    pub fn arena_bytes(&self) -> u32 {
        self.image.arena_bytes.max(1).next_multiple_of(BUFFER_ALIGNMENT)
    }

    /// Whole lines, as for the arena.
    pub fn state_bytes(&self) -> u32 {
        (self.state.len() as u32).next_multiple_of(BUFFER_ALIGNMENT)
    }
}
