//! `compile` and `run` for `.pic` programs, which take flags of their own and do their own input and output.

mod compile;
mod run;
mod worker;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use compile::compile;
pub use run::run;

use crate::arguments::Arguments;
use crate::formats::reflection;

/// Whether the arguments of `compile` name a program.
pub fn is_compiled_by(arguments: &Arguments) -> bool {
    files(arguments).any(is_source)
}

/// The same for `run`. With `--function`, one image function runs as a model's would.
pub fn is_run_by(arguments: &Arguments) -> bool {
    let is_module = |path| reflection::attribute(path, coralnpu_pic::program::ATTRIBUTE).is_some();
    !arguments.mentions("--function") && files(arguments).any(|path| is_source(path) || is_module(path))
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pic"))
}

/// The words that may be the input file.
pub fn files(arguments: &Arguments) -> impl Iterator<Item = &Path> {
    let words = arguments.words();
    let is_output = |index: usize| index > 0 && words[index - 1] == "-o";
    words.iter().enumerate().filter(move |&(index, _)| !is_output(index)).filter_map(
        |(_, word): (_, &OsString)| {
            let path = word.as_bytes().strip_prefix(b"--module=").unwrap_or(word.as_bytes());
            (!path.starts_with(b"-")).then(|| Path::new(OsStr::from_bytes(path)))
        },
    )
}
