//! IREE flushes subnormal floats to zero during a dispatch. The NPU keeps them, and the simulator
//! computes with the thread's own floats, so a launch runs in C's default floating-point environment.

use std::ffi::c_int;
use std::ptr;

/// Room for a `fenv_t`, which has 32 bytes on x86-64 and fewer elsewhere.
#[repr(C)]
struct Environment([u64; 8]);

/// `FE_DFL_ENV` on Linux.
const DEFAULT: *const Environment = ptr::without_provenance(usize::MAX);

#[link(name = "m")]
unsafe extern "C" {
    fn fegetenv(environment: *mut Environment) -> c_int;
    fn fesetenv(environment: *const Environment) -> c_int;
}

/// Runs `work`, which must not unwind, and then gives IREE its environment back.
pub fn with_default<T>(work: impl FnOnce() -> T) -> T {
    let mut saved = Environment([0; 8]);
    // SAFETY: `saved` is large enough, and the default is the environment that Rust code assumes.
    unsafe {
        fegetenv(&mut saved);
        fesetenv(DEFAULT);
    }
    let result = work();
    // SAFETY: `fegetenv` filled it, and no float is computed between here and IREE.
    unsafe { fesetenv(&saved) };
    result
}
