//! Output files appear whole or not at all: a tool writes into a scratch folder, and success moves them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use coralnpu_files::Draft;

use crate::error::{AtPath, Error, Result};
use crate::interrupt;

pub struct Outputs<'a> {
    scratch: &'a Path,
    files: Vec<Output>,
}

struct Output {
    /// The path as the user gave it.
    name: PathBuf,
    /// The same with links followed.
    target: PathBuf,
    staged: PathBuf,
}

impl<'a> Outputs<'a> {
    pub fn new(scratch: &'a Path) -> Self {
        Self { scratch, files: Vec::new() }
    }

    /// The path to write instead of `path`. With `append`, it starts as a copy of what is there.
    pub fn stage(&mut self, path: &Path, append: bool) -> Result<PathBuf> {
        let target = coralnpu_files::target(path).at(path)?;
        if let Some(output) = self.files.iter().find(|output| output.target == target) {
            return Ok(output.staged.clone());
        }
        if target.is_dir() {
            return Err(Error::file(path, "is a folder"));
        }
        // IREE chooses a file's format by a lower-case extension.
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let staged = self.scratch.join(format!("output{}", self.files.len())).with_extension(extension);
        let output = Output { name: path.to_owned(), target, staged: staged.clone() };
        if !output.is_stream() {
            // Find out now, before the long work, whether the file can be made.
            let _deferred = interrupt::defer();
            output.draft()?;
        }
        if append && !output.is_stream() && output.target.is_file() {
            fs::copy(path, &staged).at(path)?;
        }
        self.files.push(output);
        Ok(staged)
    }

    /// The same for a file that is made from `input`, which it must not replace.
    pub fn stage_result(&mut self, path: &Path, input: &Path) -> Result<PathBuf> {
        if path.canonicalize().is_ok_and(|path| input.canonicalize().is_ok_and(|input| input == path)) {
            return Err(Error::file(path, "is the input, which the output would replace"));
        }
        self.stage(path, false)
    }

    /// Puts the user's names back into a tool's message.
    pub fn restore_names(&self, message: String) -> String {
        self.files.iter().rev().fold(message, |message, output| {
            message.replace(&*output.staged.to_string_lossy(), &output.name.to_string_lossy())
        })
    }

    /// Replaces the targets, none before all have been written out.
    pub fn commit(self) -> Result<()> {
        let (streams, files): (Vec<_>, Vec<_>) = self.files.iter().partition(|output| output.is_stream());
        let staged = |output: &Output| {
            File::open(&output.staged).map_err(|_| Error::file(&output.name, "nothing was written"))
        };
        for output in streams {
            let mut stream = File::options().append(true).open(&output.name).at(&output.name)?;
            io::copy(&mut staged(output)?, &mut stream).at(&output.name)?;
        }
        // Only now, since a pipe may never be read.
        let _deferred = interrupt::defer();
        let mut ready = Vec::new();
        for output in files {
            let mut draft = output.draft()?;
            io::copy(&mut staged(output)?, draft.file()).at(&output.name)?;
            ready.push((draft, output));
        }
        for (draft, output) in ready {
            draft.commit().at(&output.name)?;
        }
        Ok(())
    }
}

impl Output {
    fn is_stream(&self) -> bool {
        coralnpu_files::is_stream(&self.name)
    }

    fn draft(&self) -> Result<Draft> {
        Draft::new(&self.target).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::file(&self.name, "cannot be written: its folder does not exist")
            }
            kind => Error::file(&self.name, format!("cannot be written: {kind}")),
        })
    }
}
