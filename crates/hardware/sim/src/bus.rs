//! The address map as the core sees it.

use std::ops::Range;

use coralnpu_target::{Board, MemoryMap};

use crate::{Cause, External};

pub struct Bus<'a, 'e> {
    pub map: MemoryMap,
    pub board: Board,
    pub itcm: &'a mut [u8],
    /// From the lowest to the highest address of ITCM that the DMA engine has written since the last `fence.i`.
    pub unfenced: Option<Range<u32>>,
    pub dtcm: &'a mut [u8],
    pub external: &'a mut External<'e>,
}

/// The indices of the `len` bytes at `address` in a memory that starts at `base`.
#[inline]
pub fn span(base: u32, address: u32, len: u32) -> Range<usize> {
    let start = address.wrapping_sub(base) as usize;
    start..start + len as usize
}

impl Bus<'_, '_> {
    #[inline]
    pub fn read(&self, address: u32, len: u32) -> Result<&[u8], Cause> {
        self.dtcm
            .get(span(self.map.dtcm.base, address, len))
            .or_else(|| self.itcm.get(span(self.map.itcm.base, address, len)))
            .or_else(|| self.external.read(address, len))
            .ok_or(Cause::Load { address })
    }

    #[inline]
    pub fn write(&mut self, address: u32, len: u32) -> Result<&mut [u8], Cause> {
        match self.dtcm.get_mut(span(self.map.dtcm.base, address, len)) {
            Some(bytes) => Ok(bytes),
            None if self.map.itcm.contains(address, 1) => Err(Cause::ReadOnly { address }),
            None => self.external.write(address, len),
        }
    }

    /// The DMA engine comes in through the core's slave port, so it can also write ITCM.
    pub fn write_by_dma(&mut self, address: u32, len: u32) -> Result<&mut [u8], Cause> {
        if !self.map.itcm.contains(address, len) {
            return self.write(address, len);
        }
        let before = self.unfenced.take().unwrap_or(address..address);
        self.unfenced = Some(before.start.min(address)..before.end.max(address + len));
        Ok(&mut self.itcm[span(self.map.itcm.base, address, len)])
    }

    /// Reads 1, 2 or 4 bytes, zero-extended.
    #[inline]
    pub fn load(&self, address: u32, len: u32) -> Result<u32, Cause> {
        self.read(address, len).map(get_le)
    }

    /// Writes the low 1, 2 or 4 bytes of `value`.
    #[inline]
    pub fn store(&mut self, address: u32, len: u32, value: u32) -> Result<(), Cause> {
        self.write(address, len).map(|bytes| put_le(bytes, value))
    }
}

/// The value of 1, 2 or 4 bytes.
#[inline]
pub fn get_le(bytes: &[u8]) -> u32 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]),
        _ => unreachable!("an element is 1, 2 or 4 bytes"),
    }
}

/// Stores the low bytes of `value` in 1, 2 or 4 bytes.
#[inline]
pub fn put_le(bytes: &mut [u8], value: u32) {
    match bytes.len() {
        1 => bytes[0] = value as u8,
        2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
        _ => bytes.copy_from_slice(&value.to_le_bytes()),
    }
}
