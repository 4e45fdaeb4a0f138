//! Everything that crosses C: the PJRT API towards JAX, and CPython's towards the interpreter.
//!
//! Each function of the API takes one struct of arguments, declared here in the order of its C fields. A
//! struct that the caller has filled in as the API demands is a valid value of its Rust type, so the functions
//! themselves are safe code, and `table` alone trusts the caller.

mod aligned;
mod buffer;
mod client;
mod device;
mod executable;
mod interpreter;
mod status;
mod table;
mod types;

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use aligned::Aligned;
pub use interpreter::Script;

use crate::error::{Code, Result};

/// This library's file. The first call is as it loads, when a relative path still leads to it.
pub fn own_path() -> Result<PathBuf> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `dladdr` fills `info` if it succeeds, with a name that lives as long as the library.
        let name = unsafe {
            let found = libc::dladdr((&raw const PATH).cast(), info.as_mut_ptr()) != 0;
            found.then(|| CStr::from_ptr(info.assume_init().dli_fname))?
        };
        Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
    };
    let path = PATH.get_or_init(find).clone();
    path.ok_or_else(|| Code::FailedPrecondition.because("the PJRT plugin cannot find its own file"))
}
