//! Failures, each with its place in the kernel's text.

use std::fmt;

use serde::Serialize;

pub type Result<T> = std::result::Result<T, Error>;

/// A line and a column, both from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// The text is not valid KTIR, or is past a limit.
    Invalid,
    /// It may be valid, but is not implemented.
    Unsupported,
    Argument,
    LxOverflow,
    Address,
    Race,
    /// Any other fault of a running core.
    Execution,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{position}: {message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub position: Position,
    pub message: String,
}

impl Position {
    pub fn error(self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, position: self, message: message.into() }
    }

    pub fn invalid(self, message: impl Into<String>) -> Error {
        self.error(ErrorKind::Invalid, message)
    }

    pub fn unsupported(self, what: impl fmt::Display) -> Error {
        self.error(ErrorKind::Unsupported, format!("{what} is not supported"))
    }

    /// An error of the text, unless the rule `holds`.
    pub(crate) fn require<M: Into<String>>(self, holds: bool, message: impl FnOnce() -> M) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(message())) }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.line, self.column)
    }
}
