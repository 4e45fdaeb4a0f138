//! What surrounds the core: its clock, its bus and the memories on it.

use std::fmt;
use std::ops::RangeInclusive;

use crate::latency::{self, EXTERNAL_ROW_OVERHEAD};
use crate::rates::CLOCK_MHZ;
use crate::{DDR, DEFAULT_EXTERNAL_LATENCY, DMA_REGISTERS, EXTERNAL, EXTMEM, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Board {
    /// What reports call the system.
    pub name: Name,
    pub clock_khz: u32,
    /// How many rows the load/store unit may have asked for at one time.
    pub requests_in_flight: u32,
    /// Whether there is the reference SoC's DMA engine.
    pub has_dma_engine: bool,
    /// Holds a program's constants, and its code until that is loaded.
    pub weights: Memory,
    /// Holds inputs, results, state, and the tensors that do not stay in DTCM. It may be the same memory.
    pub arena: Memory,
    /// Takes what those two cannot hold, and is timed as the arena's memory is.
    pub overflow: Option<Region>,
}

/// A memory on the external bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory {
    pub region: Region,
    /// Cycles from address to response for one row.
    pub latency: u32,
}

/// Where an access goes, as far as that decides its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    #[default]
    Tcm,
    /// The arena's memory, or anything else on the bus that is not the weights' memory.
    Arena,
    Weights,
}

impl Place {
    pub fn is_external(self) -> bool {
        self != Self::Tcm
    }
}

/// The reference SoC.
impl Default for Board {
    fn default() -> Self {
        let sram = Memory { region: EXTMEM, latency: DEFAULT_EXTERNAL_LATENCY };
        Self {
            name: Name::new("reference"),
            clock_khz: 1000 * CLOCK_MHZ,
            requests_in_flight: 1,
            has_dma_engine: true,
            weights: sram,
            arena: sram,
            overflow: Some(DDR),
        }
    }
}

impl Board {
    pub const CLOCKS_KHZ: RangeInclusive<u32> = 1..=10_000_000;
    pub const REQUESTS_IN_FLIGHT: RangeInclusive<u32> = 1..=64;
    pub const LATENCIES: RangeInclusive<u32> = 1..=100_000;

    /// The same board, with memories that all answer after `latency` cycles.
    pub fn with_latency(mut self, latency: u32) -> Self {
        (self.weights.latency, self.arena.latency) = (latency, latency);
        self
    }

    /// Whether its numbers are in range, and its memories lie apart on the bus.
    pub fn is_possible(&self) -> bool {
        let Self { weights, arena, overflow, .. } = *self;
        let regions = [weights.region, arena.region];
        Self::CLOCKS_KHZ.contains(&self.clock_khz)
            && Self::REQUESTS_IN_FLIGHT.contains(&self.requests_in_flight)
            && [weights, arena].iter().all(|it| Self::LATENCIES.contains(&it.latency))
            && (weights == arena || !weights.region.overlaps(arena.region))
            && overflow.is_none_or(|overflow| !regions.iter().any(|it| it.overlaps(overflow)))
            && regions.into_iter().chain(overflow).all(|it| {
                it.size > 0
                    && EXTERNAL.contains(it.base, it.size)
                    && !(self.has_dma_engine && it.overlaps(DMA_REGISTERS))
            })
    }

    /// Whether the model of its bus has been held to the RTL. That of several requests in flight has not.
    pub fn is_measured(&self) -> bool {
        self.requests_in_flight == 1
    }

    #[inline]
    pub fn place(&self, address: u32) -> Place {
        if address < EXTERNAL.base {
            Place::Tcm
        } else if self.weights.region.contains(address, 1) {
            Place::Weights
        } else {
            Place::Arena
        }
    }

    #[inline]
    pub fn bus(&self) -> BusTiming {
        BusTiming {
            arena_latency: self.arena.latency,
            weights_latency: self.weights.latency,
            requests_in_flight: self.requests_in_flight,
        }
    }
}

/// The part of a board that decides how long an access takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BusTiming {
    arena_latency: u32,
    weights_latency: u32,
    requests_in_flight: u32,
}

impl BusTiming {
    /// Cycles from address to response for a master on the bus, which reaches the TCMs through the core's slave port.
    #[inline]
    pub fn latency(self, place: Place) -> u32 {
        match place {
            Place::Tcm => latency::dma::TCM_LATENCY,
            Place::Arena => self.arena_latency,
            Place::Weights => self.weights_latency,
        }
    }

    /// The cycles that the first `rows` rows of one load or store take. Requests leave one a cycle, and each of
    /// those past the number in flight waits for an answer.
    #[inline]
    pub fn access_cycles(self, place: Place, rows: u32) -> u64 {
        if place == Place::Tcm || rows == 0 {
            return rows.into();
        }
        let round_trip = u64::from(self.latency(place) + EXTERNAL_ROW_OVERHEAD);
        let (before, in_flight) = (u64::from(rows - 1), u64::from(self.requests_in_flight));
        round_trip + before / in_flight * round_trip.max(in_flight) + before % in_flight
    }

    /// The cycles in which the DMA engine moves one beat.
    pub fn dma_beat_cycles(self, from: Place, to: Place) -> u64 {
        (self.latency(from) + self.latency(to) + latency::dma::BEAT_OVERHEAD).into()
    }

    /// The cycles in which the DMA engine reads the two rows of a descriptor.
    pub fn dma_descriptor_cycles(self, place: Place) -> u64 {
        2 * u64::from(self.latency(place) + latency::dma::DESCRIPTOR_ROW_OVERHEAD)
    }
}

/// The name of a system. It has a fixed size, so that a board is a plain value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name([u8; Name::MAX_BYTES]);

impl Name {
    pub const MAX_BYTES: usize = 32;

    /// As much of `text` as fits, without its control characters.
    pub fn new(text: &str) -> Self {
        let text = text.replace(char::is_control, "");
        let kept = &text.as_bytes()[..text.floor_char_boundary(Self::MAX_BYTES)];
        Self(std::array::from_fn(|index| kept.get(index).copied().unwrap_or(0)))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_in_flight_share_one_wait() {
        let cycles = |requests_in_flight, latency, rows| {
            let board = Board { requests_in_flight, ..Board::default() }.with_latency(latency);
            board.bus().access_cycles(Place::Arena, rows)
        };
        assert_eq!([0, 1, 8].map(|rows| cycles(1, 10, rows)), [0, 12, 96]);
        assert_eq!([1, 8, 9, 16].map(|rows| cycles(8, 10, rows)), [12, 19, 24, 31]);
        // However many are in flight, the bus carries one row a cycle.
        assert_eq!(cycles(8, 1, 80), 82);
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(Name::new(&format!("a\n{}", "é".repeat(20))).as_str(), format!("a{}", "é".repeat(15)));
    }
}
