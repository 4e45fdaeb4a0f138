//! A failure, which JAX raises as an exception.

use std::fmt::Display;
use std::path::Path;

/// The status codes that the plugin uses, with the C API's numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i32)]
pub enum Code {
    InvalidArgument = 3,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    Unimplemented = 12,
    Internal = 13,
}

#[derive(Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Code {
    pub fn because(self, cause: impl Display) -> Error {
        Error { code: self, message: format!("coralnpu: {cause}") }
    }
}

pub trait AtPath<T> {
    /// Names the file that an error is about.
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Display> AtPath<T> for std::result::Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| {
            Code::FailedPrecondition.because(format!("{}: {cause}", path.as_ref().display()))
        })
    }
}
