//! Lets IREE link its own code when it is installed under a folder such as `My Projects`.

use std::env;
use std::os::unix::ffi::OsStrExt;

use coralnpu_mlir::hidden;

const VARIABLE: &str = "IREE_LLVM_EMBEDDED_LINKER_PATH";

/// IREE hands its linker's path to a shell as it is, so one that needs quotes gets them here.
pub fn quote_path() {
    let Some(linker) = hidden::library_path().map(|library| library.with_file_name("iree-lld")) else {
        return;
    };
    let needs_quotes = linker.as_os_str().as_bytes().iter().any(|byte| b" \t\n\"'`\\$&|;<>()".contains(byte));
    if needs_quotes
        && env::var_os(VARIABLE).is_none()
        && let Some(path) = linker.to_str()
    {
        // SAFETY: IREE's tools load their plugins before they start a thread. A program that embeds the
        // compiler does so at its global initialisation, which it must not run beside other work either.
        unsafe { env::set_var(VARIABLE, format!("'{}'", path.replace('\'', r"'\''"))) };
    }
}
