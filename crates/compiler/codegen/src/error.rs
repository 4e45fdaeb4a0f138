//! Why tuned code could not be made.

use std::fmt;

/// Something in a dispatch that tuned code does not do, as a noun phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupported(pub &'static str);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tuned code does not support {}", self.0)
    }
}

impl std::error::Error for Unsupported {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Unsupported(Unsupported),
    /// No schedule fits both the registers and ITCM.
    TooLarge,
}

/// A step of a chain that must take another path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub step: usize,
    pub cause: Cause,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Unsupported(what) => what.fmt(f),
            Cause::TooLarge => f.write_str("no tuned schedule fits the core's registers and ITCM"),
        }
    }
}

impl std::error::Error for Error {}
