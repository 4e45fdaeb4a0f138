//! The failures of the command. `main` renders each as one line, and under it the source line if it has one.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use coralnpu_stats::{SinkError, settings};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} (see coralnpu --help)")]
    Usage(String),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot install {package}: {cause}")]
    Install { package: String, cause: String },
    /// The cause has its place, and the excerpt is shown under it.
    #[error("{cause}")]
    InSource { cause: String, excerpt: String },
    /// A tool's own account of its failure.
    #[error("{0}")]
    Tool(String),
    /// The command or a tool has already said why it failed, and this is the exit status.
    #[error("exit status {0}")]
    Exit(u8),
    #[error("{0} (INVALID_ARGUMENT)")]
    Settings(#[from] settings::Error),
    #[error(transparent)]
    System(#[from] coralnpu_system::Error),
    #[error(transparent)]
    Statistics(#[from] SinkError),
}

impl Error {
    pub fn file(path: impl AsRef<Path>, cause: impl ToString) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }

    /// For a cause that starts with its line and column.
    pub fn located(path: &Path, cause: impl Display) -> Self {
        Self::Tool(format!("{}:{cause}", path.display()))
    }

    /// An error that shows a line of `text`.
    pub fn at_line(cause: String, text: &str, line: usize, column: usize) -> Self {
        Self::InSource { cause, excerpt: crate::formats::excerpt::excerpt(text, line, column) }
    }
}

/// Names the file in an I/O error.
pub trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::file(path, cause_of(&error)))
    }
}

/// The system's words, without its number or the path that a library may have added.
pub fn cause_of(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
