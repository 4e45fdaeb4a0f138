//! Finds our own libraries, and the IREE that compiles and runs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::error::{AtPath, Code, Result};
use crate::{ffi, python};

pub const PLUGIN: &str = "libcoralnpu.so";
pub const RUNTIME: &str = "libcoralnpu_runtime.so";

const COMPILER_LIBRARY_VARIABLE: &str = "IREE_PJRT_COMPILER_LIB_PATH";
const IREE_VARIABLE: &str = "CORALNPU_IREE_BIN";
const COMPILER: &str = "iree-compile";

/// The version of IREE that the plugin and the runtime library work with.
pub fn iree_version() -> &'static str {
    let pins = include_str!("../../../../third_party/iree.txt");
    pins.lines().find_map(|line| line.strip_prefix("iree-base-compiler==")).expect("IREE is pinned")
}

/// One of the libraries that are installed beside this one.
pub fn library(name: &str) -> Result<PathBuf> {
    let path = ffi::own_path()?.with_file_name(name);
    path.metadata().map_err(|_| "not found; it belongs beside the PJRT plugin").at(&path)?;
    Ok(path)
}

/// The `iree-compile` of the library that Google's variable names, else of the IREE that ours names, else of
/// this Python, else of the IREE that the command finds or installs.
pub fn compiler() -> Result<PathBuf> {
    if let Some(library) = variable(COMPILER_LIBRARY_VARIABLE) {
        let found = library.canonicalize().ok().and_then(|library| near(&library, COMPILER));
        let cause = format!(
            "{COMPILER_LIBRARY_VARIABLE} must name IREE {}'s libIREECompiler.so, with {COMPILER} beside it",
            iree_version()
        );
        return found.ok_or(cause).at(&library);
    }
    let native = |site: PathBuf| site.join("iree/compiler/_mlir_libs").join(COMPILER);
    if variable(IREE_VARIABLE).is_none()
        && let Some(site) = python::site_of("iree-base-compiler", iree_version())?
    {
        return Ok(native(site));
    }
    let bin = commands_iree()?;
    // The wheel's wrapper would add a tenth of a second to each compile.
    let in_wheel = site_packages(bin).map(native).find(|path| path.is_file());
    Ok(in_wheel.unwrap_or_else(|| bin.join(COMPILER)))
}

/// The folders to import the runtime from: none if this Python has it, else those of the command's IREE.
pub fn runtime_sites() -> Result<Vec<PathBuf>> {
    match python::site_of("iree-base-runtime", iree_version())? {
        Some(_) => Ok(Vec::new()),
        None => Ok(site_packages(commands_iree()?).collect()),
    }
}

/// `IREE_BIN` of `coralnpu env`.
fn commands_iree() -> Result<&'static Path> {
    static BIN: OnceLock<PathBuf> = OnceLock::new();
    if let Some(bin) = BIN.get() {
        return Ok(bin);
    }
    let command = near(&ffi::own_path()?, "coralnpu").ok_or_else(|| {
        let version = iree_version();
        Code::FailedPrecondition.because(format!(
            "IREE was not found; pip install iree-base-compiler=={version} iree-base-runtime=={version}"
        ))
    })?;
    let output = Command::new(&command).arg("env").stdin(Stdio::null()).output().at(&command)?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let bin = stdout.lines().find_map(|line| line.strip_prefix("IREE_BIN=")).ok_or_else(|| {
        Code::FailedPrecondition.because(match stderr.rsplit_once("coralnpu: error: ") {
            Some((_, cause)) => cause.trim().to_owned(),
            None => format!("`{} env` ended with {}", command.display(), output.status),
        })
    })?;
    Ok(BIN.get_or_init(|| bin.into()))
}

/// A program beside `library`, or in the `bin` beside its folder.
fn near(library: &Path, program: &str) -> Option<PathBuf> {
    let folder = library.parent()?;
    [folder.join(program), folder.join("../bin").join(program)].into_iter().find(|path| path.is_file())
}

fn site_packages(bin: &Path) -> impl Iterator<Item = PathBuf> {
    let pythons = bin.with_file_name("lib").read_dir().into_iter().flatten().flatten();
    pythons.map(|python| python.path().join("site-packages")).filter(|site| site.join("iree").is_dir())
}

pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
