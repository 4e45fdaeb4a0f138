//! Lays out one image in the NPU's address space, and has a back end run its kernels.

use coralnpu_image::{Image, Kernel, table};
use coralnpu_sim::fill_dirty;
use coralnpu_stats::{Record, Settings, Simulator};
use coralnpu_target::MemoryMap;

use crate::builtin;
use crate::error::Error;
use crate::external::Backend;
use crate::record::{Outcome, record};

/// Host memory that the NPU sees as external memory.
pub enum Buffer<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
}

/// What a back end has to run.
pub struct Launch<'a> {
    pub memory: MemoryMap,
    pub kernels: &'a [Kernel],
    /// What goes to the first byte of DTCM.
    pub table: Vec<u8>,
    /// The constants, the scratch and each binding, at rising addresses.
    pub buffers: Vec<(u32, Buffer<'a>)>,
}

impl Buffer<'_> {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::ReadOnly(bytes) => bytes,
            Self::Writable(bytes) => bytes,
        }
    }
}

/// Runs each kernel in turn until one faults, and adds a record for each that started.
pub fn run(
    image: &Image<&[u8]>,
    bindings: Vec<Buffer<'_>>,
    external: Option<&Backend>,
    settings: &Settings,
    records: &mut Vec<Record>,
) -> Result<(), Error> {
    let regions = image.external_regions().ok_or(Error::ExternalMemoryFull)?;
    let addresses: Vec<_> = regions.iter().map(|region| region.base).collect();
    let mut scratch = allocate(image.scratch_bytes as usize)?;
    fill_dirty(&mut scratch);
    let mut buffers = vec![Buffer::ReadOnly(image.constants), Buffer::Writable(&mut scratch)];
    buffers.extend(bindings);
    let launch = Launch {
        memory: image.memory.into(),
        kernels: &image.kernels,
        table: table::encode(addresses[0], addresses[1], &addresses[2..]),
        buffers: addresses.into_iter().zip(buffers).collect(),
    };

    let used = if external.is_some() { settings.simulator } else { Simulator::Builtin };
    let finished = |kernel: &Kernel, outcome: Outcome| {
        records.push(record(kernel, &image.memory, &outcome, used, settings.simulator));
        outcome.fault.map_or(Ok(()), |fault| Err(Error::Fault { kernel: describe(kernel), fault }))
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
