//! Passes written in Rust, and IREE's list of passes that they join.

use std::ffi::c_void;
use std::sync::Arc;

use crate::hidden::Hidden;
use crate::support::{bytes_of, string_ref};
use crate::{Diagnostic, Module, catch_panic, sys};

/// What a pass does to a module.
pub type Body = dyn for<'m> Fn(&'m Module<'_>) -> Result<(), Diagnostic<'m>> + Send + Sync;

/// The name of a kind of pass. Its address is its identity, so each must be a `static` of its own.
#[repr(align(8))]
pub struct PassName {
    /// The flag that runs it in `iree-opt`.
    pub argument: &'static str,
    pub description: &'static str,
}

/// Makes a pass on modules. The caller hands it to IREE, which owns it from then on.
pub fn create(name: &'static PassName, body: Arc<Body>) -> sys::MlirPass {
    unsafe extern "C" fn construct(_: *mut c_void) {}

    unsafe extern "C" fn destruct(data: *mut c_void) {
        // SAFETY: the data is a box from `create` or `clone`, and IREE destroys it once.
        drop(unsafe { Box::from_raw(data.cast::<Arc<Body>>()) });
    }

    unsafe extern "C" fn clone(data: *mut c_void) -> *mut c_void {
        // SAFETY: the data is a live box from `create` or `clone`.
        Box::into_raw(Box::new(unsafe { &*data.cast::<Arc<Body>>() }.clone())).cast()
    }

    unsafe extern "C" fn run(op: sys::MlirOperation, pass: sys::MlirExternalPass, data: *mut c_void) {
        // SAFETY: IREE gives a module pass sole use of its module, and the data is a live box.
        let (module, body) = unsafe { (Module::borrow(op), &*data.cast::<Arc<Body>>()) };
        let outcome = catch_panic(|| body(&module));
        if let Err(error) =
            outcome.unwrap_or_else(|panic| Err(module.context().unknown_location().error(panic)))
        {
            error.emit();
            // SAFETY: this is the running pass.
            unsafe { sys::mlirExternalPassSignalFailure(pass) }
        }
    }

    let callbacks = sys::MlirExternalPassCallbacks {
        construct: Some(construct),
        destruct: Some(destruct),
        initialize: None,
        clone: Some(clone),
        run: Some(run),
    };
    // SAFETY: the strings are static, the identity is aligned as IREE needs, and the callbacks match the data.
    unsafe {
        sys::mlirCreateExternalPass(
            sys::mlirTypeIDCreate(std::ptr::from_ref(name).cast()),
            string_ref(name.argument),
            string_ref(name.argument),
            string_ref(name.description),
            string_ref("builtin.module"),
            0,
            std::ptr::null_mut(),
            callbacks,
            Box::into_raw(Box::new(body)).cast(),
        )
    }
}

/// The top-level list of passes of one compilation.
#[derive(Clone, Copy)]
pub struct PassList(sys::MlirOpPassManager);

// SAFETY: `from_raw` makes its caller promise that only one thread uses the list at a time.
unsafe impl Send for PassList {}
// SAFETY: as for `Send`.
unsafe impl Sync for PassList {}

impl PassList {
    /// # Safety
    /// The result may be used only while IREE builds `raw`, and by the passes of `raw` as they run. Those may
    /// not add passes, nor move any but later ones.
    pub unsafe fn from_raw(raw: sys::MlirOpPassManager) -> Self {
        Self(raw)
    }

    pub fn push(self, name: &'static PassName, body: Arc<Body>) {
        // SAFETY: the list is live and takes ownership of the pass.
        unsafe { sys::mlirOpPassManagerAddOwnedPass(self.0, create(name, body)) }
    }

    /// The flag of each pass; it is empty for a group of nested passes.
    pub fn arguments(self) -> Vec<String> {
        /// The slot of `mlir::Pass::getArgument`, after two destructors, `getName` and `getDependentDialects`.
        const GET_ARGUMENT: usize = 4;
        type GetArgument = unsafe extern "C" fn(*mut c_void) -> sys::MlirStringRef;
        // SAFETY: each entry is a live `mlir::Pass`, which starts with a pointer to its virtual table.
        unsafe {
            (*self.entries())
                .iter()
                .map(|&pass| bytes_of((*pass.cast::<*const GetArgument>()).add(GET_ARGUMENT).read()(pass)))
                .map(|argument| String::from_utf8_lossy(argument).into_owned())
                .collect()
        }
    }

    /// Moves the passes at `passes` so that they run just before the later one at `position`.
    pub fn postpone(self, passes: std::ops::Range<usize>, position: usize) {
        // SAFETY: the entries are owning pointers, so a permutation of them keeps the vector and its iterators valid.
        unsafe { (&mut *self.entries())[passes.start..position].rotate_left(passes.len()) }
    }

    fn entries(self) -> *mut [*mut c_void] {
        type Bound = unsafe extern "C" fn(*mut c_void) -> *mut *mut c_void;
        // SAFETY: both methods return a position in the manager's one vector of passes.
        unsafe {
            let begin = Hidden::PassesBegin.function::<Bound>()(self.0.ptr);
            let end = Hidden::PassesEnd.function::<Bound>()(self.0.ptr);
            std::ptr::slice_from_raw_parts_mut(begin, end.offset_from(begin) as usize)
        }
    }
}
