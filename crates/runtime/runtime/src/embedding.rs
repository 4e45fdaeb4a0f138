//! What a program that embeds IREE needs beyond the plugin ABI. The Python package is its user.
//!
//! IREE's list of plugins is global and only grows, so every later driver of the process loads this
//! library. One that never launches must not notice it: neither a bad setting nor a table of statistics.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::device::Device;
use crate::error::Error;

static DEFER: AtomicBool = AtomicBool::new(false);
static LAST_ERROR: Mutex<String> = Mutex::new(String::new());

thread_local! {
    /// `local-sync` launches on the thread that calls the function, so calls on other threads do not count.
    static CYCLES: Cell<u64> = const { Cell::new(0) };
    static SYSTEM: RefCell<OsString> = const { RefCell::new(OsString::new()) };
}

pub fn count_cycles(cycles: u64) {
    CYCLES.set(CYCLES.get().wrapping_add(cycles));
}

/// The sum of `cycles.total` over all that this thread has launched.
pub fn cycles() -> u64 {
    CYCLES.get()
}

/// Whether drivers that are made from now on open their device only at their first launch.
pub fn defer(defer: bool) {
    DEFER.store(defer, Ordering::Relaxed);
}

/// The system of the devices that this thread opens from now on. If it is empty, the variable decides.
pub fn choose_system(system: OsString) {
    SYSTEM.set(system);
}

pub fn system() -> OsString {
    SYSTEM.with_borrow(OsString::clone)
}

pub fn keep_error(message: String) {
    *LAST_ERROR.lock().unwrap_or_else(PoisonError::into_inner) = message;
}

/// The message of the last failure on any thread, once. It is empty if there was none.
pub fn take_error() -> String {
    std::mem::take(&mut LAST_ERROR.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The device of one of IREE's drivers.
#[derive(Default)]
pub struct DeviceSlot {
    device: OnceLock<Device>,
    opening: Mutex<()>,
}

impl DeviceSlot {
    pub fn new() -> Result<Self, Error> {
        let slot = Self::default();
        if !DEFER.load(Ordering::Relaxed) {
            slot.open()?;
        }
        Ok(slot)
    }

    pub fn open(&self) -> Result<&Device, Error> {
        let _opening = self.opening.lock().unwrap_or_else(PoisonError::into_inner);
        match self.device.get() {
            Some(device) => Ok(device),
            None => Device::from_environment().map(|device| self.device.get_or_init(|| device)),
        }
    }

    pub fn close(self) -> Result<(), Error> {
        self.device.into_inner().map_or(Ok(()), Device::close)
    }
}
