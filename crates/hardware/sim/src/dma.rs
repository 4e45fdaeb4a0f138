//! The reference SoC's DMA engine.
//!
//! It catches up with the clock only when the core touches its registers. So a transfer takes as long
//! as it should, and a program that does not wait for one sees stale data.

use coralnpu_target::dma::{
    ABORT, ABORTED, BUSY, CONTROL, CURRENT_DESCRIPTOR, DESCRIPTOR_BYTES, DESCRIPTOR_FAILED, DONE, ENABLE,
    FIRST_DESCRIPTOR, POLL_FAILED, READ_FAILED, START, STATUS, WRITE_FAILED,
};
use coralnpu_target::{DMA_REGISTERS, Place};
use coralnpu_timing::{DmaClock, Facts};

use crate::Cause;
use crate::bus::{Bus, get_le};
use crate::cpu::Cpu;

/// Later work of a run is added to the last interval.
const MAX_INTERVALS: usize = 1 << 16;

/// A time in which the engine was busy, in cycles from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaInterval {
    pub start: u64,
    pub end: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Dma {
    enabled: bool,
    /// A start that came while the engine was busy.
    start_pending: bool,
    aborted_in_flight: bool,
    status: u32,
    first: u32,
    current: u32,
    /// `None` until the current descriptor is fetched.
    transfer: Option<Transfer>,
    clock: DmaClock,
    pub external_rows: u64,
    pub intervals: Vec<DmaInterval>,
}

/// What is left of one descriptor.
#[derive(Clone, Copy)]
struct Transfer {
    source: u32,
    destination: u32,
    remaining: u32,
    beat: u32,
    source_step: u32,
    destination_step: u32,
    next: u32,
    /// Each beat waits until the word at the address, under the mask, has the value.
    poll: Option<[u32; 3]>,
}

impl Transfer {
    fn decode(address: u32, bytes: &[u8]) -> Result<Self, Cause> {
        if !address.is_multiple_of(DESCRIPTOR_BYTES) {
            return Err(Cause::Dma("a descriptor is not 32-byte aligned"));
        }
        let [source, destination, control, next, poll @ ..]: [u32; 7] =
            std::array::from_fn(|word| get_le(&bytes[4 * word..][..4]));
        let (remaining, beat) = (control & 0xff_ffff, 1 << (control >> 24 & 7));
        // The engine checks none of this, and overruns.
        if beat > 16 || remaining == 0 || !(remaining | source | destination).is_multiple_of(beat) {
            return Err(Cause::Dma(
                "the count must be a non-zero multiple of the beat, and both addresses aligned to it",
            ));
        }
        let [source_step, destination_step] =
            [27, 28].map(|fixed| if control >> fixed & 1 == 0 { beat } else { 0 });
        let poll = (control >> 29 & 1 != 0 && poll[0] != 0).then_some(poll);
        Ok(Self { source, destination, remaining, beat, source_step, destination_step, next, poll })
    }
}

impl Dma {
    pub fn check_idle(&self) -> Result<(), Cause> {
        if self.status == BUSY {
            Err(Cause::Dma("the core halted without waiting for a transfer"))
        } else {
            Ok(())
        }
    }

    fn read(&self, offset: u32) -> u32 {
        match offset {
            CONTROL => self.enabled.into(),
            STATUS => self.status,
            FIRST_DESCRIPTOR => self.first,
            CURRENT_DESCRIPTOR => self.current,
            _ => self.transfer.map_or(0, |transfer| transfer.remaining),
        }
    }

    fn control(&mut self, value: u32) -> Result<(), Cause> {
        self.enabled = value & ENABLE != 0;
        if value & ABORT != 0 {
            self.aborted_in_flight |= self.status == BUSY;
            (self.status, self.transfer, self.start_pending) = (ABORTED, None, false);
        } else if value & START != 0 && self.enabled {
            if self.aborted_in_flight {
                return Err(Cause::Dma("a restart after an abort in flight is unsafe"));
            }
            self.start_pending = self.status == BUSY;
            if !self.start_pending {
                (self.status, self.current) = (BUSY, self.first);
                self.clock.restart();
                let start = self.clock.reached();
                let has_room = self.intervals.len() < MAX_INTERVALS;
                self.intervals.extend(has_room.then_some(DmaInterval { start, end: start, bytes: 0 }));
            }
        }
        Ok(())
    }

    /// Pays for work of `cycles` that touches a row at each of `places`, if the clock has reached that far.
    fn afford(&mut self, cycles: u64, places: [Place; 2]) -> bool {
        let affordable = self.clock.spend(cycles);
        self.external_rows += places.iter().filter(|place| affordable && place.is_external()).count() as u64;
        affordable
    }

    /// An error on the bus stops the engine and shows in `STATUS`. The core runs on.
    fn fail(&mut self, status: u32) -> Result<(), Cause> {
        (self.status, self.transfer, self.start_pending) = (status, None, false);
        Ok(())
    }

    fn catch_up(&mut self, bus: &mut Bus<'_, '_>) -> Result<(), Cause> {
        let timing = bus.board.bus();
        while self.status == BUSY {
            let Some(mut transfer) = self.transfer else {
                let place = bus.board.place(self.current);
                if !self.afford(timing.dma_descriptor_cycles(place), [place; 2]) {
                    break;
                }
                let Ok(bytes) = bus.read(self.current, DESCRIPTOR_BYTES) else {
                    return self.fail(DESCRIPTOR_FAILED);
                };
                self.transfer = Some(Transfer::decode(self.current, bytes)?);
                continue;
            };
            if let Some([address, mask, value]) = transfer.poll {
                let Ok(word) = bus.load(address, 4) else { return self.fail(POLL_FAILED) };
                if word & mask != value {
                    self.clock.restart();
                    break;
                }
            }
            let [from, to] = [transfer.source, transfer.destination].map(|address| bus.board.place(address));
            if !self.afford(timing.dma_beat_cycles(from, to), [from, to]) {
                break;
            }
            let beat = &mut [0; 16][..transfer.beat as usize];
            let Ok(source) = bus.read(transfer.source, transfer.beat) else { return self.fail(READ_FAILED) };
            beat.copy_from_slice(source);
            let Ok(destination) = bus.write_by_dma(transfer.destination, transfer.beat) else {
                return self.fail(WRITE_FAILED);
            };
            destination.copy_from_slice(beat);
            if let Some(interval) = self.intervals.last_mut() {
                interval.end = self.clock.reached();
                interval.bytes += u64::from(transfer.beat);
            }
            transfer.source += transfer.source_step;
            transfer.destination += transfer.destination_step;
            transfer.remaining -= transfer.beat;
            self.transfer = (transfer.remaining > 0).then_some(transfer);
            match (transfer.remaining, transfer.next) {
                (1.., _) => {}
                (0, 0) if std::mem::take(&mut self.start_pending) => self.current = self.first,
                (0, 0) => self.status = DONE,
                (0, next) => self.current = next,
            }
        }
        Ok(())
    }
}

impl Cpu<'_, '_> {
    /// Reads a register of the engine, or writes `value` to it. That takes the time of an external row.
    #[cold]
    pub fn access_dma(&mut self, address: u32, value: Option<u32>, facts: &mut Facts) -> Result<u32, Cause> {
        (facts.rows, facts.place) = (1, Place::Arena);
        self.dma.clock.advance(self.pipeline, self.bus_cycles);
        self.dma.catch_up(&mut self.bus)?;
        match (address - DMA_REGISTERS.base, value) {
            (offset, None) => return Ok(self.dma.read(offset)),
            (CONTROL, Some(value)) => self.dma.control(value)?,
            (FIRST_DESCRIPTOR, Some(value)) => self.dma.first = value,
            _ => return Err(Cause::ReadOnly { address }),
        }
        Ok(0)
    }
}
