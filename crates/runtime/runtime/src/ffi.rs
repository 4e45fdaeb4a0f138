//! IREE's executable plugin ABI, and the launch stub's calling convention.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use coralnpu_image::LAUNCH_IMPORT;
use coralnpu_stats::ERROR_PREFIX;

use crate::buffers::{self, RawBuffer};
use crate::embedding::{self, DeviceSlot};
use crate::error::Error;
use crate::float_environment;

const PLUGIN_ABI_VERSION: u32 = 1;

/// The `iree_status_code_t` that tells IREE to look in other plugins for what is still unresolved.
const NOT_FOUND: usize = 5;

/// The flag by which `resolve` says that an optional import is still unresolved.
const MISSING_OPTIONAL: u32 = 1;

/// An `iree_status_t` that holds a code and no message. Zero is success.
type Status = usize;

type Import = unsafe extern "C" fn(*const LaunchParameters, *const DeviceSlot, *mut c_void) -> c_int;

#[repr(C)]
struct Header {
    version: u32,
    name: *const c_char,
    description: *const c_char,
    features: u32,
    sanitizer: u32,
    reserved: [u64; 8],
}

#[repr(C)]
struct Plugin {
    header: *const Header,
    load: unsafe extern "C" fn(*const c_void, usize, *const c_void, *mut *mut DeviceSlot) -> Status,
    unload: unsafe extern "C" fn(*mut DeviceSlot),
    resolve: unsafe extern "C" fn(*mut DeviceSlot, *const Request, *mut u32) -> Status,
}

// SAFETY: the pointers lead to constants.
unsafe impl Sync for Plugin {}

/// Three arrays of `count` items. An optional import's name starts with `?`.
#[repr(C)]
struct Request {
    count: usize,
    names: *const *const c_char,
    functions: *mut Option<Import>,
    contexts: *mut *mut DeviceSlot,
}

/// The parameters of [`LAUNCH_IMPORT`].
#[repr(C)]
struct LaunchParameters {
    count: usize,
    buffers: [RawBuffer; 0],
}

static PLUGIN: Plugin = Plugin {
    header: &Header {
        version: PLUGIN_ABI_VERSION,
        name: c"coralnpu".as_ptr(),
        description: c"Coral NPU (RISC-V 32)".as_ptr(),
        features: 0,
        sanitizer: 0,
        reserved: [0; 8],
    },
    load,
    unload,
    resolve,
};

#[unsafe(no_mangle)]
extern "C" fn iree_hal_executable_plugin_query(max_version: u32, _reserved: *mut c_void) -> *const Plugin {
    if max_version >= PLUGIN_ABI_VERSION { &PLUGIN } else { ptr::null() }
}

/// See [`embedding::defer`]. Private to the Python package of the same version.
#[unsafe(no_mangle)]
extern "C" fn coralnpu_private_defer(defer: bool) {
    embedding::defer(defer);
}

/// See [`embedding::choose_system`]. Private like the above.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_private_choose_system(name: *const c_char) {
    // SAFETY: the caller's promise.
    embedding::choose_system(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into());
}

/// See [`embedding::cycles`]. Private like the above.
#[unsafe(no_mangle)]
extern "C" fn coralnpu_private_cycles() -> u64 {
    embedding::cycles()
}

/// Copies what fits of [`embedding::take_error`], and returns that length. Private like the above.
///
/// # Safety
/// `buffer` must have `capacity` writable bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_private_take_error(buffer: *mut u8, capacity: usize) -> usize {
    let message = embedding::take_error();
    let length = message.len().min(capacity);
    // SAFETY: the caller's promise, and `message` has at least `length` bytes.
    unsafe { ptr::copy_nonoverlapping(message.as_ptr(), buffer, length) };
    length
}

/// Runs `work`, and turns its error or panic into a line on standard error and a status.
pub fn guarded(work: impl FnOnce() -> Result<(), Error>) -> Status {
    let outcome = float_environment::with_default(|| catch_unwind(AssertUnwindSafe(work)));
    let Err(error) = outcome.unwrap_or(Err(Error::Panic)) else { return 0 };
    // The status still reports the failure if standard error is closed.
    let _ = io::stderr().write_all(format!("{ERROR_PREFIX}{error}\n").as_bytes());
    embedding::keep_error(error.to_string());
    error.status_code()
}

/// # Safety
/// `device` must be writable.
unsafe extern "C" fn load(
    _: *const c_void,
    _: usize,
    _: *const c_void,
    device: *mut *mut DeviceSlot,
) -> Status {
    guarded(|| {
        let loaded = Box::new(DeviceSlot::new()?);
        // SAFETY: the caller's promise.
        unsafe { device.write(Box::into_raw(loaded)) };
        Ok(())
    })
}

/// # Safety
/// `device` must be null or come from `load`, and no launch may use it again.
unsafe extern "C" fn unload(device: *mut DeviceSlot) {
    if !device.is_null() {
        // SAFETY: `load` made the box, and IREE hands it back once.
        guarded(|| unsafe { Box::from_raw(device) }.close());
    }
}

/// # Safety
/// `request` must be valid as its type describes, and `resolution` writable.
unsafe extern "C" fn resolve(
    device: *mut DeviceSlot,
    request: *const Request,
    resolution: *mut u32,
) -> Status {
    let mut status = 0;
    // SAFETY: the caller's promise; each index is below `count`, and the names end in NUL.
    unsafe {
        let request = &*request;
        resolution.write(0);
        for index in (0..request.count).filter(|&index| (*request.functions.add(index)).is_none()) {
            let name = CStr::from_ptr(*request.names.add(index)).to_bytes();
            let optional = name.strip_prefix(b"?");
            if optional.unwrap_or(name) == LAUNCH_IMPORT.as_bytes() {
                request.functions.add(index).write(Some(launch));
                request.contexts.add(index).write(device);
            } else if optional.is_some() {
                resolution.write(MISSING_OPTIONAL);
            } else {
                status = NOT_FOUND;
            }
        }
    }
    status
}

/// # Safety
/// `parameters` must follow [`LAUNCH_IMPORT`]'s convention, and `device` come from `load`. While the call
/// lasts, nothing else may write the buffers, nor read the bytes that the kernels write.
unsafe extern "C" fn launch(
    parameters: *const LaunchParameters,
    device: *const DeviceSlot,
    _: *mut c_void,
) -> c_int {
    guarded(|| {
        // SAFETY: the caller's promise: `count` buffers follow the count.
        let (device, buffers) = unsafe {
            let first = (&raw const (*parameters).buffers).cast::<RawBuffer>();
            (&*device, slice::from_raw_parts(first, (*parameters).count))
        };
        // SAFETY: the caller's promise.
        unsafe { buffers::launch(device.open()?, buffers) }
    }) as c_int
}
