//! A private session of IREE's compiler, for compiling kernels beside the user's own compilation.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::sync::{Mutex, PoisonError};

use crate::support::{c_string, print};
use crate::{Context, Location, Module, sys};

/// Making and destroying a session touches LLVM's global tables of options.
static OPTION_TABLES: Mutex<()> = Mutex::new(());

/// `IREE_COMPILER_PIPELINE_STD`.
const STANDARD_PIPELINE: i32 = 0;

/// The first error that IREE reported.
#[derive(Clone, Debug)]
pub struct IreeError {
    /// `file:line:column`, if it is known.
    pub position: Option<String>,
    pub message: String,
}

impl fmt::Display for IreeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.position {
            Some(position) => write!(f, "{position}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A session with a context of its own. It starts with the flags of the command line, uses only the calling thread,
/// and prints no diagnostics.
pub struct Session {
    raw: *mut sys::IreeSession,
    /// Boxed because the diagnostic handler points at it.
    first_error: Box<RefCell<Option<IreeError>>>,
}

impl Session {
    /// Starts the embedding API in a tool that has not, such as `iree-opt`. It is never shut down.
    ///
    /// Gives the names of IREE's plugins.
    pub fn start_iree() -> Vec<String> {
        unsafe extern "C" fn append(name: *const c_char, names: *mut c_void) {
            // SAFETY: `names` is the vector below, and the name is a C string.
            unsafe {
                (*names.cast::<Vec<String>>()).push(CStr::from_ptr(name).to_string_lossy().into_owned())
            }
        }
        let mut names = Vec::new();
        let _guard = OPTION_TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: IREE counts its starts, so this may be repeated. The callback matches its data.
        unsafe {
            sys::ireeCompilerGlobalInitialize();
            sys::ireeCompilerEnumeratePlugins(Some(append), (&raw mut names).cast());
        }
        names
    }

    pub fn new<'f>(flags: impl IntoIterator<Item = &'f str>) -> Result<Self, IreeError> {
        let owned: Vec<_> = flags.into_iter().map(c_string).collect();
        let flags: Vec<_> = owned.iter().map(|flag| flag.as_ptr()).collect();
        let guard = OPTION_TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the count matches the buffer, and the handler's data lives as long as the context.
        unsafe {
            let session = Self { raw: sys::ireeCompilerSessionCreate(), first_error: Box::default() };
            let error = sys::ireeCompilerSessionSetFlags(session.raw, flags.len() as i32, flags.as_ptr());
            if !error.is_null() {
                drop(guard);
                let message =
                    CStr::from_ptr(sys::ireeCompilerErrorGetMessage(error)).to_string_lossy().into_owned();
                sys::ireeCompilerErrorDestroy(error);
                return Err(IreeError { position: None, message });
            }
            // This activates the session's plugins, so the lock is still held.
            let context = session.context().raw;
            sys::mlirContextEnableMultithreading(context, false);
            let data = std::ptr::from_ref(&*session.first_error).cast_mut().cast();
            sys::mlirContextAttachDiagnosticHandler(context, Some(keep_first_error), data, None);
            Ok(session)
        }
    }

    fn context(&self) -> Context<'_> {
        // SAFETY: the session is live and owns its context.
        Context::wrap(unsafe { sys::ireeCompilerSessionBorrowContext(self.raw) })
    }

    /// Parses text or bytecode.
    pub fn parse(&self, source: &[u8]) -> Result<Module<'_>, IreeError> {
        self.outcome(Module::parse(self.context(), source))
    }

    /// Runs a comma-separated list of IREE's passes.
    pub fn run_passes(&self, module: &mut Module<'_>, passes: &str) -> Result<(), IreeError> {
        self.outcome(module.run_passes(passes).then_some(()))
    }

    /// Runs IREE's pipeline between two phases, as `--compile-from` and `--compile-to` name them.
    pub fn compile(&self, module: &mut Module<'_>, from: &str, to: &str) -> Result<(), IreeError> {
        assert!(module.context() == self.context(), "the module belongs to another session");
        // SAFETY: no handle into the module is left, and the invocation only borrows it.
        let succeeded = unsafe {
            let invocation = sys::ireeCompilerInvocationCreate(self.raw);
            sys::ireeCompilerInvocationSetCompileFromPhase(invocation, c_string(from).as_ptr());
            sys::ireeCompilerInvocationSetCompileToPhase(invocation, c_string(to).as_ptr());
            let succeeded = sys::ireeCompilerInvocationImportBorrowModule(invocation, module.exclusive())
                && sys::ireeCompilerInvocationPipeline(invocation, STANDARD_PIPELINE);
            sys::ireeCompilerInvocationDestroy(invocation);
            succeeded
        };
        self.outcome(succeeded.then_some(()))
    }

    /// Ends a step. An error that IREE reported and then got over is dropped, so that no later step gets it.
    fn outcome<T>(&self, result: Option<T>) -> Result<T, IreeError> {
        let error = self.first_error.take();
        let silent = || IreeError { position: None, message: "IREE failed without a message".into() };
        result.ok_or_else(|| error.unwrap_or_else(silent))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _guard = OPTION_TABLES.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: every module borrows the session, so none is left.
        unsafe { sys::ireeCompilerSessionDestroy(self.raw) }
    }
}

unsafe extern "C" fn keep_first_error(
    diagnostic: sys::MlirDiagnostic,
    slot: *mut c_void,
) -> sys::MlirLogicalResult {
    // SAFETY: the slot is the session's, which only this thread uses, and the diagnostic is live during the call.
    unsafe {
        if sys::mlirDiagnosticGetSeverity(diagnostic) == sys::MlirDiagnosticSeverity::MlirDiagnosticError {
            (*slot.cast::<RefCell<Option<IreeError>>>()).borrow_mut().get_or_insert_with(|| {
                let text = print(|callback, data| sys::mlirDiagnosticPrint(diagnostic, callback, data));
                IreeError {
                    position: Location::wrap(sys::mlirDiagnosticGetLocation(diagnostic)).position(),
                    message: text.lines().next().unwrap_or_default().to_owned(),
                }
            });
        }
    }
    sys::MlirLogicalResult { value: 1 }
}
