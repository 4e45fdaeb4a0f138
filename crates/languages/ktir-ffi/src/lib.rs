//! The C functions behind `coralnpu.ktir`, and private to it. Requests and replies are JSON.
//!
//! A reply is `{"ok": VALUE}` or `{"error": {"kind", "position", "message"}}`, and goes back to
//! [`coralnpu_ktir_free_reply`].

mod requests;

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ktir::ir::Module;
use ktir::{ErrorKind, Position};
use serde::Serialize;

/// The memory of one array.
#[repr(C)]
pub struct Buffer {
    start: *mut u8,
    bytes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Ok(T),
    Error(ktir::Error),
}

fn reply<T: Serialize>(work: impl FnOnce() -> ktir::Result<T>) -> *mut c_char {
    let internal =
        |_| Err(Position::default().error(ErrorKind::Execution, "internal error in the interpreter"));
    let reply =
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(internal).map_or_else(Reply::Error, Reply::Ok);
    // JSON escapes every NUL.
    CString::new(serde_json::to_vec(&reply).unwrap_or_default()).unwrap_or_default().into_raw()
}

/// Reads a kernel into `module`, and describes its functions.
///
/// # Safety
/// `text` must have `length` bytes, and `module` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coralnpu_ktir_load(
    text: *const u8,
    length: usize,
    module: *mut *mut Module,
) -> *mut c_char {
    // SAFETY: the caller promises both.
    let (text, module) = unsafe { (std::slice::from_raw_parts(text, length), &mut *module) };
    reply(|| {
        let read = ktir::read::read(&String::from_utf8_lossy(text))?;
        let description = requests::describe(&read);
        *module = Box::into_raw(Box::new(read));
        Ok(description)
    })
}

/// Runs a function, and changes the arrays in place.
///
/// # Safety
/// `module` must be live and `request` a C string. `buffers` must have `count` entries, each of memory that
/// nothing else uses during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coralnpu_ktir_run(
    module: &Module,
    request: *const c_char,
    buffers: *const Buffer,
    count: usize,
) -> *mut c_char {
    // SAFETY: the caller promises all of it.
    let (request, buffers) = unsafe {
        let buffers = (0..count).map(|index| &*buffers.add(index));
        (
            CStr::from_ptr(request),
            buffers.map(|it| std::slice::from_raw_parts_mut(it.start, it.bytes)).collect(),
        )
    };
    reply(|| requests::run(module, request.to_bytes(), buffers))
}

/// Makes the report of some counters.
///
/// # Safety
/// `request` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coralnpu_ktir_report(request: *const c_char) -> *mut c_char {
    // SAFETY: the caller promises it.
    reply(|| requests::report(unsafe { CStr::from_ptr(request) }.to_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn coralnpu_ktir_free_module(module: Option<Box<Module>>) {
    drop(module);
}

/// # Safety
/// `reply` must come from this library, and not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn coralnpu_ktir_free_reply(reply: *mut c_char) {
    // SAFETY: `CString::into_raw` made it.
    drop(unsafe { CString::from_raw(reply) });
}
