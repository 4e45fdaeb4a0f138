//! Links a general kernel, with the linker that ships beside IREE's library or with the user's.

use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;

use coralnpu_link::{Layout, Program, Workgroups};

use super::scratch::{self, Scratch};
use super::{Failure, limits};
use crate::options::Options;

// The linker runs in their directory, so that neither its output nor its messages depend on where that is.
pub const OBJECT_FILE: &str = "kernel.o";
const SCRIPT_FILE: &str = "kernel.ld";
const OUTPUT_FILE: &str = "kernel.elf";

/// What IREE's LLVM made of a dispatch, and where it is to lie.
pub struct Object {
    bytes: Vec<u8>,
    layout: Layout,
    workgroups: Workgroups,
}

pub struct Linked {
    pub program: Program,
    object: Object,
    /// The linker's ELF file, which has no repairs or start-up code yet.
    output: Vec<u8>,
}

fn failed(path: &Path, error: io::Error) -> Failure {
    Failure::Linker(format!("'{}': {error}", path.display()))
}

fn read(scratch: &Scratch, name: &str) -> Result<Vec<u8>, Failure> {
    fs::read(scratch.path(name)).map_err(|error| failed(Path::new(name), error))
}

impl Object {
    pub fn read(scratch: &Scratch, layout: Layout, workgroups: Workgroups) -> Result<Self, Failure> {
        Ok(Self { bytes: read(scratch, OBJECT_FILE)?, layout, workgroups })
    }

    pub fn link(self, options: &Options) -> Result<Linked, Failure> {
        let linker = options.linking.linker.clone().unwrap_or_else(|| {
            coralnpu_mlir::hidden::library_path().expect("IREE has been found").with_file_name("iree-lld")
        });
        let output = run(&linker, &self.bytes, &self.layout.linker_script(), options.linking.debug_symbols)?;
        let program = limits::apply(self.layout.finish(&output, self.workgroups)?, &options.target)?;
        Ok(Linked { program, object: self, output })
    }
}

impl Linked {
    pub fn code_bytes(&self, target: &coralnpu_target::Target) -> u64 {
        let code =
            self.program.segments.iter().filter(|segment| target.memory.itcm.contains(segment.address, 1));
        code.map(|segment| segment.bytes.len() as u64).sum()
    }

    /// The linker's inputs and its output, each with the extension of its file.
    pub fn artifacts(&self) -> [(&'static str, Vec<u8>); 3] {
        let Object { bytes, layout, .. } = &self.object;
        [("o", bytes.clone()), ("ld", layout.linker_script().into()), ("out", self.output.clone())]
    }
}

/// Links one object by a script, and gives the ELF file.
fn run(linker: &Path, object: &[u8], script: &str, debug_symbols: bool) -> Result<Vec<u8>, Failure> {
    let scratch = Scratch::new()?;
    scratch.write(OBJECT_FILE, object)?;
    scratch.write(SCRIPT_FILE, script.as_bytes())?;

    // Code that is too large runs into the data. That is reported later, with its size.
    let mut command = Command::new(linker);
    command.args([
        "-flavor",
        "gnu",
        "-static",
        "--gc-sections",
        "--emit-relocs",
        "--no-check-sections",
        "--threads=1",
        "--entry=0",
    ]);
    command.args((!debug_symbols).then_some("--strip-debug"));
    command.args(["-T", SCRIPT_FILE, OBJECT_FILE, "-o", OUTPUT_FILE]).current_dir(scratch.directory());
    let output = command.output().map_err(|error| failed(linker, error))?;
    if output.status.success() {
        return read(&scratch, OUTPUT_FILE);
    }

    let errors = String::from_utf8_lossy(&output.stderr);
    let first = errors.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    if let Some((_, symbol)) = first.and_then(|line| line.split_once("undefined symbol: ")) {
        return Err(Failure::MissingRoutine(symbol.to_owned()));
    }
    scratch::check_room()?;
    let silent = || format!("'{}' ended with {}", linker.display(), output.status);
    Err(Failure::Linker(first.map_or_else(silent, str::to_owned)))
}
