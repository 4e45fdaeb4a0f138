//! What outlives a launch: the settings, the back end and the statistics.
//!
//! Each launch has a built-in simulator of its own, so the host's worker threads share only the sink.

use std::sync::{Mutex, PoisonError};

use coralnpu_image::Image;
use coralnpu_stats::{Settings, Sink};

use crate::embedding;
use crate::error::Error;
use crate::external::Backend;
use crate::launch::{self, Buffer};

pub struct Device {
    settings: Settings,
    external: Option<Backend>,
    sink: Mutex<Sink>,
}

impl Device {
    pub fn from_environment() -> Result<Self, Error> {
        Self::new(Settings::resolve(&[], std::env::var_os)?)
    }

    pub fn new(settings: Settings) -> Result<Self, Error> {
        let external = Backend::open(settings.simulator)?;
        Ok(Self { sink: Mutex::new(Sink::open(&settings)?), external, settings })
    }

    pub fn launch(&self, image: &Image<&[u8]>, bindings: Vec<Buffer<'_>>) -> Result<(), Error> {
        let mut records = Vec::new();
        let outcome = launch::run(image, bindings, self.external.as_ref(), &self.settings, &mut records);
        embedding::count_cycles(records.iter().map(|record| record.cycles.total).sum());
        let mut sink = self.sink.lock().unwrap_or_else(PoisonError::into_inner);
        let written = records.iter().try_for_each(|record| sink.add(record));
        outcome.and(written.map_err(Error::from))
    }

    pub fn close(self) -> Result<(), Error> {
        Ok(self.sink.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?)
    }
}
