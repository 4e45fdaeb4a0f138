//! A program as firmware, with no IREE at run time.

#![forbid(unsafe_code)]

mod c;
pub mod folder;
mod host;
mod manifest;
pub mod name;
pub mod standalone;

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
    pub left_out: Option<standalone::Refusal>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] coralnpu_image::Error),
    #[error("'{}' is not from an earlier export, and would be replaced; choose another folder or name", .0.display())]
    InTheWay(PathBuf),
    #[error("it cannot run on the core alone: {0}; a host MCU can drive it, with --form=host")]
    Standalone(#[from] standalone::Refusal),
}

impl Firmware<'_> {
    pub fn export(&self, form: Form) -> Result<Export, Error> {
        let host::HostForm { mut files, code_bytes, flash_bytes } = host::form(self)?;
        let (mut core, mut left_out) = (None, None);
        match (form != Form::Host).then(|| standalone::files(self)) {
            None => {}
            Some(Ok((more, summary))) => {
                // The header for the core takes its status codes from the driver's.
                files.retain(|(name, _)| form == Form::Both || name == host::DRIVER_HEADER);
                files.extend(more);
                core = Some(summary);
            }
            Some(Err(refusal)) if form == Form::Both => left_out = Some(refusal),
            Some(Err(refusal)) => return Err(refusal.into()),
        }
        let names = files.iter().map(|(name, _)| name.clone()).collect();
        let manifest = Manifest::new(self, code_bytes, flash_bytes, core, names);
        files.push((Manifest::file_name(self.name), manifest.to_bytes()));
        Ok(Export { files, left_out })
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
