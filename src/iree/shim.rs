//! The functions of `cpp_shim/shim.cpp`.

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;

use coralnpu_mlir::hidden::Hidden;
use coralnpu_mlir::sys::{MlirContext, MlirDialect, MlirPass, MlirStringRef, MlirTypeID};

/// The addresses of the hidden functions that the shim calls, in its order.
#[repr(C)]
pub struct IreeFunctions([*const c_void; 11]);

impl IreeFunctions {
    pub fn find() -> Self {
        use Hidden::*;
        let functions = [
            RegisterPlugin,
            BindText,
            BindSwitch,
            GeneralCategory,
            AddDevice,
            AddBackend,
            FindBackend,
            MatchDevice,
            SupportedTypes,
            RegisterPass,
            RegisterDialect,
        ];
        Self(functions.map(|function| function.address().unwrap_or_default()))
    }
}

unsafe extern "C" {
    pub fn shim_register_plugin(functions: &IreeFunctions, registrar: *mut c_void);
    pub fn shim_register_pass(create: extern "C" fn(usize) -> MlirPass, index: usize);
    pub fn shim_register_dialect(
        registry: *mut c_void,
        id: MlirTypeID,
        name: MlirStringRef,
        load: unsafe extern "C" fn(MlirContext, usize) -> MlirDialect,
        index: usize,
    );
    fn shim_bind_text(
        binder: *mut c_void,
        name: MlirStringRef,
        value: *mut c_void,
        given: *mut bool,
        help: MlirStringRef,
    );
    fn shim_bind_switch(binder: *mut c_void, name: MlirStringRef, value: *mut bool, help: MlirStringRef);
    fn shim_string_create(text: MlirStringRef) -> *mut c_void;
    fn shim_string_returned_by(function: *const c_void) -> *mut c_void;
    fn shim_string_view(text: *const c_void) -> MlirStringRef;
    fn shim_string_destroy(text: *mut c_void);
}

pub fn string_ref(text: &str) -> MlirStringRef {
    MlirStringRef { data: text.as_ptr().cast(), length: text.len() }
}

/// Makes `value` that of a flag which may stand bare.
///
/// # Safety
/// `binder` must be an `OptionsBinder` that parses no flags after `value` is dropped.
pub unsafe fn bind_switch(binder: *mut c_void, name: &'static str, value: &AtomicBool, help: &'static str) {
    // SAFETY: IREE keeps the name and the help, which are static.
    unsafe { shim_bind_switch(binder, string_ref(name), value.as_ptr(), string_ref(help)) }
}

/// A `std::string` on the heap.
pub struct IreeString(*mut c_void);

// SAFETY: the string belongs to no thread.
unsafe impl Send for IreeString {}
// SAFETY: only IREE writes to it, as it parses flags, which is before it starts to compile.
unsafe impl Sync for IreeString {}

impl IreeString {
    pub fn new(text: &str) -> Self {
        // SAFETY: the text is copied.
        Self(unsafe { shim_string_create(string_ref(text)) })
    }

    /// # Safety
    /// `function` must take nothing and return a `std::string`.
    pub unsafe fn returned_by(function: *const c_void) -> Self {
        // SAFETY: the caller vouches for the function.
        Self(unsafe { shim_string_returned_by(function) })
    }

    /// Makes this the value of a flag, which sets `given` when it is parsed.
    ///
    /// # Safety
    /// `binder` must be an `OptionsBinder` that parses no flags after this string or `given` is dropped.
    pub unsafe fn bind(
        &self,
        binder: *mut c_void,
        name: &'static str,
        given: &AtomicBool,
        help: &'static str,
    ) {
        // SAFETY: IREE keeps the name and the help, which are static.
        unsafe { shim_bind_text(binder, string_ref(name), self.0, given.as_ptr(), string_ref(help)) }
    }

    pub fn get(&self) -> String {
        // SAFETY: the string is live, and its bytes are copied at once.
        unsafe {
            let view = shim_string_view(self.0);
            String::from_utf8_lossy(std::slice::from_raw_parts(view.data.cast(), view.length)).into_owned()
        }
    }
}

impl Drop for IreeString {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { shim_string_destroy(self.0) }
    }
}
