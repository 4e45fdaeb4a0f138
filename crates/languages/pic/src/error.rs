//! A failure, with its place in the source.

use serde::{Deserialize, Serialize};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Both count from 1, and the column counts characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}:{}: {message}", at.line, at.column)]
pub struct Error {
    pub at: Position,
    pub message: String,
}

impl Position {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { at: self, message: message.into() }
    }
}
