//! What the process's own Python does for the plugin, as typed calls of the two scripts in this folder.

use std::ffi::OsStr;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::array::Array;
use crate::error::{Code, Result};
use crate::ffi::Script;
use crate::shape::{Shape, TensorType};
use crate::toolchain;

static PROGRAM: Script = Script::new("program.py", include_str!("program.py"));
static RUNTIME: Script = Script::new("runtime.py", include_str!("runtime.py"));

/// The newest StableHLO that JAX may send, and that IREE is given.
pub const STABLEHLO_VERSION: [i64; 3] = [1, 17, 0];

/// Modules that nothing uses. Python forgets them at the next load, as a destructor may run after it ends.
static UNUSED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// A program as IREE can take it.
pub struct Program {
    pub name: String,
    pub parameters: Vec<Shape>,
    pub results: Vec<Shape>,
    pub bytecode: Vec<u8>,
    /// The same for programs that differ only in their files and lines.
    pub identity: Vec<u8>,
}

impl Program {
    pub fn read(code: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Signature {
            name: String,
            parameters: Vec<TensorType>,
            results: Vec<TensorType>,
        }

        let version = STABLEHLO_VERSION.map(|part| part.to_string()).join(".");
        let [signature, bytecode, identity] = PROGRAM
            .call("read", &[code, version.as_bytes()])
            .map_err(|cause| Code::InvalidArgument.because(cause))?;
        let Signature { name, parameters, results } =
            serde_json::from_slice(&signature).map_err(|cause| Code::Internal.because(cause))?;
        let shapes = |types: Vec<_>| types.into_iter().map(TensorType::shape).collect::<Result<_>>();
        Ok(Self { name, parameters: shapes(parameters)?, results: shapes(results)?, bytecode, identity })
    }
}

/// Where this Python has a distribution installed, if it has that version.
pub fn site_of(distribution: &str, version: &str) -> Result<Option<PathBuf>> {
    let [site] = RUNTIME
        .call("site_of", &[distribution.as_bytes(), version.as_bytes()])
        .map_err(|cause| Code::FailedPrecondition.because(cause))?;
    Ok((!site.is_empty()).then(|| OsStr::from_bytes(&site).into()))
}

/// A module that the runtime has loaded.
pub struct Module(u64);

impl Module {
    pub fn load(program: &Program, module: &[u8]) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        start_runtime()?;
        let loaded = Self(NEXT.fetch_add(1, Ordering::Relaxed));
        let unused = mem::take(&mut *UNUSED.lock().unwrap_or_else(PoisonError::into_inner));
        let request = json!({"handle": loaded.0, "unused": unused}).to_string();
        let [] = RUNTIME
            .call("load", &[request.as_bytes(), module])
            .map_err(|cause| Code::Internal.because(format!("cannot load {}: {cause}", program.name)))?;
        Ok(loaded)
    }

    /// The runtime reads the arguments where they are, and fills the results. Empty arrays are left out.
    pub fn run(&self, name: &str, arguments: &[Arc<Array>], results: &mut [Array]) -> Result<()> {
        let arguments = arguments.iter().map(|array| describe(&array.shape, array.data.as_ptr()));
        let results = results.iter_mut().map(|array| describe(&array.shape, array.data.as_mut_ptr()));
        let (arguments, results): (Value, Value) =
            (arguments.flatten().collect(), results.flatten().collect());
        let request = json!({"handle": self.0, "arguments": arguments, "results": results}).to_string();
        let [] = RUNTIME
            .call("run", &[request.as_bytes()])
            .map_err(|cause| Code::Internal.because(format!("{name} failed: {cause}")))?;
        Ok(())
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        UNUSED.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

fn describe(shape: &Shape, address: *const u8) -> Option<Value> {
    let Shape { element, dimensions, bytes } = shape;
    (*bytes > 0).then(|| json!([address.expose_provenance(), bytes, dimensions, element.runtime_name]))
}

fn start_runtime() -> Result<()> {
    static STARTED: OnceLock<()> = OnceLock::new();
    if STARTED.get().is_none() {
        let (library, sites) = (toolchain::library(toolchain::RUNTIME)?, toolchain::runtime_sites()?);
        let mut arguments = vec![toolchain::iree_version().as_bytes(), library.as_os_str().as_bytes()];
        arguments.extend(sites.iter().map(|site| site.as_os_str().as_bytes()));
        let [] =
            RUNTIME.call("start", &arguments).map_err(|cause| Code::FailedPrecondition.because(cause))?;
        // Not `get_or_init`: a thread that holds Python's lock must never wait for one that needs it.
        let _ = STARTED.set(());
    }
    Ok(())
}
