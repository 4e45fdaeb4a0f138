//! Simulators and boards other than the built-in one. They have memory of their own, so buffers are copied.

mod library;
mod needs;
mod probe;
mod run;
#[cfg(test)]
mod tests;
mod wheel;

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;

use coralnpu_image::Kernel;
use coralnpu_stats::{Settings, Simulator};
use coralnpu_target::Region;

use self::library::Factory;
use self::wheel::Wheel;
use crate::error::Error;
use crate::launch::Launch;
use crate::record::Outcome;

/// IREE's workers have 128 KiB of stack, and the libraries are written for a main thread.
const STACK_BYTES: usize = 16 << 20;

/// A core with its memories.
trait Core: Send {
    /// Says which addresses will be used.
    fn reserve(&mut self, _regions: &[Region]) -> Result<(), Error> {
        Ok(())
    }
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Error>;
    fn read(&mut self, address: u32, bytes: &mut [u8]) -> Result<(), Error>;
    /// Runs until the core stops. Gives the cause if it is known not to have halted cleanly.
    fn run(&mut self, entry: u32, instruction_limit: u64) -> Result<Option<String>, Error>;
    /// The cycles since the core was made, if it counts them.
    fn cycles(&mut self) -> Option<u64>;
}

/// One back end. The drivers of a process share it, and its launches take turns.
#[derive(Clone)]
pub struct Backend(Arc<Mutex<Cores>>);

struct Cores {
    simulator: Simulator,
    /// None for PyPI's Spike.
    factory: Option<Factory>,
    /// The core that waits for the next kernel.
    idle: Option<Box<dyn Core>>,
}

impl Backend {
    /// Gives none where the built-in simulator is to run the kernels.
    pub fn open(simulator: Simulator) -> Result<Option<Self>, Error> {
        static OPEN: Mutex<Vec<(Simulator, Weak<Mutex<Cores>>)>> = Mutex::new(Vec::new());
        if simulator == Simulator::Builtin {
            return Ok(None);
        }
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|(_, cores)| cores.strong_count() > 0);
        if let Some(cores) = open.iter().find(|it| it.0 == simulator).and_then(|it| it.1.upgrade()) {
            return Ok(Some(Self(cores)));
        }
        let factory = match (Factory::load(simulator)?, simulator) {
            (None, Simulator::Mpact) => return Ok(None),
            (None, Simulator::Verilator | Simulator::Fpga) => {
                return Err(Error::unavailable(simulator, library::not_found(simulator)));
            }
            (factory, _) => factory,
        };
        let mut cores = Cores { simulator, factory, idle: None };
        // A missing board shows when the driver is made. Verilator's first write picks its core, so it has had none.
        cores.idle = Some(cores.take()?);
        let cores = Arc::new(Mutex::new(cores));
        open.push((simulator, Arc::downgrade(&cores)));
        Ok(Some(Self(cores)))
    }

    /// Runs each kernel in turn until `finished`, which is told how it went, fails.
    pub fn run(
        &self,
        launch: Launch<'_>,
        settings: &Settings,
        finished: impl FnMut(&Kernel, Outcome) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let work = || {
            let mut cores = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            needs::check(&launch, cores.simulator, cores.factory.is_some())?;
            run::launch(&mut cores, launch, settings, finished)
        };
        thread::scope(|scope| {
            let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            worker.map_err(|cause| Error::Refused(cause.to_string()))?.join().unwrap_or(Err(Error::Panic))
        })
    }
}

impl Cores {
    /// A core. One whose kernel fails is not given back, so the next is new.
    fn take(&mut self) -> Result<Box<dyn Core>, Error> {
        Ok(match (self.idle.take(), &self.factory) {
            (Some(core), _) => core,
            (None, Some(factory)) => Box::new(factory.create()?),
            (None, None) => Box::new(Wheel::start()?),
        })
    }

    /// Whether a core may run more than one kernel. Google's runtime never asks that of Spike or Verilator, and an
    /// MPACT from before October 2026 keeps the instructions that it has decoded after a write to ITCM.
    fn are_reused(&self) -> bool {
        self.factory.is_none() || self.simulator == Simulator::Fpga
    }
}
