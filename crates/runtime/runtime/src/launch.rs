//! Lays out one image in the NPU's address space, and has a back end run its kernels.

use coralnpu_image::{Image, Kernel};
use coralnpu_sim::fill_dirty;
use coralnpu_stats::{Record, Settings, Simulator};
use coralnpu_target::{Board, MemoryMap};

use crate::builtin;
use crate::error::Error;
use crate::external::Backend;
use crate::record::{Outcome, record};
use crate::system;

/// Host memory that the NPU sees as external memory.
pub enum Buffer<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
}

/// What a back end has to run.
pub struct Launch<'a> {
    pub memory: MemoryMap,
    /// With its memories where the buffers are.
    pub board: Board,
    pub image: &'a Image<&'a [u8]>,
    /// The constants, the arena and each binding, at rising addresses.
    pub buffers: Vec<(u32, Buffer<'a>)>,
}

impl Launch<'_> {
    pub fn addresses(&self) -> Vec<u32> {
        self.buffers.iter().map(|(address, _)| *address).collect()
    }
}

impl Buffer<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::ReadOnly(bytes) => bytes,
            Self::Writable(bytes) => bytes,
        }
    }
}

/// Runs each kernel in turn until one faults, and hands `keep` a record of each that started.
pub fn run(
    image: &Image<&[u8]>,
    board: Board,
    bindings: Vec<Buffer<'_>>,
    external: Option<&Backend>,
    settings: &Settings,
    mut keep: impl FnMut(Record) -> Result<(), Error> + Send,
) -> Result<(), Error> {
    let regions = image.external_regions().ok_or(Error::ExternalMemoryFull)?;
    let mut arena = allocate(image.arena_bytes as usize)?;
    fill_dirty(&mut arena);
    let mut buffers = vec![Buffer::ReadOnly(image.constants), Buffer::Writable(&mut arena)];
    buffers.extend(bindings);
    let launch = Launch {
        memory: image.memory.into(),
        board: system::as_mapped(board, regions[0]),
        image,
        buffers: regions.iter().map(|region| region.base).zip(buffers).collect(),
    };

    let used = if external.is_some() { settings.simulator } else { Simulator::Builtin };
    let finished = |kernel: &Kernel, outcome: Outcome| {
        let kept = keep(record(kernel, &image.memory, &outcome, used, settings.simulator));
        outcome.fault.map_or(kept, |fault| Err(Error::Fault { kernel: describe(kernel), fault }))
    };
    match external {
        Some(backend) => backend.run(launch, settings, finished),
        None => builtin::run(launch, settings, finished),
    }
}

/// The image chooses the size, and `vec!` would abort the host's process if there were no room.
pub fn allocate(bytes: usize) -> Result<Vec<u8>, Error> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(bytes).map_err(|_| Error::HostMemoryFull(bytes))?;
    buffer.resize(bytes, 0);
    Ok(buffer)
}

pub fn describe(kernel: &Kernel) -> String {
    match kernel.layer.as_str() {
        "" => kernel.name.clone(),
        layer => format!("{} (layer {layer:?})", kernel.name),
    }
}
