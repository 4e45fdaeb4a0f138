//! What outlives a launch: the settings, the system, the back end and the statistics.
//!
//! Each launch has a built-in simulator of its own, so the host's worker threads share only the statistics.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use coralnpu_image::Image;
use coralnpu_stats::settings::SYSTEM;
use coralnpu_stats::{Settings, Sink, record};

use crate::embedding;
use crate::error::Error;
use crate::external::Backend;
use crate::launch::{self, Buffer};
use crate::system::System;

pub struct Device {
    settings: Settings,
    system: System,
    external: Option<Backend>,
    sink: Mutex<Sink>,
    /// The number of each launch so far, by where its image is.
    ordinals: Mutex<HashMap<usize, u32>>,
}

impl Device {
    pub fn from_environment() -> Result<Self, Error> {
        Self::new(Settings::resolve(&[(SYSTEM, embedding::system())], std::env::var_os)?)
    }

    pub fn new(settings: Settings) -> Result<Self, Error> {
        let system = System::new(&settings)?;
        let external = Backend::open(settings.simulator)?;
        Ok(Self {
            sink: Mutex::new(Sink::open(&settings)?),
            ordinals: Mutex::default(),
            system,
            external,
            settings,
        })
    }

    pub fn launch(&self, image: &Image<&[u8]>, bindings: Vec<Buffer<'_>>) -> Result<(), Error> {
        let board = self.system.board(image)?;
        let mut records = Vec::new();
        let outcome =
            launch::run(image, board, bindings, self.external.as_ref(), &self.settings, &mut records);
        let launch = self.describe(image);
        records.iter_mut().for_each(|record| (record.system, record.launch) = ((&board).into(), launch));
        embedding::count_cycles(records.iter().map(|record| record.cycles.total).sum());
        let mut sink = self.sink.lock().unwrap_or_else(PoisonError::into_inner);
        let written = records.iter().try_for_each(|record| sink.add(record));
        outcome.and(written.map_err(Error::from))
    }

    fn describe(&self, image: &Image<&[u8]>) -> record::Launch {
        let mut ordinals = self.ordinals.lock().unwrap_or_else(PoisonError::into_inner);
        let (next, footprint) = (ordinals.len() as u32, image.footprint());
        let ordinal = *ordinals.entry(image.constants.as_ptr().addr()).or_insert(next);
        record::Launch { ordinal, flash_bytes: footprint.weights, ram_bytes: footprint.ram() }
    }

    pub fn close(self) -> Result<(), Error> {
        Ok(self.sink.into_inner().unwrap_or_else(PoisonError::into_inner).finish()?)
    }
}
