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

/// Why a layer needs a general kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The model has no dispatch for it.
    NotRead,
    Unsupported(Unsupported),
    /// No schedule fits both the registers and ITCM.
    TooLarge,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRead => f.write_str("it was not offered to tuned code"),
            Self::Unsupported(what) => what.fmt(f),
            Self::TooLarge => f.write_str("no tuned schedule fits the core's registers and ITCM"),
        }
    }
}
