//! Memory outside the TCMs, borrowed from the caller for a run.

use std::fmt;

use coralnpu_target::{EXTERNAL, Region};

use crate::Cause;

/// The caller's slices at their addresses. Every other byte on the bus is unmapped.
#[derive(Default)]
pub struct External<'a> {
    mappings: Vec<(Region, Bytes<'a>)>,
}

enum Bytes<'a> {
    ReadOnly(&'a [u8]),
    Writable(&'a mut [u8]),
}

/// A slice that cannot be placed where the caller asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    Outside { address: u32, len: usize },
    Overlap { address: u32, other: u32 },
}

impl fmt::Display for MapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outside { address, len } => {
                write!(f, "{len} bytes at {address:#x} are not on the external bus")
            }
            Self::Overlap { address, other } => {
                write!(f, "the memory at {address:#x} overlaps that at {other:#x}")
            }
        }
    }
}

impl std::error::Error for MapError {}

impl<'a> External<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn map_read_only(&mut self, address: u32, bytes: &'a [u8]) -> Result<(), MapError> {
        self.map(address, bytes.len(), Bytes::ReadOnly(bytes))
    }

    pub fn map_writable(&mut self, address: u32, bytes: &'a mut [u8]) -> Result<(), MapError> {
        self.map(address, bytes.len(), Bytes::Writable(bytes))
    }

    fn map(&mut self, address: u32, len: usize, bytes: Bytes<'a>) -> Result<(), MapError> {
        let size = u32::try_from(len)
            .ok()
            .filter(|&size| EXTERNAL.contains(address, size))
            .ok_or(MapError::Outside { address, len })?;
        let region = Region { base: address, size };
        if let Some(other) =
            self.mappings.iter().map(|(other, _)| *other).find(|other| other.overlaps(region))
        {
            return Err(MapError::Overlap { address, other: other.base });
        }
        self.mappings.push((region, bytes));
        Ok(())
    }

    pub(crate) fn read(&self, address: u32, len: u32) -> Option<&[u8]> {
        let (region, bytes) = self.mappings.iter().find(|(region, _)| region.contains(address, len))?;
        let bytes = match bytes {
            Bytes::ReadOnly(bytes) => *bytes,
            Bytes::Writable(bytes) => bytes,
        };
        Some(&bytes[(address - region.base) as usize..][..len as usize])
    }

    pub(crate) fn write(&mut self, address: u32, len: u32) -> Result<&mut [u8], Cause> {
        match self.mappings.iter_mut().find(|(region, _)| region.contains(address, len)) {
            Some((region, Bytes::Writable(bytes))) => {
                Ok(&mut bytes[(address - region.base) as usize..][..len as usize])
            }
            Some(_) => Err(Cause::ReadOnly { address }),
            None => Err(Cause::Store { address }),
        }
    }
}
