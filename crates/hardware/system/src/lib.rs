//! Reads the description of a system, which is a built-in name or a TOML file, into a [`Target`].

#![forbid(unsafe_code)]

mod describe;
mod description;
mod resolve;

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use coralnpu_target::Target;

pub use self::describe::describe;
use self::description::Description;

/// No description is longer.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A system that needs no file. Its text is what a file would hold.
pub struct BuiltIn {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! built_in {
    ($($name:literal),*) => {
        &[$(BuiltIn { name: $name, text: include_str!(concat!("../built-in/", $name, ".toml")) }),*]
    };
}

/// The first is the default.
pub static BUILT_IN: &[BuiltIn] = built_in!["reference", "rvv", "production", "highmem", "ddr", "newest-bus"];

impl BuiltIn {
    pub fn find(name: &str) -> Result<&'static Self, Error> {
        let found = BUILT_IN.iter().find(|system| system.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::Unknown(name.into()))
    }

    /// The comment that its text opens with.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("unknown system {0:?}; expected a .toml file or one of {names}", names = names())]
    Unknown(String),
    /// `place` is the file, with the line and the column if the fault has them.
    #[error("{place}: {cause}")]
    Invalid { place: String, cause: String },
}

fn names() -> String {
    BUILT_IN.iter().map(|system| system.name).collect::<Vec<_>>().join(", ")
}

/// What is wrong with a description, and the bytes of its text at fault. They are `0..0` for a fault of the whole.
struct Fault {
    span: Range<usize>,
    cause: String,
}

impl Fault {
    fn new(span: Range<usize>, cause: impl ToString) -> Self {
        Self { span, cause: cause.to_string() }
    }
}

/// The system with this built-in name, or else in this file.
pub fn load(name_or_path: impl AsRef<OsStr>) -> Result<Target, Error> {
    let path = Path::new(name_or_path.as_ref());
    match BuiltIn::find(&path.to_string_lossy()) {
        Ok(system) => parse(system.text, Path::new(system.name)),
        Err(unknown) if path.file_stem() == Some(path.as_os_str()) && !path.exists() => Err(unknown),
        Err(_) => {
            let unreadable = |cause| Error::Invalid { place: path.display().to_string(), cause };
            parse(&read(path).map_err(unreadable)?, path)
        }
    }
}

/// The system that `text` describes. Errors name `file`, whose stem is also the system's name if it gives none.
pub fn parse(text: &str, file: &Path) -> Result<Target, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let target = Description::parse(text).and_then(|description| resolve::target(&description, &stem));
    target.map_err(|Fault { span, cause }| {
        let mut place = file.display().to_string();
        if span.end > 0 {
            let lines = text[..text.floor_char_boundary(span.start)].split('\n');
            let (line, before) = (1..).zip(lines).last().unwrap_or((1, ""));
            place += &format!(":{line}:{}", before.chars().count() + 1);
        }
        Error::Invalid { place, cause: cause.replace(char::is_control, " ") }
    })
}

/// The text of a file that is saved as UTF-8 or UTF-16.
fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| cause.to_string())? as u64 > MAX_FILE_BYTES {
        return Err("is too long to describe a system".into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
