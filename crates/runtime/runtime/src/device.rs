//! What outlives a launch: the settings, the system, the back end and the statistics.
//!
//! Each launch has a built-in simulator of its own, so IREE's worker threads share only the statistics.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use coralnpu_image::Image;
use coralnpu_stats::settings::SYSTEM;
use coralnpu_stats::{Record, Settings, Sink, record};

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
        let (system, launch) = (record::System::from(&board), self.describe(image));
        let (mut records, mut cycles) = (Vec::new(), 0);
        let keep = |record: Record| {
            cycles += record.cycles.total;
            records.push(Record { system: system.clone(), launch, ..record });
            if records.len() < Sink::BATCH { Ok(()) } else { self.write(&mut records) }
        };
        let outcome = launch::run(image, board, bindings, self.external.as_ref(), &self.settings, keep);
        embedding::count_cycles(cycles);
        outcome.and(self.write(&mut records))
    }

    fn write(&self, records: &mut Vec<Record>) -> Result<(), Error> {
        let written = self.sink.lock().unwrap_or_else(PoisonError::into_inner).add(records);
        records.clear();
        Ok(written?)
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
