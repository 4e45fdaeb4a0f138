//! The entry point that IREE loads, and the check that it is the one IREE that the plugin is built for.

mod callbacks;
mod command_line;
mod flags;
mod linker;
mod shim;

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use coralnpu_mlir::hidden::{self, Hidden};
use coralnpu_mlir::{IreeError, Session};

use self::shim::IreeString;

const IREE_VERSION: &str = "3.14.0";
/// The shim repeats C++ layouts that hold for this revision alone.
const IREE_REVISION: &str = "5332c68297a68fafd596277d7686f91009ebf1cb";
const IREE_ABI_HASH: u64 = 0x7d74_1bbc_ef44_3127;

/// Whether IREE's embedding API is running. It is in `iree-compile` and in Python, but not in `iree-opt`.
static EMBEDDING_STARTED: AtomicBool = AtomicBool::new(false);

/// What IREE asks a plugin for first.
#[repr(C)]
pub struct PluginInfo {
    abi_hash: u64,
    id: *const c_char,
    version: *const c_char,
    register: unsafe extern "C" fn(*mut c_void) -> bool,
}

/// Gives null for any other IREE, which then reports that it cannot load the plugin.
#[unsafe(no_mangle)]
pub extern "C" fn iree_get_compiler_plugin_info() -> *const PluginInfo {
    const INFO: PluginInfo = PluginInfo {
        abi_hash: IREE_ABI_HASH,
        id: c"coralnpu".as_ptr(),
        version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
        register,
    };
    coralnpu_mlir::silence_panics();
    match iree_revision() {
        Some(revision) if revision.ends_with(IREE_REVISION) && hidden::all_found() => &INFO,
        None if let Some((library, error)) = hidden::read_error() => {
            eprintln!("error: the Coral NPU plugin cannot read {}: {error}", library.display());
            std::ptr::null()
        }
        revision => {
            let found = revision.as_deref().unwrap_or("of unknown version, or stripped of its symbols");
            eprintln!(
                "error: the Coral NPU plugin needs IREE {IREE_VERSION} from PyPI, but this IREE is {found}; \
                 run `pip install iree-base-compiler=={IREE_VERSION}`"
            );
            std::ptr::null()
        }
    }
}

fn iree_revision() -> Option<String> {
    // SAFETY: the mangled name says that the function takes nothing and returns a `std::string`.
    Some(unsafe { IreeString::returned_by(Hidden::Revision.address()?) }.get())
}

unsafe extern "C" fn register(registrar: *mut c_void) -> bool {
    linker::quote_path();
    // SAFETY: IREE passes its registrar, and has been checked to have every function.
    unsafe { shim::shim_register_plugin(&shim::IreeFunctions::find(), registrar) };
    true
}

/// Whether the command line asks for remarks and names no file for them. `iree-compile` then writes them only to a
/// file of its own choice, whereas `iree-opt` prints them itself.
pub fn remarks_need_showing() -> bool {
    EMBEDDING_STARTED.load(Ordering::Relaxed) && command_line::asks_for_remarks_without_file()
}

/// Opens a private session of IREE's compiler.
pub fn open_session(flags: &[&str]) -> Result<Session, IreeError> {
    // `iree-opt` has put every plugin's targets in the global registry, and IREE aborts if a session adds
    // them again. So there the session runs with the plugins off, and uses those targets.
    static PLUGINS_OFF: LazyLock<Vec<String>> = LazyLock::new(|| {
        if EMBEDDING_STARTED.load(Ordering::Relaxed) {
            return Vec::new();
        }
        Session::start_iree().iter().map(|plugin| format!("--iree-plugin=-{plugin}")).collect()
    });
    Session::new(flags.iter().copied().chain(PLUGINS_OFF.iter().map(String::as_str)))
}
