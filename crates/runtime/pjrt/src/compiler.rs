//! Runs `iree-compile` with the plugin loaded. As a process of its own, it cannot take Python down with it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use coralnpu_placement::record::Placement;
use sha2::{Digest, Sha256};

use crate::cache::Key;
use crate::error::{AtPath, Code, Result};
use crate::flags::Flags;
use crate::log::Level;
use crate::python::Program;
use crate::toolchain;

const PLACEMENT_FLAG: &str = "coralnpu-dump-placement-to";

/// Errors that quote an operation can hold whole constants.
const MESSAGE_CHARACTERS: usize = 600;

#[derive(Debug, PartialEq)]
pub struct Compiled {
    pub module: Vec<u8>,
    /// Absent if the user's flags sent the report to standard output.
    pub placement: Option<Placement>,
}

pub struct Compiler {
    tool: PathBuf,
    plugin: PathBuf,
    pub flags: Flags,
}

impl Compiler {
    pub fn new(flags: Flags) -> Result<Self> {
        Ok(Self { tool: toolchain::compiler()?, plugin: toolchain::library(toolchain::PLUGIN)?, flags })
    }

    /// A digest of everything that decides what `program` compiles to.
    pub fn key(&self, program: &Program) -> Result<Key> {
        let mut digest = Sha256::new();
        let mut add = |bytes: &[u8]| {
            digest.update((bytes.len() as u64).to_le_bytes());
            digest.update(bytes);
        };
        add(&program.identity);
        self.flags.0.iter().for_each(|flag| add(flag.as_bytes()));
        for path in [&*self.tool, &self.plugin].into_iter().chain(self.flags.files()) {
            let file = path.metadata().at(path)?;
            add(format!("{:?} {} {:?}", path.canonicalize().ok(), file.len(), file.modified().ok())
                .as_bytes());
        }
        Ok(Key(digest.finalize().into()))
    }

    pub fn compile(&self, program: &Program) -> Result<Compiled> {
        let scratch = tempfile::Builder::new().prefix("coralnpu-").tempdir().at(std::env::temp_dir())?;
        let [input, output, mut placement] =
            ["program.mlirbc", "program.vmfb", "placement.json"].map(|name| scratch.path().join(name));
        fs::write(&input, &program.bytecode).at(&input)?;

        let mut command = Command::new(&self.tool);
        command.arg(path_flag("iree-load-plugin", &self.plugin)).args(&self.flags.0);
        match self.flags.value(PLACEMENT_FLAG) {
            Some(chosen) => placement = chosen.into(),
            None => _ = command.arg(path_flag(PLACEMENT_FLAG, &placement)),
        }
        command.arg(&input).arg("-o").arg(&output);
        Level::Debug.log(format!("{command:?}"));
        // The variable would load the plugin a second time.
        command.env_remove("IREE_LOAD_PLUGINS").stdin(Stdio::null()).stdout(Stdio::inherit());
        // What an interrupted or crashed compiler leaves then goes with the folder.
        let finished = command.env("TMPDIR", scratch.path()).output().at(&self.tool)?;

        let stderr = String::from_utf8_lossy(&finished.stderr);
        if !finished.status.success() {
            Level::Debug.log(&stderr);
            let (code, cause) = match first_error(&stderr) {
                Some(cause) => (Code::InvalidArgument, cause),
                None if finished.status.code().is_some() => (Code::InvalidArgument, shortened(stderr.trim())),
                None => (Code::Internal, format!("the compiler ended with {}", finished.status)),
            };
            return Err(code.because(format!("cannot compile {}: {cause}", program.name)));
        }
        if !stderr.trim().is_empty() {
            Level::Warning.log(format!("compiling {}:\n{}", program.name, stderr.trim_end()));
        }
        let report = placement.is_file().then(|| fs::read(&placement).ok()).flatten();
        let placement = report.and_then(|report| serde_json::from_slice(&report).ok());
        Ok(Compiled { module: fs::read(&output).at(&output)?, placement })
    }
}

fn path_flag(name: &str, path: &Path) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(path);
    flag
}

/// A diagnostic, or else LLVM's last words, which a full disk gives after a stack dump.
fn first_error(stderr: &str) -> Option<String> {
    ["error: ", "LLVM ERROR: "].into_iter().find_map(|mark| {
        let line = stderr.lines().find(|line| line.contains(mark))?;
        Some(shortened(&line.trim_start_matches("<unknown>:0: ").replacen(mark, "", 1)))
    })
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MESSAGE_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
