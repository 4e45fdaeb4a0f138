//! The address map.

use std::fmt;

/// Bytes in a row: the aligned unit that one bus transaction moves.
pub const ROW_BYTES: u32 = 16;

/// The addresses that the core sends to the bus. Both maps keep the TCMs and the control block below them.
pub const EXTERNAL: Region = Region { base: 0x40_0000, size: u32::MAX - 0x40_0000 };
/// On-chip SRAM of the reference SoC.
pub const EXTMEM: Region = Region { base: 0x2000_0000, size: 4 << 20 };
/// The five registers of the reference SoC's DMA engine.
pub const DMA_REGISTERS: Region = Region { base: 0x4005_0000, size: 0x14 };
/// The part of DDR that simulators and runtimes use.
pub const DDR: Region = Region { base: 0x8000_0000, size: 1 << 30 };

/// The number of rows that hold the `len` bytes at `address`.
pub const fn rows_touched(address: u32, len: u32) -> u32 {
    if len == 0 {
        return 0;
    }
    ((address % ROW_BYTES) as u64 + len as u64).div_ceil(ROW_BYTES as u64) as u32
}

/// A range of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub base: u32,
    /// In bytes.
    pub size: u32,
}

impl Region {
    /// The first address past the region.
    pub const fn end(self) -> u32 {
        self.base.saturating_add(self.size)
    }

    /// Whether all of the `len` bytes at `address` lie inside.
    pub const fn contains(self, address: u32, len: u32) -> bool {
        address >= self.base && (address - self.base) as u64 + len as u64 <= self.size as u64
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.base.max(other.base) < self.end().min(other.end())
    }
}

/// Where the tightly coupled memories are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryMap {
    pub itcm: Region,
    pub dtcm: Region,
}

impl MemoryMap {
    /// The production core: 8 KiB of ITCM and 32 KiB of DTCM.
    pub const DEFAULT: Self =
        Self { itcm: Region { base: 0, size: 8 << 10 }, dtcm: Region { base: 0x1_0000, size: 32 << 10 } };

    /// The core with 1 MiB of each, which is the one on Google's FPGA.
    pub const HIGHMEM: Self =
        Self { itcm: Region { base: 0, size: 1 << 20 }, dtcm: Region { base: 0x10_0000, size: 1 << 20 } };

    /// The core that is built with TCMs of these sizes, up to those of `HIGHMEM`. Only the default sizes have DTCM at
    /// 0x10000 (`Core.scala`).
    pub fn sized(itcm_bytes: u32, dtcm_bytes: u32) -> Self {
        let at = |map: Self| Self {
            itcm: Region { size: itcm_bytes, ..map.itcm },
            dtcm: Region { size: dtcm_bytes, ..map.dtcm },
        };
        if at(Self::DEFAULT) == Self::DEFAULT { Self::DEFAULT } else { at(Self::HIGHMEM) }
    }

    /// The same map with `kib` KiB of DTCM, which must end below the core's control block.
    pub fn with_dtcm_kib(self, kib: u32) -> Result<Self, DtcmSizeError> {
        let max_kib = self.control_block().saturating_sub(self.dtcm.base) >> 10;
        if kib == 0 || kib > max_kib {
            return Err(DtcmSizeError { kib, max_kib });
        }
        Ok(Self { dtcm: Region { size: kib << 10, ..self.dtcm }, ..self })
    }

    /// Whether this is one of the two maps, with TCMs of any size that it has room for.
    pub fn is_possible(self) -> bool {
        [Self::DEFAULT, Self::HIGHMEM].iter().any(|map| map.dtcm.base == self.dtcm.base)
            && self.itcm.base == 0
            && (1..=self.dtcm.base).contains(&self.itcm.size)
            && self.dtcm.end() <= self.control_block()
    }

    /// Whether code that is linked for `other` can run here.
    pub fn holds(self, other: Self) -> bool {
        self.itcm.contains(other.itcm.base, other.itcm.size)
            && self.dtcm.contains(other.dtcm.base, other.dtcm.size)
    }

    pub fn is_highmem(self) -> bool {
        self.dtcm.base == Self::HIGHMEM.dtcm.base
    }

    /// The address of the registers through which the host starts the core.
    pub fn control_block(self) -> u32 {
        if self.is_highmem() { 0x20_0000 } else { 0x3_0000 }
    }
}

impl Default for MemoryMap {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A DTCM size that the memory map has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DtcmSizeError {
    pub kib: u32,
    pub max_kib: u32,
}

impl fmt::Display for DtcmSizeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DTCM must be 1 to {} KiB in this memory map, not {}", self.max_kib, self.kib)
    }
}

impl std::error::Error for DtcmSizeError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misaligned_spans_touch_one_more_row() {
        assert_eq!(rows_touched(0x1_0000, 64), 4);
        assert_eq!(rows_touched(0x1_0001, 64), 5);
        assert_eq!(rows_touched(0x1_000f, 0), 0);
    }

    #[test]
    fn containment_does_not_wrap() {
        assert!(DDR.contains(0xbfff_fffc, 4));
        assert!(!DDR.contains(0xbfff_fffd, 4));
        assert!(!DDR.contains(0xffff_ffff, u32::MAX));
    }

    #[test]
    fn any_other_size_moves_dtcm_and_the_control_block() {
        let places = |itcm: u32, dtcm: u32| {
            let map = MemoryMap::sized(itcm << 10, dtcm << 10);
            (map.dtcm.base, map.control_block())
        };
        assert_eq!(places(8, 32), (0x1_0000, 0x3_0000));
        assert_eq!([places(8, 128), places(8, 16), places(16, 32)], [(0x10_0000, 0x20_0000); 3]);
    }

    #[test]
    fn dtcm_ends_below_the_control_block() {
        assert_eq!(MemoryMap::DEFAULT.with_dtcm_kib(128).unwrap().dtcm.end(), 0x3_0000);
        assert_eq!(MemoryMap::DEFAULT.with_dtcm_kib(129), Err(DtcmSizeError { kib: 129, max_kib: 128 }));
        assert_eq!(MemoryMap::HIGHMEM.with_dtcm_kib(1024), Ok(MemoryMap::HIGHMEM));
        assert!(MemoryMap::HIGHMEM.with_dtcm_kib(0).is_err());
    }
}
