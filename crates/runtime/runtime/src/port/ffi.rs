//! The C functions of a simulated core. Each prints the cause of a failure on standard error.
//!
//! # Safety
//! A `core` must be null or come from `coralnpu_sim_open`, and one thread at a time may use it. A buffer must be
//! valid, and left alone, during each read of a core that has been started with it mapped.

use std::{ptr, slice};

use super::{BUFFERS, FAULTED, HALTED, Port};
use crate::error::Error;
use crate::ffi::guarded;
use crate::launch::Buffer;

struct Handle {
    port: Port,
    /// The host's side of each mapped buffer. None overlaps another.
    buffers: Vec<*mut [u8]>,
}

/// The result of `work`, or else `failure`.
fn or_else<T>(failure: T, work: impl FnOnce() -> Result<T, Error>) -> T {
    let mut result = failure;
    guarded(|| work().map(|value| result = value));
    result
}

/// # Safety
/// `system` must have `bytes` readable bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_sim_open(system: *const u8, bytes: usize) -> Option<Box<Handle>> {
    // SAFETY: the caller's promise.
    let system = if system.is_null() { &[] } else { unsafe { slice::from_raw_parts(system, bytes) } };
    or_else(None, || Ok(Some(Box::new(Handle { port: Port::open(system)?, buffers: Vec::new() }))))
}

#[unsafe(no_mangle)]
extern "C" fn coralnpu_sim_close(_core: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn coralnpu_sim_cycles(core: Option<&Handle>) -> u64 {
    core.map_or(0, |core| core.port.cycles)
}

/// Gives the core's address of the constants (0), the arena (1) or the state (2), or else 0. They are mapped in order.
#[unsafe(no_mangle)]
extern "C" fn coralnpu_sim_map(core: Option<&mut Handle>, buffer: u32, memory: *mut u8, bytes: usize) -> u32 {
    let (Some(core), buffer) = (core, buffer as usize) else { return 0 };
    or_else(0, || {
        core.buffers.truncate(buffer);
        let overlaps = |it: &*mut [u8]| {
            it.addr().max(memory.addr()) < (it.addr() + it.len()).min(memory.addr().saturating_add(bytes))
        };
        if memory.is_null() || buffer >= BUFFERS || buffer > core.buffers.len() {
            return Err(Error::Buffer("is null, or is mapped out of order"));
        } else if core.buffers.iter().any(overlaps) {
            return Err(Error::Buffer("overlaps another"));
        }
        let address = core.port.map(buffer, memory.addr(), bytes)?;
        core.buffers.push(ptr::slice_from_raw_parts_mut(memory, bytes));
        Ok(address)
    })
}

/// # Safety
/// `words` must have `count` readable words.
#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_sim_write(
    core: Option<&mut Handle>,
    address: u32,
    words: *const u32,
    count: usize,
) {
    let Some(core) = core.filter(|_| !words.is_null()) else { return };
    // SAFETY: the caller's promise.
    or_else((), || core.port.write(address, unsafe { slice::from_raw_parts(words, count) }));
}

/// An address that answers nothing reads as the status of a trap.
///
/// # Safety
/// See the module.
#[unsafe(no_mangle)]
unsafe extern "C" fn coralnpu_sim_read(core: Option<&mut Handle>, address: u32) -> u32 {
    let Some(Handle { port, buffers }) = core else { return HALTED | FAULTED };
    if port.is_due() {
        let borrow = |index: usize| {
            let bytes: *mut [u8] = *buffers.get(index)?;
            // SAFETY: the caller's promise, and no buffer overlaps another. Only the constants may be read-only.
            Some(unsafe {
                if index == 0 { Buffer::ReadOnly(&*bytes) } else { Buffer::Writable(&mut *bytes) }
            })
        };
        or_else((), || port.run(std::array::from_fn(borrow)));
    }
    or_else(HALTED | FAULTED, || port.read(address))
}
