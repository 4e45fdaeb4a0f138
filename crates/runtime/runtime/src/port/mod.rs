//! A simulated core as exported firmware sees it: a slave port to the TCMs and the control block, and a bus on which
//! the host's buffers lie. `coralnpu_simulator.c` is its user.

mod ffi;

use coralnpu_image::{BUFFER_ALIGNMENT, Image};
use coralnpu_sim::{Cause, Run};
use coralnpu_stats::Settings;
use coralnpu_target::{Board, DDR, MemoryMap, Region};

use crate::builtin::{self, Core};
use crate::error::Error;
use crate::launch::Buffer;
use crate::system::{self, System};

/// The registers of the control block, and the bits of [`STATUS`].
const CONTROL: u32 = 0;
const START_PC: u32 = 4;
const STATUS: u32 = 8;
const MEPC: u32 = 0x104;
const HALTED: u32 = 1;
const FAULTED: u32 = 2;

/// The bit of [`CONTROL`] that holds the core in reset. The next one gates its clock.
const IN_RESET: u32 = 1;

/// The constants, the arena and the state.
const BUFFERS: usize = 3;

/// As for a module, the buffers lie in DDR, and are timed as the board's memories are.
const CONSTANTS: Region = Region { base: DDR.base, size: DDR.size / 2 };

struct Port {
    core: Core,
    memory: MemoryMap,
    board: Board,
    instruction_limit: u64,
    control: u32,
    start_pc: u32,
    mepc: u32,
    /// None until the core has run since its last reset.
    status: Option<u32>,
    /// Where the core sees each buffer.
    regions: [Option<Region>; BUFFERS],
    cycles: u64,
}

impl Port {
    fn open(system: &[u8]) -> Result<Self, Error> {
        let (image, settings) = (Image::parse(system)?, Settings::resolve(&[], std::env::var_os)?);
        let board = system::as_mapped(System::new(&settings)?.board(&image)?, CONSTANTS);
        Ok(Self {
            core: Core::new(image.memory.into(), board),
            memory: image.memory.into(),
            board,
            instruction_limit: settings.instruction_limit,
            control: 3,
            start_pc: 0,
            mepc: 0,
            status: None,
            regions: [None; BUFFERS],
            cycles: 0,
        })
    }

    /// Gives a buffer an address, after those before it, and takes away those after it. It is as well aligned as
    /// `host_address`, and a gap follows it, so that running off its end is a fault.
    fn map(&mut self, buffer: usize, host_address: usize, bytes: usize) -> Result<u32, Error> {
        let memory = if buffer == 0 { self.board.weights } else { self.board.arena }.region;
        self.regions[buffer..].fill(None);
        let ends = self.regions.iter().flatten().map(|it| it.end() + BUFFER_ALIGNMENT);
        let free = ends.fold(memory.base, u32::max).next_multiple_of(BUFFER_ALIGNMENT);
        let base = free + host_address as u32 % BUFFER_ALIGNMENT;
        let size = u32::try_from(bytes).ok().filter(|&size| memory.contains(base, size));
        let region = Region { base, size: size.ok_or(Error::Buffer("is too large for the simulator"))? };
        self.regions[buffer] = Some(region);
        Ok(region.base)
    }

    fn write(&mut self, address: u32, words: &[u32]) -> Result<(), Error> {
        match (address.wrapping_sub(self.memory.control_block()), words) {
            (CONTROL, &[value]) => {
                self.control = value;
                self.status = self.status.filter(|_| value & IN_RESET == 0);
            }
            (START_PC, &[value]) => self.start_pc = value,
            _ => self
                .core
                .copy_in(address, &words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>())?,
        }
        Ok(())
    }

    /// A core that has been let go runs when it is next read.
    fn is_due(&self) -> bool {
        self.control == 0 && self.status.is_none()
    }

    fn run(&mut self, buffers: [Option<Buffer<'_>>; BUFFERS]) -> Result<(), Error> {
        self.status = Some(HALTED | FAULTED);
        let mapped = self.regions.iter().zip(buffers).filter_map(|(at, it)| Some(((*at)?.base, it?)));
        let run = Run { entry: self.start_pc, stack: None, instruction_limit: self.instruction_limit };
        let ran = self.core.run(&run, &mut builtin::map(mapped.collect())?);
        self.cycles += ran.total_cycles;
        self.mepc = ran.result.as_ref().map_or_else(|fault| fault.pc, |_| 0);
        self.status = Some(match ran.result.as_ref().map_err(|fault| fault.cause) {
            Ok(_) => HALTED,
            Err(Cause::InstructionLimit(_) | Cause::Sleep) => 0,
            Err(_) => HALTED | FAULTED,
        });
        ran.result.map(drop).map_err(|fault| Error::Stopped(fault.to_string()))
    }

    fn read(&self, address: u32) -> Result<u32, Error> {
        Ok(match address.wrapping_sub(self.memory.control_block()) {
            CONTROL => self.control,
            START_PC => self.start_pc,
            STATUS => self.status.unwrap_or(0),
            MEPC => self.mepc,
            _ => return Err(Error::Refused(format!("it has no register to read at {address:#x}"))),
        })
    }
}
