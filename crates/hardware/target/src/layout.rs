//! Gives a program's weights, arena and state their addresses on a board.

use std::fmt;

use crate::{Board, Name, Region};

/// Weights, the arena and state each start at a multiple of this.
pub const BUFFER_ALIGNMENT: u32 = 64;

/// The bytes that a program takes outside the TCMs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Constants and code.
    pub weights: u64,
    pub arena: u64,
    pub state: u64,
}

impl Footprint {
    /// The arena, and the state after it.
    pub fn ram(self) -> u64 {
        if self.state == 0 { self.arena } else { aligned(self.arena) + self.state }
    }
}

/// Where the parts of a [`Footprint`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub weights: Region,
    pub arena: Region,
    pub state: Region,
}

/// A part of a program that its memory cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DoesNotFit {
    pub system: Name,
    pub part: &'static str,
    pub needed: u64,
    pub memory: Region,
}

impl fmt::Display for DoesNotFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { system, part, needed, memory: Region { base, size } } = self;
        write!(
            f,
            "the model does not fit the system '{system}': its {part} need {needed} bytes, and the memory at \
             {base:#x} has {size}"
        )
    }
}

impl std::error::Error for DoesNotFit {}

fn aligned(bytes: u64) -> u64 {
    bytes.next_multiple_of(BUFFER_ALIGNMENT.into())
}

impl Board {
    /// Puts each part in its own memory. With an overflow, the weights go there first if need be, and then the rest.
    pub fn lay_out(&self, footprint: Footprint) -> Result<Layout, DoesNotFit> {
        let (weights, arena) = (self.weights.region, self.arena.region);
        let own = self.lay_out_in(footprint, weights, arena);
        let Some(overflow) = self.overflow else { return own };
        let others = [(overflow, arena), (weights, overflow), (overflow, overflow)];
        others.into_iter().fold(own, |layout, (weights, arena)| {
            layout.or_else(|_| self.lay_out_in(footprint, weights, arena))
        })
    }

    fn lay_out_in(&self, footprint: Footprint, weights: Region, arena: Region) -> Result<Layout, DoesNotFit> {
        let require = |part, needed: u64, memory: Region| match needed <= memory.size.into() {
            true => Ok(()),
            false => Err(DoesNotFit { system: self.name, part, needed, memory }),
        };
        let is_shared = weights == arena;
        let ram_offset = if is_shared { aligned(footprint.weights) } else { 0 };
        if is_shared {
            require("weights, code, arena and state", ram_offset + footprint.ram(), arena)?;
        } else {
            require("weights and code", footprint.weights, weights)?;
            require("arena and state", footprint.ram(), arena)?;
        }
        let at = |memory: Region, offset: u64, bytes: u64| Region {
            base: memory.base + offset as u32,
            size: bytes as u32,
        };
        Ok(Layout {
            weights: at(weights, 0, footprint.weights),
            arena: at(arena, ram_offset, footprint.arena),
            state: at(arena, ram_offset + footprint.ram() - footprint.state, footprint.state),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DDR, EXTMEM, Memory};

    const MIB: u64 = 1 << 20;

    #[test]
    fn the_reference_soc_keeps_in_sram_what_fits() {
        let bases = |weights, arena| {
            let layout = Board::default().lay_out(Footprint { weights, arena, state: 4 });
            layout.map(|it| [it.weights.base, it.arena.base]).map_err(|it| it.needed)
        };
        assert_eq!(bases(100, 100), Ok([EXTMEM.base, EXTMEM.base + 128]));
        assert_eq!(bases(3 * MIB, 3 * MIB), Ok([DDR.base, EXTMEM.base]));
        assert_eq!(bases(3 * MIB, 5 * MIB), Ok([EXTMEM.base, DDR.base]));
        assert_eq!(bases(5 * MIB, 5 * MIB), Ok([DDR.base, DDR.base + (5 << 20)]));
        assert_eq!(bases(512 * MIB, 512 * MIB), Err(1024 * MIB + 4));
    }

    #[test]
    fn parts_lie_apart_in_their_memories_or_the_bytes_are_too_many() {
        let memory = |base| Memory { region: Region { base, size: 256 }, latency: 1 };
        let sizes = [0, 1, 63, 64, 65, 128, 192, 255, 256, 257];
        for weights_base in [EXTMEM.base, DDR.base] {
            let (weights, arena) = (memory(weights_base), memory(EXTMEM.base));
            let board = Board { weights, arena, overflow: None, ..Board::default() };
            for index in 0..sizes.len().pow(3) {
                let [weights, arena, state] = [1, 10, 100].map(|unit| sizes[index / unit % 10]);
                match board.lay_out(Footprint { weights, arena, state }) {
                    Err(error) => assert!(error.needed > 256 && error.needed < weights + arena + state + 128),
                    Ok(it) => {
                        let parts = [it.weights, it.arena, it.state];
                        assert_eq!(parts.map(|part| u64::from(part.size)), [weights, arena, state]);
                        for (index, memory) in [board.weights, board.arena, board.arena].iter().enumerate() {
                            let part = parts[index];
                            assert!(memory.region.contains(part.base, part.size));
                            assert!(part.size == 0 || part.base % BUFFER_ALIGNMENT == 0);
                            assert!(!part.overlaps(parts[(index + 1) % 3]));
                        }
                    }
                }
            }
        }
    }
}
