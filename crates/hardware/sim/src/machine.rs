//! The simulator as its callers see it: two TCMs that persist, and runs from an entry point to `mpause`.

use std::fmt;

use coralnpu_target::latency::external_row_cycles;
use coralnpu_target::{Board, MemoryMap, Region};
use coralnpu_timing::CachedPipeline;

use crate::bus::{Bus, span};
use crate::cpu::Cpu;
use crate::program::{Program, decode};
use crate::{DmaInterval, External, Fault, fill_dirty};

/// Bounds the memory that a machine keeps from run to run.
const MOST_SLOTS: usize = 1 << 16;

/// One core with its TCMs.
pub struct Machine {
    memory: MemoryMap,
    board: Board,
    itcm: Vec<u8>,
    dtcm: Vec<u8>,
    tolerates_errata: bool,
    dma_intervals: Vec<DmaInterval>,
    /// These outlast a run, since a cascade or a stream starts the same short kernels again and again.
    program: Program,
    pipeline: CachedPipeline,
}

/// What to run.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub entry: u32,
    /// Where the stack is, if `sp` is to be checked against it.
    pub stack: Option<Region>,
    /// A run that retires this many instructions and has not halted is a fault.
    pub instruction_limit: u64,
}

/// What a run cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Retired, not counting the final `mpause`.
    pub instructions: u64,
    /// An estimate, from the pipeline model.
    pub cycles: u64,
    /// Rows of memory that the core or the DMA engine touched outside the TCMs.
    pub external_rows: u64,
    /// The deepest that the stack grew.
    pub stack_bytes: u32,
}

/// A host access that does not lie within one TCM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutsideTcm {
    pub address: u32,
    pub len: usize,
}

impl fmt::Display for OutsideTcm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x} do not fit in ITCM or DTCM", self.len, self.address)
    }
}

impl std::error::Error for OutsideTcm {}

impl Machine {
    /// A core with dirty TCMs. The board decides how long each external address takes, and whether there is DMA.
    pub fn new(memory: MemoryMap, board: Board) -> Self {
        let [itcm, dtcm] = [memory.itcm, memory.dtcm].map(|region| {
            let mut bytes = vec![0; region.size as usize];
            fill_dirty(&mut bytes);
            bytes
        });
        let (program, pipeline) = (Program::new(memory.itcm.base), CachedPipeline::new(&board));
        Self {
            memory,
            board,
            itcm,
            dtcm,
            tolerates_errata: false,
            dma_intervals: Vec::new(),
            program,
            pipeline,
        }
    }

    /// Runs the instructions that the RTL gets wrong as the RISC-V specification says, instead of faulting.
    pub fn tolerate_errata(&mut self) {
        self.tolerates_errata = true;
    }

    pub fn write_tcm(&mut self, address: u32, bytes: &[u8]) -> Result<(), OutsideTcm> {
        let error = OutsideTcm { address, len: bytes.len() };
        let len = u32::try_from(bytes.len()).or(Err(error))?;
        let MemoryMap { itcm, dtcm } = self.memory;
        let place = self.dtcm.get_mut(span(dtcm.base, address, len));
        place.or(self.itcm.get_mut(span(itcm.base, address, len))).ok_or(error)?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn read_tcm(&self, address: u32, len: u32) -> Result<&[u8], OutsideTcm> {
        let MemoryMap { itcm, dtcm } = self.memory;
        let place = self.dtcm.get(span(dtcm.base, address, len));
        place
            .or(self.itcm.get(span(itcm.base, address, len)))
            .ok_or(OutsideTcm { address, len: len as usize })
    }

    /// The cycles that the host takes to copy `rows` rows from the memory of the weights into the TCMs.
    pub fn host_copy_cycles(&self, rows: u64) -> u64 {
        rows * external_row_cycles(self.board.weights.latency)
    }

    /// When the DMA engine was busy in the last run.
    pub fn dma_intervals(&self) -> &[DmaInterval] {
        &self.dma_intervals
    }

    /// Resets the core, with dirty registers and tiles, and runs it to `mpause`.
    pub fn run(&mut self, run: &Run, external: &mut External<'_>) -> Result<Counters, Fault> {
        if self.program.variety() > MOST_SLOTS {
            (self.program, self.pipeline) =
                (Program::new(self.memory.itcm.base), CachedPipeline::new(&self.board));
        }
        self.program.unload();
        self.pipeline.reset();
        let (map, board, itcm, dtcm) = (self.memory, self.board, &mut self.itcm[..], &mut self.dtcm[..]);
        let bus = Bus { map, board, itcm, unfenced: None, dtcm, external };
        let mut cpu = Cpu::new(bus, &mut self.pipeline, run, self.tolerates_errata);
        let ending = cpu.run(&mut self.program);
        self.dma_intervals = std::mem::take(&mut cpu.dma.intervals);
        match ending {
            Ok(()) => Ok(cpu.counters()),
            Err(cause) => Err(Fault {
                pc: cpu.pc,
                inst: decode(&cpu.bus, cpu.pc).ok(),
                cause,
                counters: cpu.counters(),
            }),
        }
    }
}
