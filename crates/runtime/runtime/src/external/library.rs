//! Google's simulator libraries: a C factory that makes a C++ object, whose methods are called by slot.

use std::env;
use std::ptr::NonNull;

use coralnpu_stats::Simulator;
use libloading::Library;

use super::Core;
use crate::error::Error;

/// `CoralNPUSimulator::Create()`, the only factory of old builds.
const OLD_FACTORY: &str = "_ZN17CoralNPUSimulator6CreateEv";

/// The library of a board waits this long, whatever it is told.
const BOARD_TIMEOUT_MS: u64 = 30_000;

/// The first word of an object.
#[repr(C)]
struct Object {
    table: *const Table,
}

/// The slots that every build has, in the Itanium ABI's order.
#[repr(C)]
struct Table {
    _destroy: usize,
    delete: unsafe extern "C" fn(*mut Object),
    read_memory: unsafe extern "C" fn(*mut Object, u32, usize, *mut u8),
    _read_mailbox: usize,
    write_memory: unsafe extern "C" fn(*mut Object, u32, usize, *const u8),
    _write_mailbox: usize,
    wait_for_termination: unsafe extern "C" fn(*mut Object, i32) -> bool,
    run: unsafe extern "C" fn(*mut Object, u32),
}

/// The table of a build that has a C factory. Its later slots cannot be detected, and are left alone.
#[repr(C)]
struct LaterTable {
    _first: Table,
    cycle_count: unsafe extern "C" fn(*mut Object) -> u64,
}

#[derive(Clone, Copy)]
pub struct Factory {
    simulator: Simulator,
    create: unsafe extern "C" fn() -> *mut Object,
    is_old: bool,
}

pub struct Instance {
    object: NonNull<Object>,
    factory: Factory,
}

// SAFETY: IREE calls these objects from whichever worker runs a dispatch, one at a time, as we do.
unsafe impl Send for Instance {}

fn file_name(simulator: Simulator) -> String {
    let name = if simulator == Simulator::Verilator { "vme" } else { simulator.name() };
    format!("libcoralnpu_simulator_{name}.so")
}

pub fn not_found(simulator: Simulator) -> String {
    format!("cannot load {}, which is in no folder of LD_LIBRARY_PATH", file_name(simulator))
}

impl Factory {
    /// Gives none if the library is absent. One that is there and broken is an error.
    pub fn load(simulator: Simulator) -> Result<Option<Self>, Error> {
        let file = file_name(simulator);
        // SAFETY: the user asked for this library, whose initialisers are trusted as its methods are.
        let library = match unsafe { Library::new(&file) } {
            // It stays loaded: a simulator may leave threads and exit handlers behind.
            Ok(library) => Box::leak(Box::new(library)),
            Err(cause) => {
                let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
                let is_there = env::split_paths(&folders).any(|folder| folder.join(&file).exists());
                let broken = Error::unavailable(simulator, format!("cannot load {file}: {cause}"));
                return if is_there { Err(broken) } else { Ok(None) };
            }
        };
        let name = format!("coralnpu_simulator_{}_create", simulator.name());
        let find = |(name, is_old): (&str, bool)| {
            // SAFETY: both factories take nothing and return the object.
            let create = *unsafe { library.get(name.as_bytes()) }.ok()?;
            Some(Self { simulator, create, is_old })
        };
        let factory = [(&*name, false), (OLD_FACTORY, true)].into_iter().find_map(find);
        factory
            .map(Some)
            .ok_or_else(|| Error::unavailable(simulator, format!("{file} does not define {name}")))
    }

    pub fn create(&self) -> Result<Instance, Error> {
        // SAFETY: see `load`.
        let object = NonNull::new(unsafe { (self.create)() }).ok_or_else(|| {
            let cause = if self.simulator == Simulator::Fpga {
                "found no board; CORALNPU_FPGA_SERIAL must name it"
            } else {
                "made no simulator"
            };
            Error::unavailable(self.simulator, format!("{} {cause}", file_name(self.simulator)))
        })?;
        Ok(Instance { object, factory: *self })
    }
}

impl Instance {
    fn table(&self) -> *const Table {
        // SAFETY: the object lives until `drop`.
        unsafe { self.object.as_ref() }.table
    }
}

impl Core for Instance {
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: the slot has this signature, and reads as many bytes as the slice has.
        unsafe { ((*self.table()).write_memory)(self.object.as_ptr(), address, bytes.len(), bytes.as_ptr()) };
        Ok(())
    }

    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error> {
        let object = self.object.as_ptr();
        // SAFETY: the slot has this signature, and writes as many bytes as the slice has.
        unsafe { ((*self.table()).read_memory)(object, address, bytes.len(), bytes.as_mut_ptr()) };
        Ok(())
    }

    fn run(&mut self, entry: u32, instruction_limit: u64) -> Result<Option<String>, Error> {
        let (timeout, unit) = match self.factory.simulator {
            Simulator::Fpga => (BOARD_TIMEOUT_MS, "ms"),
            _ => (instruction_limit, "cycles"),
        };
        let timeout = i32::try_from(timeout).unwrap_or(i32::MAX);
        // SAFETY: the slots have these signatures.
        let stopped = unsafe {
            ((*self.table()).run)(self.object.as_ptr(), entry);
            ((*self.table()).wait_for_termination)(self.object.as_ptr(), timeout)
        };
        Ok((!stopped).then(|| format!("the core did not stop within {timeout} {unit}")))
    }

    fn cycles(&mut self) -> Option<u64> {
        let table = self.table().cast::<LaterTable>();
        // The library of a board always counts 0.
        let counts = !self.factory.is_old && self.factory.simulator != Simulator::Fpga;
        // SAFETY: the slot is older than the C factories.
        counts.then(|| unsafe { ((*table).cycle_count)(self.object.as_ptr()) })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the slot destroys and frees the object, which nothing uses afterwards.
        unsafe { ((*self.table()).delete)(self.object.as_ptr()) }
    }
}
