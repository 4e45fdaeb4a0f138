//! What every wrapper needs: strings, printing callbacks, handle types and a guard against panics.

use std::ffi::{CString, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use crate::sys;

/// Declares a copyable handle that is never null and lives as long as `'m`.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $raw:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'m> {
            pub(crate) raw: $raw,
            scope: std::marker::PhantomData<&'m ()>,
        }

        impl $name<'_> {
            /// Wraps what IREE returned where it cannot be null.
            #[allow(dead_code, reason = "every source of some handles may be null")]
            pub(crate) fn wrap(raw: $raw) -> Self {
                Self::non_null(raw).expect(concat!("IREE returned a null ", stringify!($name)))
            }

            pub(crate) fn non_null(raw: $raw) -> Option<Self> {
                (!raw.ptr.is_null()).then_some(Self { raw, scope: std::marker::PhantomData })
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self.raw.ptr, other.raw.ptr)
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.raw.ptr.hash(state);
            }
        }
    };
}
pub(crate) use handle;

pub(crate) fn string_ref<T: AsRef<[u8]> + ?Sized>(text: &T) -> sys::MlirStringRef {
    let bytes = text.as_ref();
    sys::MlirStringRef { data: bytes.as_ptr().cast(), length: bytes.len() }
}

/// # Safety
/// `text` must stay valid for `'a`.
pub(crate) unsafe fn bytes_of<'a>(text: sys::MlirStringRef) -> &'a [u8] {
    if text.length == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for the range.
    unsafe { std::slice::from_raw_parts(text.data.cast(), text.length) }
}

/// # Safety
/// `text` must be valid during the call.
pub(crate) unsafe fn string_of(text: sys::MlirStringRef) -> String {
    // SAFETY: the bytes are copied before returning.
    String::from_utf8_lossy(unsafe { bytes_of(text) }).into_owned()
}

pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no NUL is left")
}

/// Gathers what a C function writes through a string callback.
pub(crate) fn collect(write: impl FnOnce(sys::MlirStringCallback, *mut c_void)) -> Vec<u8> {
    unsafe extern "C" fn append(chunk: sys::MlirStringRef, buffer: *mut c_void) {
        // SAFETY: `buffer` is the vector below, and the chunk is valid during the callback.
        unsafe { (*buffer.cast::<Vec<u8>>()).extend_from_slice(bytes_of(chunk)) }
    }
    let mut buffer = Vec::new();
    write(Some(append), (&raw mut buffer).cast());
    buffer
}

pub(crate) fn print(write: impl FnOnce(sys::MlirStringCallback, *mut c_void)) -> String {
    String::from_utf8_lossy(&collect(write)).into_owned()
}

/// The place in the source of the latest panic, on any thread.
static PANIC_PLACE: Mutex<String> = Mutex::new(String::new());

/// Leaves the reporting of panics to [`catch_panic`]. A library has a hook of its own, so no other is affected.
pub fn silence_panics() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
        *PANIC_PLACE.lock().unwrap_or_else(PoisonError::into_inner) = place;
    }));
}

/// Runs code that IREE calls, turning a panic into a message so that it never unwinds into C++.
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(body)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("unknown cause");
        let place = PANIC_PLACE.lock().unwrap_or_else(PoisonError::into_inner);
        format!("internal error in the Coral NPU plugin{place}: {}", text.replace('\n', " "))
    })
}
